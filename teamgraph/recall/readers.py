"""From a file's bytes to passages."""

import io
import re
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from teamgraph.errors import import_extra
from teamgraph.state.values import storable

PASSAGE_SIZE = 1000
"""The most characters in a passage."""
MAX_CHARACTERS = 100_000_000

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
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1f\x7f\ufeff]")
_HIDDEN = ["script", "style", "template", "noscript", "svg"]
_BLOCKS = (
    "address, article, aside, blockquote, br, caption, dd, details, div, dt, figcaption, footer,"
    " header, hr, li, main, nav, option, p, pre, section, summary, title, tr"
)


class Unreadable(Exception):
    """A file cannot be indexed. The message says why, in words that follow the file's name."""


class Passage(NamedTuple):
    """A piece of a document, small enough to be one search result."""

    page: int | None
    text: str


Reader = Callable[[bytes], Iterator[tuple[int | None, str]]]


def _decode(data: bytes) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(data).best()
    if match is None:
        raise Unreadable("it is not text")
    return str(match)


def _read_text(data: bytes) -> Iterator[tuple[None, str]]:
    yield None, _decode(data)


def _read_html(data: bytes) -> Iterator[tuple[None, str]]:
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(_decode(data))
    page.strip_tags(_HIDDEN)
    # NUL cannot survive parsing, so it can mark our line breaks among the source's own.
    for block in page.css(_BLOCKS):
        block.insert_before("\0")
        block.insert_after("\0")
    for heading in page.css("h1, h2, h3, h4, h5, h6"):
        heading.insert_before(f"\0{'#' * int(str(heading.tag)[1])} ")
        heading.insert_after("\0")
    for cell in page.css("td + td, th + th, th + td"):
        cell.insert_before(" | ")
    text = page.root.text() if page.root else ""
    lines = (" ".join(line.split()) for line in text.split("\0"))
    yield None, "\n".join(filter(None, lines))


def _read_pdf(data: bytes) -> Iterator[tuple[int, str]]:
    pypdf = import_extra("pypdf", "pdf")
    try:
        for number, page in enumerate(pypdf.PdfReader(io.BytesIO(data)).pages, start=1):
            yield number, storable(page.extract_text())
    except pypdf.errors.FileNotDecryptedError as error:
        raise Unreadable("it needs a password") from error
    except Exception as error:  # pypdf raises many built-in errors on damaged files
        raise Unreadable(f"it is not a readable PDF ({error})") from error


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
        if (size := size + len(text)) > MAX_CHARACTERS:
            raise Unreadable(f"it has more than the limit of {MAX_CHARACTERS:,} characters")
        passages += (Passage(page, piece) for piece in split(text))
    if not passages:
        raise Unreadable("it has no text" + (" (a scan needs OCR)" if reader is _read_pdf else ""))
    return passages


def split(text: str) -> Iterator[str]:
    """Cut text into passages, each at the most natural break that leaves it a fair size."""
    text = "\n".join(line.rstrip() for line in _CONTROLS.sub("", text).splitlines())
    start = 0
    while start < len(text):
        end = start + PASSAGE_SIZE
        if end < len(text):
            breaks = (pattern.match(text, start + PASSAGE_SIZE // 4, end) for pattern in _BREAKS)
            end = next((found.end() for found in breaks if found), end)
        if piece := text[start:end].strip():
            yield piece
        start = end
