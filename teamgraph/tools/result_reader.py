"""`read_result`, with which a model pages and searches a text that it was not shown whole."""

import functools
import re
import unicodedata
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass

from teamgraph.background import call
from teamgraph.errors import InvalidInput
from teamgraph.spec.tool import Tool
from teamgraph.state.files import File
from teamgraph.tools.documents.tables import Tables

READ_RESULT = "read_result"
OTHER_NAME = "read_stored_result"
"""For an agent that has a `read_result` of its own."""
MOST_MATCHES = 20
_MOST_WORDS = 10
_LINE_REACH = 1000
_AROUND = 200
"""Characters on each side of a match, where its line does not end within `_LINE_REACH`."""
FOOTER_BYTES = 100
_IGNORED = r"[\s\-\xad\u2010\u2011\u0300-\u036f]"
"""Spaces, line breaks, hyphens and accents, which a search passes over if it finds nothing else."""
_PARAMETERS = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "search": {"type": "string", "description": "Show only where this plain text is."},
        "start": {"type": "integer", "minimum": 0, "description": "Character to begin at."},
    },
    "required": ["id"],
}


@dataclass(frozen=True)
class Stored:
    """What a handle stands for."""

    text: str
    is_csv: bool = False
    files: Sequence[File] = ()
    """To be shown again, with the text's first part."""

    @functools.cached_property
    def tables(self) -> Tables:
        return Tables(self.text, is_csv=self.is_csv)


@functools.cache
def reader_tool(name: str) -> Tool:
    description = "Read a part of a stored result or file, or search it."
    return Tool.from_schema(name, description, _PARAMETERS, read_result, idempotent=True)


async def read_result(
    fetch: Callable[[str], Awaitable[Stored]],
    size: int,
    /,
    id: str,
    search: str = "",
    start: int = 0,
    **unknown: object,
) -> object:
    """The run gives `fetch`, and the `size` in bytes that a result may have."""
    if unknown:
        raise InvalidInput(f"It takes id, search and start, and not {', '.join(unknown)}.")
    stored = await fetch(id)
    start, room = int(start), size - FOOTER_BYTES
    if start and start >= len(stored.text):
        raise InvalidInput(f"There are only {len(stored.text)} characters.")
    if search.strip():
        return await call(_matches, stored, search, start, room)
    part = await call(_page, stored, start, room)
    if stored.files and not start:
        return [part, *stored.files]
    return part


def first_bytes(text: str, size: int) -> str:
    """As much of the text as fits, to the end of a line if one ends near there."""
    part = text[:size].encode()[:size].decode(errors="ignore")
    if len(part) == len(text):
        return part
    line_end = part.rfind("\n", len(part) * 3 // 4) + 1
    return part[: line_end or None]


def _page(stored: Stored, start: int, size: int) -> str:
    """A table is cut between rows, and each of its parts has the header."""
    text, tables = stored.text, stored.tables
    header = first_bytes(tables.header_at(start), size // 4)
    size -= len(header.encode())
    end = start + len(first_bytes(text[start : start + size + 1], size))
    if end == len(text):
        return header + text[start:]
    row_start = tables.row_start(end) or 0
    if row_start > start:
        end = row_start
    rest = f"[{len(text) - end} more characters: go on with start={end}]"
    return f"{header}{text[start:end]}\n{rest}"


def _matches(stored: Stored, query: str, start: int, size: int) -> str:
    text, tables = stored.text, stored.tables
    tries = _tries(text, query.strip()[:_AROUND])
    searched, patterns = next((one for one in tries if any(_spans(*one, 0))), ("", []))
    if not patterns:
        return "No match. The search is for plain text, not a pattern."
    lines: list[str] = []
    last_header = ""
    for begin, end in _spans(searched, patterns, start):
        line, header = f"[at {begin}] {text[begin:end]}", tables.header_at(begin)
        if header != last_header:
            line, last_header = first_bytes(header, size // 4) + line, header
        line_size = len(line.encode()) + 1
        if len(lines) == MOST_MATCHES or (lines and line_size > size):
            lines.append(f"[More matches: search again with start={begin}]")
            break
        lines.append(first_bytes(line, size))
        size = max(size - line_size, 0)
    return "\n".join(lines) or "No more matches."


def _tries(text: str, query: str) -> Iterator[tuple[str, list[str]]]:
    """Ways to search, the strictest first: a text, and the patterns that a line must all have.

    The query's characters are escaped, so no pattern backtracks.
    """
    words = sorted(query.split()[:_MOST_WORDS], key=len, reverse=True)
    phrases = [[query], words] if len(words) > 1 else [[query]]
    for parts in phrases:
        yield text, [*map(re.escape, parts)]
    bare = _without_accents(text)
    for parts in phrases:
        letters = (re.sub(_IGNORED, "", _without_accents(part)) for part in parts)
        patterns = [f"{_IGNORED}*+".join(map(re.escape, part)) for part in letters if part]
        if patterns:
            yield bare, patterns


def _without_accents(text: str) -> str:
    """With each character at its place."""
    if text.isascii():
        return text
    parts = {character: unicodedata.normalize("NFD", character) for character in set(text)}
    accented = (character for character in parts if re.fullmatch(_IGNORED, parts[character][1:2]))
    return text.translate({ord(character): parts[character][0] for character in accented})


def _spans(text: str, patterns: list[str], start: int) -> Iterator[tuple[int, int]]:
    """Around each place that has all the patterns, in any case."""
    first, *others = (re.compile(pattern, re.IGNORECASE) for pattern in patterns)
    while found := first.search(text, start):
        begin, end = _line_around(text, found.start(), found.end())
        if all(other.search(text, begin, end) for other in others):
            yield begin, end
            start = end
        else:
            start = found.end()


def _line_around(text: str, start: int, stop: int) -> tuple[int, int]:
    begin = text.rfind("\n", max(start - _LINE_REACH, 0), start) + 1
    if begin == 0 and start > _LINE_REACH:
        begin = start - _AROUND
    end = text.find("\n", stop, stop + _LINE_REACH)
    if end >= 0:
        return begin, end
    if stop + _LINE_REACH >= len(text):
        return begin, len(text)
    return begin, stop + _AROUND
