"""Rewriting the parts of a Word or PowerPoint file that office-oxide would read wrongly."""

import io
import re
import zipfile
from collections.abc import Callable
from html import escape
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

_PART = re.compile(r"(word|ppt)/.*\.xml")
_EQUATION = re.compile(rb"<m:oMath[ >].*?</m:oMath>", re.DOTALL)
_SYMBOL = re.compile(rb"<w:sym ([^<>]*)/>")
_SKIPPED_CELLS = re.compile(
    rb'<w:gridBefore w:val="([1-9]\d{0,2})" ?/>(.*?)(?=<w:tc[ >])', re.DOTALL
)
_POINT = rb'<c:pt idx="(\d+)"[^<>]*+>\s*+<c:v>[^<>]*+</c:v>\s*+</c:pt>\s*+'
_SERIES = re.compile(rb'(<c:ptCount val="(\d{1,5})" ?/>\s*+)((?:%s)++)' % _POINT)
_SCRIPTS = {"m:sup": "^", "m:deg": "^", "m:sub": "_", "m:lim": "_"}
_ONE_TERM = re.compile(r"[\w.]+|\([^()]*\)")

# By their codes in these fonts, which are not Unicode's.
_SYMBOL_FONT = {
    **dict(enumerate(" !∀#∃%&∋()∗+,−./0123456789:;<=>?", 0x20)),  # noqa: RUF001
    **dict(enumerate("≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_", 0x40)),
    **dict(enumerate("αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼", 0x61)),  # noqa: RUF001
    **dict(enumerate("€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…", 0xA0)),  # noqa: RUF001
    **dict(enumerate("⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑", 0xC4)),  # noqa: RUF001
}
_WINGDINGS = {0x6F: "☐", 0xA8: "☐", 0xDF: "←", 0xE0: "→", **dict(enumerate("✗✓☒☑", 0xFB))}
_FONTS = {"Symbol": _SYMBOL_FONT, "Wingdings": _WINGDINGS}
_UNKNOWN_SYMBOL = "[symbol]"


def with_plain_parts(data: bytes, archive: zipfile.ZipFile) -> bytes:
    """The file with its equations and symbols as text, and the gaps in rows and charts filled."""
    changed = {}
    for name in filter(_PART.fullmatch, archive.namelist()):
        old = new = archive.read(name)
        for pattern, rewrite in _REWRITES:
            new = pattern.sub(rewrite, new)
        if new != old:
            changed[name] = new
    if not changed:
        return data
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            copy.writestr(name, changed.get(name) or archive.read(name))
    return file.getvalue()


def _parsed(xml: bytes) -> Element:
    """With prefixes left in the names, since a fragment does not declare them."""
    parser, builder = expat.ParserCreate(), TreeBuilder()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.Parse(xml, True)
    return builder.close()


def _equation(found: re.Match[bytes]) -> bytes:
    """On one line, or a half would read as 12."""
    start_tag = found[0][: found[0].index(b">") + 1]
    if start_tag.endswith(b"/>"):
        return found[0]
    text = escape(_linear(_parsed(found[0])))
    return start_tag + f"<m:r><m:t>{text}</m:t></m:r></m:oMath>".encode()


def _linear(node: Element) -> str:
    def parts(tag: str) -> list[str]:
        return [_linear(child) for child in node if child.tag == tag]

    def setting(tag: str, default: str) -> str:
        found = (each for child in node for each in child if each.tag == tag)
        return next((each.get("m:val", "") for each in found), default)

    match node.tag:
        case "m:t":
            return node.text or ""
        case "w:del":
            return ""
        case "m:f":
            return f"({'/'.join(map(_grouped, [*parts('m:num'), *parts('m:den')]))})"
        case "m:rad":
            return f"√{''.join(parts('m:deg'))}({''.join(parts('m:e'))})"
        case "m:d":
            inside = setting("m:sepChr", "|").join(parts("m:e"))
            return setting("m:begChr", "(") + inside + setting("m:endChr", ")")
        case "m:m" | "m:eqArr":
            return "; ".join([*parts("m:mr"), *parts("m:e")])
        case "m:mr":
            return ", ".join(parts("m:e"))
    inside = "".join(map(_linear, node))
    if node.tag == "m:nary":
        return setting("m:chr", "∫") + inside
    if node.tag in _SCRIPTS and inside:
        return f"{_SCRIPTS[node.tag]}({inside})"
    return inside


def _grouped(text: str) -> str:
    return text if _ONE_TERM.fullmatch(text) else f"({text})"


def _symbol(found: re.Match[bytes]) -> bytes:
    symbol = _parsed(found[0])
    code, font = int(symbol.get("w:char", "0"), 16), symbol.get("w:font", "")
    if code >> 8 != 0xF0 and font not in _FONTS:
        return found[0]
    text = _FONTS.get(font, {}).get(code & 0xFF, _UNKNOWN_SYMBOL)
    return f"<w:t>{escape(text)}</w:t>".encode()


def _row_start(found: re.Match[bytes]) -> bytes:
    """An empty cell for each column that the row starts after."""
    count, between = found.groups()
    is_of_an_old_revision = b"</w:trPrChange>" in between and b"<w:trPrChange" not in between
    if is_of_an_old_revision:
        return found[0]
    return between + b"<w:tc><w:p/></w:tc>" * int(count)


def _series(found: re.Match[bytes]) -> bytes:
    """A chart leaves out its empty points, so the rest would move to other categories."""
    points = {int(point[1]): point[0] for point in re.finditer(_POINT, found[3])}
    empty = b'<c:pt idx="%d"><c:v>(empty)</c:v></c:pt>'
    indexes = sorted({*range(int(found[2])), *points})
    return found[1] + b"".join(points.get(index) or empty % index for index in indexes)


_REWRITES: list[tuple[re.Pattern[bytes], Callable[[re.Match[bytes]], bytes]]] = [
    (_EQUATION, _equation),
    (_SYMBOL, _symbol),
    (_SKIPPED_CELLS, _row_start),
    (_SERIES, _series),
]
