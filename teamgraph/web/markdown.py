"""Markdown from models and people, as HTML that can only be read."""

from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

MAX_MARKDOWN = 100_000
"""Characters. A longer text is shown as it is."""


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.strip().lower().startswith(("http://", "https://", "mailto:"))


def _anchor(url: object) -> Markup:
    return Markup('<a href="{}" rel="noopener noreferrer nofollow" target="_blank">').format(url)


def _link(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    return str(_anchor(tokens[index].attrGet("href")))


def _image(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """A link, since fetching a picture would tell its address, and any secret in it, to a site."""
    image = tokens[index]
    return f"{_anchor(image.attrGet('src'))}Image: {escape(image.content or 'untitled')}</a>"


def _cell(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """Aligned by class, because the content security policy allows no inline style."""
    side = str(tokens[index].attrGet("style") or "left").removeprefix("text-align:")
    return f'<{tokens[index].tag} class="{side}">'


_parser = _Parser("js-default", {"html": False, "breaks": True, "linkify": True, "maxNesting": 20})
_addresses: Any = _parser.linkify
# Only whole addresses: a file such as `setup.py` would pass for a site.
_addresses.set({"fuzzy_link": False, "fuzzy_email": False}).add("ftp:", None).add("//", None)
for _name, _rule in {
    "link_open": _link,
    "image": _image,
    "th_open": _cell,
    "td_open": _cell,
}.items():
    _parser.add_render_rule(_name, _rule)


def markdown(text: str) -> Markup:
    if len(text) > MAX_MARKDOWN:
        return Markup("<pre>{}</pre>").format(text)
    return Markup(_parser.render(text))


def linked(text: str) -> Markup:
    """Plain text, in which each address is a link."""
    if len(text) > MAX_MARKDOWN:
        return escape(text)
    parts, done = [], 0
    for found in _addresses.match(text) or ():
        parts += [text[done : found.index], _anchor(found.url), found.raw, Markup("</a>")]
        done = found.last_index
    return Markup().join([*parts, text[done:]])
