"""The text of a Word or PowerPoint file, from the tree that office-oxide makes of it."""

from collections.abc import Iterator
from typing import Any

import office_oxide

from teamgraph.state.values import Json
from teamgraph.tools.documents.document import MAX_PAGES, Document, Part, Refusal
from teamgraph.tools.documents.tables import table_text

MAX_TABLE_DEPTH = 30
_MARKS = {"superscript": "^", "subscript": "~"}
_MAX_COLUMNS = 1000


def read_word_or_slides(data: bytes, kind: Any) -> Document:
    tree = office_oxide.Document.from_bytes(data, kind).to_ir()
    if tree["metadata"].get("text_truncated"):
        raise Refusal("it is damaged, or too large or too deeply nested to be read whole")
    sections = tree["sections"]
    _check_depth([element for section in sections for element in section["elements"]], 0)
    if kind in ("doc", "docx"):
        body = [element for section in sections for element in section["elements"]]
        return Document.of(_joined([_blocks(body), *_margins(sections)]))
    if len(sections) > MAX_PAGES:
        raise Refusal(f"it has more than the limit of {MAX_PAGES:,} slides")
    return Document(tuple(Part(n, _slide(n, slide)) for n, slide in enumerate(sections, start=1)))


def _check_depth(elements: list[Json], depth: int) -> None:
    """The library drops what is nested very deep, without a word."""
    if depth > MAX_TABLE_DEPTH:
        raise Refusal(f"its tables are nested deeper than the limit of {MAX_TABLE_DEPTH}")
    for element in elements:
        if element["type"] == "text_box":
            _check_depth(element["content"], depth + 1)
        for row in element.get("rows", ()):
            for cell in row["cells"]:
                _check_depth(cell["content"], depth + 1)


def _margins(sections: list[Json]) -> Iterator[str]:
    """Each header and footer, once."""
    for place in ("header", "footer"):
        margins = [part for each in sections for key, part in each.items() if key.endswith(place)]
        texts = [_blocks(margin["content"]) for margin in margins if margin]
        yield from (f"Page {place}: {text}" for text in dict.fromkeys(texts) if text)


def _slide(number: int, slide: Json) -> str:
    heading = f"# Slide {number}"
    if slide.get("hidden"):
        heading += " (hidden)"
    notes = _blocks(slide.get("speaker_notes"))
    return _joined([heading, _blocks(slide["elements"]), notes and f"Speaker notes: {notes}"])


def _joined(texts: list[str]) -> str:
    return "\n\n".join(filter(None, texts))


def _blocks(elements: list[Json] | None) -> str:
    return _joined([_block(element) for element in elements or ()])


def _block(element: Json) -> str:
    content: Any = element.get("content")
    match element["type"]:
        case "paragraph":
            return _inline(content)
        case "heading":
            text = _inline(content)
            return text and f"{'#' * element['level']} {text}"
        case "list":
            return _list(element)
        case "table":
            return table_text(list(_rows(element)))
        case "footnote" | "endnote":
            label = element.get("marker") or f"[{element['type']} {element['id']}]"
            return f"{label}: {_blocks(content)}"
        case "image":
            description = element.get("alt_text")
            return f"[Picture: {description}]" if description else ""
    if isinstance(content, str):
        return content
    return _blocks(content)


def _inline(runs: list[Json] | None) -> str:
    return "".join(map(_run, runs or ())).strip()


def _run(run: Json) -> str:
    if run["type"] == "line_break":
        return "\n"
    if run["type"] in ("footnote_ref", "endnote_ref"):
        return f" [{run['type'].removesuffix('_ref')} {run['note_id']}]"
    text: str = run.get("text") or ""
    if not text.strip():
        return text
    mark = _MARKS.get(run.get("vertical_align") or "", "")
    if run.get("strikethrough"):
        mark = "~~"
    link = run.get("hyperlink") or ""
    if link.startswith(("http://", "https://", "mailto:")) and link != text:
        return f"[{mark}{text}{mark}]({link})"
    return f"{mark}{text}{mark}"


def _list(element: Json) -> str:
    lines = []
    for number, item in enumerate(element["items"], start=element.get("start_number") or 1):
        text = _blocks(item["content"])
        if item.get("nested"):
            text += "\n" + _list(item["nested"])
        marker = f"{number}." if element.get("ordered") else "-"
        lines.append(f"{marker} {text}".replace("\n", "\n  "))
    return "\n".join(lines)


def _in_cell(element: Json) -> str:
    if element["type"] != "table":
        return _block(element)
    return "; ".join(", ".join(filter(None, row)) for row in _rows(element))


def _rows(table: Json) -> Iterator[list[str]]:
    """A cell that spans rows is repeated in each, so that a row can be read alone."""
    spans: dict[int, tuple[int, str]] = {}  # by column: the last row that it covers, and its text
    for number, row in enumerate(table["rows"]):
        spans = {column: span for column, span in spans.items() if span[0] >= number}
        texts = {column: text for column, (_, text) in spans.items()}
        column = 0
        for cell in row["cells"]:
            while column in texts:
                column += 1
            covered = [""] * (min(cell["col_span"], _MAX_COLUMNS) - 1)
            for text in [" ".join(map(_in_cell, cell["content"])), *covered]:
                texts[column] = text
                spans[column] = (number + cell["row_span"] - 1, text)
                column += 1
        yield [texts.get(column, "") for column in range(max(texts, default=-1) + 1)]
