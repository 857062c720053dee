"""From HTML to text that a model can read."""

import re
from collections.abc import Mapping
from urllib.parse import urljoin

from teamgraph.errors import InvalidInput

_HIDDEN_TAGS = {"script", "style", "template", "svg", "nav", "iframe", "datalist"}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "br", "caption", "dd", "details", "div", "dt"),
    *("figcaption", "footer", "form", "header", "hr", "main", "option", "p", "pre", "section"),
    *("summary", "table", "title", "tr", "li", "ol", "ul", "h1", "h2", "h3", "h4", "h5", "h6"),
}
_PREFIXES = {"li": "- ", **{f"h{level}": "#" * level + " " for level in range(1, 7)}}
_MAX_LINK_CHARACTERS = 2000
_MAX_DEPTH = 2000
_FEED_BYTES = 2**14


def html_text(html: str, url: str = "") -> str:
    """What a reader sees of a page, with its headings, lists and links as in Markdown."""
    from lxml import etree

    builder = _TextBuilder(url)
    parser = etree.HTMLParser(target=builder, encoding="utf-8")  # type: ignore[arg-type]
    data = b" " + html.encode(errors="replace")  # lxml refuses an empty document
    for start in range(0, len(data), _FEED_BYTES):  # other threads run between the pieces
        parser.feed(data[start : start + _FEED_BYTES])
    parser.close()
    return "\n".join(builder.lines)


def _is_hidden(tag: str, attributes: Mapping[str, str]) -> bool:
    style = attributes.get("style", "").replace(" ", "").lower()
    return tag in _HIDDEN_TAGS or "hidden" in attributes or "display:none" in style


class _TextBuilder:
    """Takes lxml's events. A browser's tree is not built: a small page can make that gigabytes."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.lines: list[str] = []
        self.line: list[str] = []
        self.prefix = self.link = ""
        self.link_has_text = False
        self.depth = self.hidden_depth = self.pre_depth = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            raise InvalidInput(f"The HTML is nested deeper than the limit of {_MAX_DEPTH}.")
        if self.hidden_depth or _is_hidden(tag, attributes):
            self.hidden_depth += 1
        elif tag in _BLOCKS:
            self._end_line()
            self.prefix = _PREFIXES.get(tag, self.prefix)
            if tag == "pre":
                self.pre_depth += 1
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
        if self.hidden_depth:
            self.hidden_depth -= 1
        elif tag in _BLOCKS:
            self._end_line()
            if tag in _PREFIXES:
                self.prefix = ""
            if tag == "pre":
                self.pre_depth -= 1
        elif tag == "a":
            self._end_link()

    def data(self, text: str) -> None:
        is_leading_space = not (self.line or self.pre_depth or text.strip())
        if self.hidden_depth or is_leading_space:
            return
        if self.link and not self.link_has_text and text.strip():
            self.link_has_text = True
            text = re.sub(r"^\s*", r"\g<0>[", text)
        self.line.append(text)

    def close(self) -> None:
        self._end_line()

    def _address(self, href: str) -> str:
        """A link's full address, or nothing if it is of no use to a model."""
        if not href or href.startswith("#"):
            return ""
        try:
            address = urljoin(self.url, href.strip())
        except ValueError:
            return ""
        has_known_scheme = address.startswith(("http://", "https://", "mailto:"))
        if has_known_scheme and len(address) <= _MAX_LINK_CHARACTERS:
            return address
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
            self.lines.append(self.prefix + shown)
            self.prefix = ""
