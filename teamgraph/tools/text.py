"""From files, web pages and PDFs to text that a model can read, a part at a time."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Annotated
from urllib.parse import urljoin

from pydantic import Field

from teamgraph.errors import InvalidInput, import_extra
from teamgraph.state.values import storable

PART_CHARACTERS = 12_000
Start = Annotated[int, Field(ge=0)]

_UNSEEN = {"script", "style", "template", "svg", "nav", "iframe", "datalist"}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "br", "caption", "dd", "details", "div", "dt"),
    *("figcaption", "footer", "form", "header", "hr", "main", "option", "p", "pre", "section"),
    *("summary", "table", "title", "tr", "li", "ol", "ul", "h1", "h2", "h3", "h4", "h5", "h6"),
}
_MARKS = {"li": "- ", **{f"h{level}": "#" * level + " " for level in range(1, 7)}}
_MAX_LINK_CHARACTERS = 2000
_MAX_DEPTH = 2000
_FEED_BYTES = 2**14


class Unreadable(Exception):
    """A document cannot be read. The message says why, in words that follow its name."""


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the document in the error, if it turns out to be unreadable."""
    try:
        yield
    except Unreadable as error:
        raise InvalidInput(f"Cannot read {name!r}: {error}.") from error


def part_of(text: str, start: int) -> str:
    """As much as fits one tool result, and how to ask for the rest."""
    if start and start >= len(text):
        raise InvalidInput(f"There are only {len(text)} characters.")
    end = start + PART_CHARACTERS
    more = f"\n[{len(text) - end} more characters: call again with start={end}]"
    return text[start:end] + (more if end < len(text) else "")


def plain_text(data: bytes) -> str:
    """A text file. Older encodings are refused, since nothing in the bytes tells them apart."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise Unreadable("it is not text in UTF-8 or UTF-16. Save it as UTF-8") from error


def pdf_pages(data: bytes) -> Iterator[str]:
    """The text of each page of a PDF."""
    pypdf = import_extra("pypdf", "pdf")
    has_text = False
    try:
        for page in pypdf.PdfReader(io.BytesIO(data)).pages:
            yield (text := storable(page.extract_text()))
            has_text |= bool(text.strip())
    except pypdf.errors.FileNotDecryptedError as error:
        raise Unreadable("it needs a password") from error
    except Exception as error:  # pypdf raises many built-in errors on damaged files
        raise Unreadable(f"it is not a readable PDF ({error})") from error
    if not has_text:
        raise Unreadable("it has no text (a scan needs OCR)")


def pdf_text(data: bytes) -> str:
    """The text of a whole PDF."""
    return "\n\n".join(pdf_pages(data)).strip()


def html_text(html: str, url: str = "") -> str:
    """What a reader sees of a page, with its headings, lists and links as in Markdown."""
    from lxml import etree

    reader = _Reader(url)
    parser = etree.HTMLParser(target=reader, encoding="utf-8")  # type: ignore[arg-type]
    data = b" " + html.encode(errors="replace")  # lxml refuses an empty document
    for start in range(0, len(data), _FEED_BYTES):  # other threads run between the pieces
        parser.feed(data[start : start + _FEED_BYTES])
    parser.close()
    return "\n".join(reader.lines)


class _Reader:
    """Takes lxml's events. A browser's tree is not built: a small page can make that gigabytes."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.lines: list[str] = []
        self.line: list[str] = []
        self.mark = self.link = ""
        self.link_has_text = False
        self.depth = self.unseen_depth = self.pre_depth = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            raise InvalidInput(f"The HTML is nested deeper than the limit of {_MAX_DEPTH}.")
        style = attributes.get("style", "").replace(" ", "").lower()
        if self.unseen_depth or tag in _UNSEEN or "hidden" in attributes or "display:none" in style:
            self.unseen_depth += 1
        elif tag in _BLOCKS:
            self._end_line()
            self.mark = _MARKS.get(tag, self.mark)
            self.pre_depth += tag == "pre"
        elif tag in ("td", "th") and self.line:
            self.line.append(" | ")
        elif tag == "a":
            self._end_link()
            self.link = self._address(attributes.get("href", ""))
        elif tag == "base":
            self.url = self._address(attributes.get("href", "")) or self.url
        elif tag == "img" and attributes.get("alt"):
            self.data(f" {attributes['alt']} ")

    def end(self, tag: str) -> None:
        self.depth -= 1
        if self.unseen_depth:
            self.unseen_depth -= 1
        elif tag in _BLOCKS:
            self._end_line()
            self.mark = "" if tag in _MARKS else self.mark
            self.pre_depth -= tag == "pre"
        elif tag == "a":
            self._end_link()

    def data(self, text: str) -> None:
        if self.unseen_depth or not (self.line or self.pre_depth or text.strip()):
            return
        if self.link and not self.link_has_text and text.strip():
            self.link_has_text = True
            text = re.sub(r"^\s*", r"\g<0>[", text)
        self.line.append(text)

    def close(self) -> None:
        self._end_line()

    def _address(self, href: str) -> str:
        with suppress(ValueError):
            address = urljoin(self.url, href.strip()) if href[:1] not in ("", "#") else ""
            if address.startswith(("http://", "https://", "mailto:")):
                return address if len(address) <= _MAX_LINK_CHARACTERS else ""
        return ""

    def _end_link(self) -> None:
        if self.link_has_text:
            self.line.append(f"]({self.link})")
        self.link, self.link_has_text = "", False

    def _end_line(self) -> None:
        if self.link_has_text:  # a link around a whole card is shown on its first line
            self._end_link()
        text = "".join(self.line)
        self.line.clear()
        if text.strip():
            shown = text.strip("\n") if self.pre_depth else " ".join(text.split())
            self.lines.append(self.mark + shown)
            self.mark = ""
