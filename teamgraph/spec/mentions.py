"""Finding `@name` in a text, as a reader of its Markdown would."""

import functools
import re
from collections.abc import Iterable
from typing import Any

_MARKUP_CHARACTER = re.compile(r"[`\\*_~&\[]")
_MARKUP = re.compile(_MARKUP_CHARACTER.pattern + r"|\t|    ")
_NOT_TEXT = "\N{OBJECT REPLACEMENT CHARACTER}"


def mentions(text: str, names: Iterable[str], *, at_start: bool = False) -> list[str]:
    """The names that follow an `@` in the text, in order, each once. Code mentions nobody."""
    if "@" not in text:
        return []
    ordered = sorted(names, key=len, reverse=True)
    spellings = ("[ _-]".join(map(re.escape, re.split("[ _-]", name))) for name in ordered)
    choices = "|".join(f"({spelling})" for spelling in spellings)
    # ASCII boundaries, because Chinese and Japanese put no space around a name.
    pattern = re.compile(rf"(?<![A-Za-z0-9_.])@(?:{choices})(?!-?[A-Za-z0-9_])", re.IGNORECASE)
    for name in filter(_MARKUP.search, ordered):  # a name such as `__end__` is no emphasis
        text = text.replace(f"@{name}", "@" + _MARKUP_CHARACTER.sub(r"\\\g<0>", name))
    if at_start:
        return _names_in([pattern.match(_shown(text.lstrip()))], ordered)
    return _names_in(pattern.finditer(_shown(text)), ordered)


def _names_in(matches: Iterable[re.Match[str] | None], names: list[str]) -> list[str]:
    """The pattern has one group for each name."""
    groups = [match.lastindex for match in matches if match and match.lastindex]
    return list(dict.fromkeys(names[group - 1] for group in groups))


def after_mention(text: str, name: str) -> str:
    """The rest of a text that starts by mentioning this name."""
    mention = rf"^\s*[*_\[]*\\?@[*_]*(?:\\?.){{{len(name)}}}[*_]*(?:\]\([^)]*\)[*_]*)?"
    return re.sub(mention, "", text, count=1).lstrip(" \n,:")


def _shown(text: str) -> str:
    """The text without its markup and its code."""
    if _MARKUP.search(text):
        return _rendered(text)
    return text


@functools.lru_cache(maxsize=64)  # an open table reads each message again for every move
def _rendered(text: str) -> str:
    pieces = []
    for block in _parser().parse(text):
        if block.type == "inline":
            pieces += [*map(_inline_text, block.children), "\n"]
        elif block.type not in ("paragraph_open", "paragraph_close"):
            pieces.append(_NOT_TEXT)  # so a quotation or a list does not start with a mention
    return "".join(pieces)


def _inline_text(token: Any) -> str:
    if token.type == "text":
        return str(token.content)
    if token.type in ("softbreak", "hardbreak"):
        return "\n"
    if token.type in ("code_inline", "image"):
        return _NOT_TEXT
    return ""


@functools.cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False})
