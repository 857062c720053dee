"""Matching a schema's regular expressions against a model's text, without freezing the process."""

import contextlib
import functools
import re
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from teamgraph.errors import InvalidInput

MAX_SECONDS = 0.5
_seconds_left: ContextVar[float] = ContextVar("seconds_left")
_OTHER_MEANING_IN_RUST = re.compile(r"\\[<>]|&&|~~|--")


class PatternTooSlow(Exception):
    """Not a `ValueError`, which pydantic would note before it went on to the next value."""


@contextlib.contextmanager
def time_limit() -> Iterator[None]:
    """All the `matches` inside share `MAX_SECONDS` of backtracking. Raises `InvalidInput`."""
    token = _seconds_left.set(MAX_SECONDS)
    try:
        yield
    except PatternTooSlow as error:
        raise InvalidInput(f"The text takes too long to match with {error.args[0]!r}.") from None
    finally:
        _seconds_left.reset(token)


def matches(pattern: str, text: str) -> bool:
    """Whether the pattern is found in the text. Call it inside `time_limit`."""
    return matcher(pattern)(text)


@functools.lru_cache(maxsize=256)
def matcher(pattern: str) -> Callable[[str], bool]:
    """Linear in the text if the pattern allows. Raises `ValueError` for an unreadable pattern."""
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    if not _OTHER_MEANING_IN_RUST.search(pattern):
        with contextlib.suppress(SchemaError):  # it looks around, refers back or is very large
            return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    import regex

    try:
        return functools.partial(_search_in_time, regex.compile(pattern))
    except regex.error as error:
        raise ValueError(f"The pattern {pattern!r} cannot be read: {error}.") from None


def _search_in_time(compiled: Any, text: str) -> bool:
    seconds, started = _seconds_left.get(), time.thread_time()
    if seconds <= 0:
        raise PatternTooSlow(compiled.pattern)
    try:
        return compiled.search(text, timeout=seconds) is not None
    except TimeoutError:
        raise PatternTooSlow(compiled.pattern) from None
    finally:
        _seconds_left.set(seconds - (time.thread_time() - started))
