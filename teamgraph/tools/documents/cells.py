"""The text of one cell of a workbook."""

import datetime
import re
from decimal import Decimal
from typing import Any

_CURRENCY = re.compile(r"[€£¥₹₽₩]|(?<!\[)\$|(?<=\[\$)[^\]-]+")
_LITERAL = re.compile(r'"([^"]*)"|\\(.)')
_DIGIT_MASK = re.compile(r"[0() /-]+")
_SCALED = re.compile(r"[0#?],+(?![,0#?])")
_MARKS = {"superscript": "^", "subscript": "~"}


def marked_text(value: object, cell: Any) -> str:
    """Of an openpyxl cell, with what is raised, struck out or linked marked as in Markdown."""
    from openpyxl.cell.rich_text import CellRichText
    from openpyxl.utils.escape import unescape

    if isinstance(value, CellRichText):
        text = "".join(_marked(str(run), getattr(run, "font", None)) for run in value).strip()
    else:
        text = cell_text(getattr(value, "text", value), cell.number_format)
        if cell.has_style:
            text = _marked(text, cell.font)
    link = cell.hyperlink and cell.hyperlink.target
    if link and link.startswith(("http://", "https://", "mailto:")) and text not in ("", link):
        text = f"[{text}]({link})"
    return str(unescape(text))


def _marked(text: str, font: Any) -> str:
    if font is None or not text.strip():
        return text
    mark = "~~" if font.strike else _MARKS.get(font.vertAlign, "")
    return f"{mark}{text}{mark}"


def cell_text(value: object, number_format: str) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            return _number_text(value, number_format)
        case datetime.datetime():
            return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value).strip()


def _number_text(number: float, number_format: str) -> str:
    """Never rounded. Of its format, it keeps what changes the meaning: %, units and zeros."""
    exact = Decimal(number) if isinstance(number, int) else Decimal(f"{number:.15g}")
    if "%" in _LITERAL.sub("", number_format):
        return f"{(exact * 100).normalize():f}%"
    text = f"{exact:f}"
    if set(number_format) == {"0"}:
        return text.zfill(len(number_format))
    mask = _LITERAL.sub(r"\1\2", number_format)
    if _DIGIT_MASK.fullmatch(mask) and text.isdigit() and len(text) <= mask.count("0"):
        digits = iter(text.zfill(mask.count("0")))
        return re.sub("0", lambda _: next(digits), mask)
    return f"{text} {_unit(number_format)}".rstrip()


def _unit(number_format: str) -> str:
    currency = _CURRENCY.search(number_format)
    if currency:
        return currency[0]
    first = number_format.partition(";")[0]
    if _SCALED.search(_LITERAL.sub(" ", first)):  # its unit is that of thousands, or millions
        return ""
    unit = "".join(map("".join, _LITERAL.findall(first))).strip(" ()-+")
    is_of_a_number = re.search("[0#?]|General", _LITERAL.sub("", first))
    return unit if is_of_a_number and re.search(r"[^\W\d]|[%°]", unit) else ""
