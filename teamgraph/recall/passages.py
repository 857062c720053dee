"""From a document's text to passages."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from teamgraph.tools.documents import Document
from teamgraph.tools.documents.tables import Tables

PASSAGE_SIZE = 1000
"""The most characters in a passage, unless a table's header takes more than half of them."""

# Where a passage may end, best first: before a heading, then after a paragraph, sentence or word.
_BREAKS = [
    re.compile(f"(?s).*(?:{end})")
    for end in (
        r"\n(?=#{1,6} )",
        r"\n\n",
        r"[.!?]\s|[\u3002\uff01\uff1f]",
        r"(?<!-)\n",
        r"(?<!-)[\s\u3001\uff0c]",
    )
]
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\ufeff]")


class Passage(NamedTuple):
    """A piece of a document, small enough to be one search result."""

    page: int | None
    text: str


def passages_of(document: Document) -> list[Passage]:
    """All the text of a document, in order."""
    return [
        Passage(page, piece)
        for page, text in document.parts
        for piece in split(text, is_csv=document.is_csv)
    ]


def split(text: str, *, is_csv: bool = False) -> Iterator[str]:
    """Cut text into passages, each at the most natural break that leaves it a fair size.

    A table is cut between rows, and each of its passages has the header.
    """
    lines = _CONTROLS.sub("", unicodedata.normalize("NFC", text)).replace("\xa0", " ").splitlines()
    text = "\n".join(line.rstrip() for line in lines)
    tables = Tables(text, is_csv=is_csv)
    start = 0
    while start < len(text):
        header = tables.header_at(start)
        end = start + max(PASSAGE_SIZE - len(header), PASSAGE_SIZE // 2)
        if end < len(text):
            end = _best_end(text, start, end, tables)
        piece = text[start:end].rstrip()
        if piece:
            yield (header + piece).strip("\n ")  # a tab at the start stands for an empty cell
        start = end


def _best_end(text: str, start: int, end: int, tables: Tables) -> int:
    row_start = tables.row_start(end) or 0
    if row_start > start:
        return row_start
    breaks = (pattern.match(text, start + PASSAGE_SIZE // 4, end) for pattern in _BREAKS)
    return next((found.end() for found in breaks if found), end)
