"""A team file's text from a chat, a web page or an editor. Each line keeps its number."""

import contextlib
import json
import re

from teamgraph.state.values import storable

_ODD_SPACE = r"[\xa0\u2000-\u200a\u202f\u205f\u3000]"
_ODD_SPACE_AS_LAYOUT = re.compile(rf"^-?{_ODD_SPACE}|:{_ODD_SPACE}|{_ODD_SPACE}$")
_FENCE = re.compile(r"^(?:```|~~~).*", re.MULTILINE)
_LINE_WITH_KEY = re.compile(r"^[ \t-]*+[a-z_]++:(?!//)", re.MULTILINE)
_COMMENT_LINE = re.compile(r"^//.*", re.MULTILINE)
_JSON_STRING = r'"(?:[^"\\]|\\.)*+"?'
_STRING_OR_COMMENT = re.compile(rf"{_JSON_STRING}|//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(rf"{_JSON_STRING}|,(?=\s*+[}}\]])", re.DOTALL)


def has_odd_layout(unquoted: str) -> bool:
    """Whether a key or a value without quotes has taken in a space that was meant as layout."""
    return bool(_ODD_SPACE_AS_LAYOUT.search(unquoted))


def tidied(text: str) -> str:
    """With plain spaces, and without a Markdown fence, the prose around it, or lines of `//`."""
    return _COMMENT_LINE.sub("", _inside_fence(with_plain_spaces(text)))


def with_plain_spaces(text: str) -> str:
    return re.sub(_ODD_SPACE, " ", text)


def _inside_fence(text: str) -> str:
    fences = list(_FENCE.finditer(text))
    if len(fences) != 2:
        return text
    start, end = fences[0].end(), fences[1].start()
    if _LINE_WITH_KEY.search(text[:start] + "\n" + text[end:]):  # it may be a rule, and not prose
        return text
    return "\n" * text.count("\n", 0, start) + text[start:end]


def json_as_yaml(text: str) -> str:
    """JSON is YAML, but for tabs, some escapes and editors' comments. Any other text is kept."""

    def respelt(string: re.Match[str]) -> str:
        escaped: str = storable(json.loads(string[0])).encode("unicode_escape").decode()
        return '"' + escaped.replace('"', '\\"') + '"'

    def only_strings(found: re.Match[str]) -> str:
        if found[0].startswith('"'):
            return found[0]
        return " " + "\n" * found[0].count("\n")

    if text.lstrip().startswith(("{", "[", "/")):
        plain = _STRING_OR_LAST_COMMA.sub(only_strings, _STRING_OR_COMMENT.sub(only_strings, text))
        with contextlib.suppress(ValueError, RecursionError):
            json.loads(plain)
            return re.sub(_JSON_STRING, respelt, plain).replace("\t", " ")
    return text
