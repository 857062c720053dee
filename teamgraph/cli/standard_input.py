"""A task's text, from the command's arguments and from standard input."""

import io
import itertools
import os
import re
import select
import stat
import sys
from collections.abc import Sequence

from teamgraph.cli.output import note
from teamgraph.errors import InvalidInput
from teamgraph.views.run_requests import MAX_TASK_CHARACTERS

_MOST_BYTES = 4 * MAX_TASK_CHARACTERS + 4
"""Over the limit in any script, so that an endless pipe is refused and not read for ever."""
_CHUNK_BYTES = 2**20
_SECONDS_TO_BEGIN = 1.0
_SECONDS_OF_SILENCE = 10.0
_HOW_TO_CHOOSE = "Put a - in the task to wait for it, or add < /dev/null to go without."


def is_redirected() -> bool:
    """Whether standard input is a pipe or a file."""
    return sys.stdin is not None and not sys.stdin.isatty()


def task_text(words: Sequence[str]) -> str:
    """Standard input goes in place of a `-`, or else after the words."""
    parts = []
    for is_dash, group in itertools.groupby(words, lambda word: word == "-"):
        if is_dash:
            parts.append(_read_to_end())
        else:
            parts.append(" ".join(group))
    if "-" not in words and is_redirected():
        parts.append(_read_unless_idle())
    return "\n\n".join(filter(None, parts))


def _read_to_end() -> str:
    if sys.stdin is None:
        raise InvalidInput("A - stands for standard input, which is closed.")
    return _decoded(sys.stdin.buffer.read(_MOST_BYTES))


def _read_unless_idle() -> str:
    """A parent process may leave a pipe open and never write to it, so no wait is endless."""
    if not _is_readable_within(_SECONDS_TO_BEGIN):
        note(f"Standard input is open but empty, so it is not read. {_HOW_TO_CHOOSE}", fg="yellow")
        return ""
    stream = sys.stdin.buffer
    assert isinstance(stream, io.BufferedIOBase)
    data = bytearray()
    while len(data) < _MOST_BYTES:
        if not _is_readable_within(_SECONDS_OF_SILENCE):
            raise InvalidInput(f"Standard input began, but has not ended. {_HOW_TO_CHOOSE}")
        chunk = stream.read1(_CHUNK_BYTES)
        if not chunk:
            break
        data += chunk
    return _decoded(data)


def _is_readable_within(seconds: float) -> bool:
    try:
        descriptor = sys.stdin.fileno()
    except io.UnsupportedOperation:  # it is in memory
        return True
    try:
        readable, _, _ = select.select([descriptor], [], [], seconds)
    except OSError:  # on Windows, `select` takes only sockets
        return stat.S_ISREG(os.fstat(descriptor).st_mode)
    return bool(readable)


def _decoded(data: bytes | bytearray) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(
            f"Standard input is not UTF-8 text ({error}). Attach other files with --file."
        ) from error
    return re.sub(r"\r\n?", "\n", text).strip("\n")
