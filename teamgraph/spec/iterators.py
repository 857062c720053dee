"""Reading the iterators that a tool returns as a part of its call, since they run its code."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from teamgraph.background import call
from teamgraph.state.unpacking import unpacked


def call_and_read(function: Callable[..., Any], /, **keywords: Any) -> Any:
    """On one thread, since a database's cursor can be read only where it was made."""
    result = function(**keywords)
    if _holds_iterator(result):
        return unpacked(result)
    return result


async def read_off_loop(result: Any) -> Any:
    if _holds_iterator(result):
        return await call(unpacked, result)
    return result


def _holds_iterator(result: Any) -> bool:
    waiting = [result]
    seen: set[int] = set()
    while waiting:
        value = waiting.pop()
        if isinstance(value, str | int | float | type) or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Iterator):
            return True
        if isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, list | tuple):
            waiting += value
        elif dataclasses.is_dataclass(value):
            waiting += (getattr(value, field.name, None) for field in dataclasses.fields(value))
    return False
