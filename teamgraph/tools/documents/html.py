"""The text of a web page."""

import re

import html_to_markdown
from html_to_markdown import ConversionOptions, PreprocessingOptions

from teamgraph.tools.documents.document import MAX_CHARACTERS, MAX_DEPTH, Document, Refusal

_NOT_CONTENT = ["nav", "svg", "iframe", "datalist"]
# Marks for these cost tokens, and can split a word.
_ONLY_STYLE = ["b", "strong", "i", "em", "mark", "ins"]
_TARGET = r'\((?:<[^<>\n]*+>|(?:[^()\s]|\([^()\s]*+\))*+)(?: "[^"\n]*+")?\)'
_CODE = r"(?P<code>```(?:[^`]|`(?!``))*+(?:```)?|`[^`\n]*+`)"  # matched to be left alone
_WORDS = r"\[(?P<words>[^\[\]\n]*+)\]"
_PICTURE = re.compile(f"{_CODE}|!{_WORDS}{_TARGET}")
_LINK = re.compile(f"{_CODE}|{_WORDS}(?P<target>{_TARGET})")
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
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
    try:
        result = html_to_markdown.convert(html, options)
    except Exception as error:
        raise Refusal(f"it is not readable HTML ({error})") from error
    if any(str(warning.kind) == "depth_limit_exceeded" for warning in result.warnings):
        raise Refusal(f"it is nested deeper than the limit of {MAX_DEPTH:,}")
    text = _FRONT_MATTER.sub("", result.content or "")
    text = _PICTURE.sub(lambda found: found["code"] or found["words"], text)
    text = _LINK.sub(lambda found: found["code"] or _link_text(found, url), text)
    title = result.metadata.document.title or ""
    return Document.of(f"{title.strip()}\n\n{text.strip()}".strip())


def _link_text(link: re.Match[str], url: str) -> str:
    """Only the words of a link that leads nowhere else."""
    words, address = link["words"], link["target"].strip("(<")
    is_within_page = address.startswith(("#", f"{url.partition('#')[0]}#"))
    is_of_no_use = address.lower().startswith("javascript:") or len(address) > _MAX_LINK_CHARACTERS
    if is_within_page or is_of_no_use:
        return words
    return link[0]
