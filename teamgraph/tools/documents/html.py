"""The text of a web page."""

import itertools
import re
from typing import Any

import html_to_markdown
from html_to_markdown import ConversionOptions, NodeContext, PreprocessingOptions

from teamgraph.state.values import Json
from teamgraph.tools.documents.document import MAX_CHARACTERS, MAX_DEPTH, Document, Refusal

_NOT_CONTENT = ["nav", "svg", "iframe", "datalist"]
# Marks for these cost tokens, and can split a word.
_ONLY_STYLE = ["b", "strong", "i", "em", "mark", "ins"]
_TARGET = r'\((?:<[^<>\n]*+>|(?:[^()\s]|\([^()\s]*+\))*+)(?: "[^"\n]*+")?\)'
_CODE = r"(?P<code>```(?:[^`]|`(?!``))*+(?:```)?|`[^`\n]*+`)"  # matched to be left alone
_WORDS = r"\[(?P<words>[^\[\]\n]*+)\]"
_LINK = re.compile(f"{_CODE}|{_WORDS}(?P<target>{_TARGET})")
_FRONT_MATTER = re.compile(r"\A---\n(?:.+\n)+?---\n")  # after a rule, there is an empty line
_TABLE_TAG = re.compile(r"""<(/?)table(?=[\s>])(?:[^<>"']|"[^"<]*+"|'[^'<]*+')*+>""", re.IGNORECASE)
_NO_BORDER = re.compile(r"""\sborder\s*+=\s*+(?:0\b|"0"|'0')""", re.IGNORECASE)
_NOT_SHOWN_INPUTS = ("hidden", "password", "image", "file")
_MAX_LINK_CHARACTERS = 2000


def read_html(html: str, url: str) -> Document:
    """What a reader sees of a page, as Markdown. A picture gives its description."""
    options = ConversionOptions(
        base_url=url or None,
        compact_tables=True,
        exclude_selectors=_NOT_CONTENT,
        inline_data_media="alt_text_only",
        max_depth=MAX_DEPTH,
        preprocessing=PreprocessingOptions(enabled=False),  # it drops forms, and guesses at menus
        strip_tags=_ONLY_STYLE,
        sub_symbol="~",
        sup_symbol="^",
        wrap=True,  # with no width to keep to, this joins the lines of a paragraph
        wrap_width=MAX_CHARACTERS,
    )
    visitor: Any = _Visitor()  # the library's type lists every method, but each is optional
    try:
        result = html_to_markdown.convert(_with_data_tables(html), options, visitor)
    except Exception as error:
        raise Refusal(f"it is not readable HTML ({error})") from error
    if any(str(warning.kind) == "depth_limit_exceeded" for warning in result.warnings):
        raise Refusal(f"it is nested deeper than the limit of {MAX_DEPTH:,}")
    text = _FRONT_MATTER.sub("", result.content or "")
    text = _LINK.sub(lambda found: found["code"] or _link_text(found, url), text)
    title = result.metadata.document.title or ""
    return Document.of(f"{title.strip()}\n\n{text.strip()}".strip())


class _Visitor:
    """Writes what the library would write otherwise, or not at all."""

    def visit_image(self, node: NodeContext, source: str, alt: str, title: str) -> Json:
        return {"type": "custom", "output": alt}

    def visit_input(
        self, node: NodeContext, kind: str, name: str | None, value: str | None
    ) -> Json:
        kind = kind.lower()
        if kind in ("checkbox", "radio"):
            value = "x" if "checked" in node.attributes() else " "
        if kind in _NOT_SHOWN_INPUTS or not value:
            return {"type": "skip"}
        return {"type": "custom", "output": f"[{value}]"}


def _with_data_tables(html: str) -> str:
    """The library takes some tables for a page's layout, and drops their empty cells.

    It does not if they have a caption, but then flattens any table around them. So one that is
    inside another only loses the `border=0` that the library goes by.
    """
    pieces, position, depth = [], 0, 0
    for tag, following in itertools.pairwise([*_TABLE_TAG.finditer(html), None]):
        assert tag
        if tag[1]:
            depth = max(depth - 1, 0)
            continue
        is_innermost = following is None or following[1]
        if is_innermost:
            opening = _NO_BORDER.sub("", tag[0]) if depth else f"{tag[0]}<caption></caption>"
            pieces += [html[position : tag.start()], opening]
            position = tag.end()
        depth += 1
    return "".join([*pieces, html[position:]])


def _link_text(link: re.Match[str], url: str) -> str:
    """Only the words of a link that leads nowhere else."""
    words, address = link["words"], link["target"].strip("(<")
    is_within_page = address.startswith(("#", f"{url.partition('#')[0]}#"))
    is_of_no_use = address.lower().startswith("javascript:") or len(address) > _MAX_LINK_CHARACTERS
    if is_within_page or is_of_no_use:
        return words
    return link[0]
