"""From a file's bytes to passages."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from teamgraph.tools.html_text import html_text
from teamgraph.tools.text import Unreadable, pdf_pages, plain_text

PASSAGE_SIZE = 1000
"""The most characters in a passage."""
MAX_BYTES = 100_000_000
"""The largest file, and the most characters that one may unpack to."""

# Where a passage may end, best first: before a heading, then after a paragraph, sentence or word.
_BREAKS = [
    re.compile(f"(?s).*(?:{end})")
    for end in (
        r"\n(?=#{1,6} )",
        r"\n\n",
        r"[.!?]\s|[\u3002\uff01\uff1f]",
        r"\n",
        r"[\s\u3001\uff0c]",
    )
]
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\ufeff]")


class Passage(NamedTuple):
    """A piece of a document, small enough to be one search result."""

    page: int | None
    text: str


Reader = Callable[[bytes], Iterator[tuple[int | None, str]]]


def _read_text(data: bytes) -> Iterator[tuple[None, str]]:
    yield None, plain_text(data)


def _read_html(data: bytes) -> Iterator[tuple[None, str]]:
    from w3lib.encoding import html_body_declared_encoding, html_to_unicode

    if html_body_declared_encoding(data):
        _, html = html_to_unicode(None, data)
    else:
        html = plain_text(data)
    yield None, html_text(html)


def _read_pdf(data: bytes) -> Iterator[tuple[int, str]]:
    return enumerate(pdf_pages(data), start=1)


READERS: dict[str, Reader] = {
    **dict.fromkeys((".txt", ".md", ".markdown", ".mdx", ".rst"), _read_text),
    **dict.fromkeys((".html", ".htm", ".xhtml"), _read_html),
    ".pdf": _read_pdf,
}


def reader_for(path: str) -> Reader:
    """The reader that a file's name asks for. An unknown kind is read as text."""
    return READERS.get(PurePath(path).suffix.lower(), _read_text)


def passages_of(reader: Reader, data: bytes) -> list[Passage]:
    """All the text of a document, in order."""
    passages: list[Passage] = []
    size = 0
    for page, text in reader(data):
        size += len(text)
        if size > MAX_BYTES:
            raise Unreadable(f"it has more than the limit of {MAX_BYTES:,} characters")
        passages += (Passage(page, piece) for piece in split(text))
    if not passages:
        raise Unreadable("it has no text")
    return passages


def split(text: str) -> Iterator[str]:
    """Cut text into passages, each at the most natural break that leaves it a fair size."""
    lines = _CONTROLS.sub("", unicodedata.normalize("NFC", text)).replace("\xa0", " ").splitlines()
    text = "\n".join(line.rstrip() for line in lines)
    start = 0
    while start < len(text):
        end = start + PASSAGE_SIZE
        if end < len(text):
            breaks = (pattern.match(text, start + PASSAGE_SIZE // 4, end) for pattern in _BREAKS)
            end = next((found.end() for found in breaks if found), end)
        piece = text[start:end].strip()
        if piece:
            yield piece
        start = end
