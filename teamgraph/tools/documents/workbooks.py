"""The text of an Excel workbook: a table for each sheet.

openpyxl knows number formats, comments and formulas, but is slow, and reads only `.xlsx`.
calamine reads the values of the rest.
"""

import bisect
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from teamgraph.tools.documents.cells import cell_text, marked_text
from teamgraph.tools.documents.document import Document, Refusal
from teamgraph.tools.documents.tables import header_index, table_text

MAX_CELLS = 5_000_000
TOO_MANY_CELLS = f"it has more than the limit of {MAX_CELLS:,} cells, with the gaps between them"
_DETAILED_CELLS = 200_000
_SHEET_PART = re.compile(r"xl/worksheets/[^/]+\.xml")
_CELL = re.compile(rb"<(?:\w+:)?c[ >]")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_UNCALCULATED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_FORMULA = re.compile(rb"</f><v>([^<]*)</v>")

Place = tuple[int, int]


@dataclass
class _Sheet:
    name: str
    is_hidden: bool
    cells: dict[Place, str] = field(default_factory=dict)
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    """The first and last cell of each merged range."""
    comments: list[str] = field(default_factory=list)


def read_workbook(data: bytes, archive: zipfile.ZipFile | None) -> Document:
    """`archive` is the same file, if it is a zip."""
    names = archive.namelist() if archive else []
    xml = b"".join(archive.read(name) for name in names if archive and _SHEET_PART.fullmatch(name))
    cells = _count_cells(xml)
    has_false_zeros = archive is not None and _has_false_zeros(archive, xml)
    uncalculated = has_false_zeros or _UNCALCULATED.search(xml) is not None
    left_out = list(_drawings(archive)) if archive else []
    if xml and cells <= _DETAILED_CELLS:
        sheets = _sheets_in_detail(data, uncalculated, has_false_zeros)
    else:
        sheets = _sheets_of_values(data)
        if uncalculated:
            left_out.append("formulas that were never calculated")
        if any(name.startswith("xl/comments") for name in names):
            left_out.append("comments")
    texts = [_sheet_text(sheet) for sheet in sheets if sheet.cells or sheet.comments]
    return Document(Document.of("\n\n".join(texts)).parts, tuple(left_out))


def _has_false_zeros(archive: zipfile.ZipFile, xml: bytes) -> bool:
    """XlsxWriter stores 0 for each formula, and asks whatever opens the file to calculate them."""
    if {*_FORMULA.findall(xml)} != {b"0"} or "xl/workbook.xml" not in archive.namelist():
        return False
    return b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")


def _count_cells(xml: bytes) -> int:
    """With those that merged ranges cover, since openpyxl makes an object of each."""
    from openpyxl.worksheet.cell_range import CellRange

    cells = sum(1 for _ in _CELL.finditer(xml))
    _check_size(cells)
    sizes = (CellRange(ref.decode()).size for ref in _MERGED.findall(xml))
    return cells + sum(size["rows"] * size["columns"] for size in sizes)


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise Refusal(TOO_MANY_CELLS)


def _drawings(archive: zipfile.ZipFile) -> Iterator[str]:
    names = archive.namelist()
    if any(name.startswith("xl/charts/") for name in names):
        yield "charts"
    if any(b"<a:t>" in archive.read(name) for name in names if name.startswith("xl/drawings/")):
        yield "text boxes"


def _sheets_in_detail(
    data: bytes, has_uncalculated: bool, has_false_zeros: bool
) -> Iterator[_Sheet]:
    import openpyxl

    values: Any = openpyxl.load_workbook(
        io.BytesIO(data), data_only=True, keep_links=False, rich_text=True
    )
    formulas = values
    if has_uncalculated:  # a program wrote it, and no spreadsheet has opened it since
        formulas = openpyxl.load_workbook(io.BytesIO(data), keep_links=False)
    for source in values.worksheets:
        sheet = _Sheet(source.title, source.sheet_state != "visible")
        written = formulas[source.title]
        for place, cell in source._cells.items():  # `iter_rows` fills the gaps of a sparse sheet
            value = cell.value
            is_missing = value is None and cell.data_type != "str"  # "str": it gave no text
            if is_missing or (has_false_zeros and value == 0):
                value = written.cell(*place).value
            text = marked_text(value, cell)
            if text:
                sheet.cells[place] = text
            if cell.comment:
                sheet.comments.append(f"Comment on {cell.coordinate}: {cell.comment.text.strip()}")
        for merged in source.merged_cells.ranges:
            sheet.merged.append(
                ((merged.min_row, merged.min_col), (merged.max_row, merged.max_col))
            )
        yield sheet


def _sheets_of_values(data: bytes) -> Iterator[_Sheet]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for about in workbook.sheets_metadata:
        if about.typ != SheetTypeEnum.WorkSheet:
            continue
        source = workbook.get_sheet_by_name(about.name)
        sheet = _Sheet(about.name, about.visible != SheetVisibleEnum.Visible)
        top, left = source.start or (0, 0)
        rows: Any = source.to_python(preserve_errors=True)
        for row, values in enumerate(rows, start=top):
            for column, value in enumerate(values, start=left):
                text = cell_text(getattr(value, "value", value), "")
                if text:
                    sheet.cells[row, column] = text
        sheet.merged = source.merged_cell_ranges or []
        yield sheet


def _column_groups(sheet: _Sheet, row: int, columns: list[int]) -> list[str]:
    """The label over each column, if the row is the upper one of two that make a header."""
    labels = [sheet.cells.get((row, column), "") for column in columns]
    is_title = not any(labels[1:])
    spans = [(left, right) for (top, left), (_, right) in sheet.merged if top == row]
    if is_title or all(left == right for left, right in spans):
        return []
    for left, right in spans:
        for index in range(bisect.bisect(columns, left), bisect.bisect(columns, right)):
            labels[index] = sheet.cells.get((row, left), "")
    return labels


def _sheet_text(sheet: _Sheet) -> str:
    """Without its empty rows and columns."""
    cells = sheet.cells
    rows = sorted({row for row, _ in cells})
    columns = sorted({column for _, column in cells})
    _check_size(len(rows) * len(columns))
    for (first, column), (last, _) in sheet.merged:
        label = cells.get((first, column), "")
        if re.search(r"[^\W\d]", label):  # a number that was repeated would be counted twice
            covered = rows[bisect.bisect(rows, first) : bisect.bisect(rows, last)]
            cells.update({(row, column): label for row in covered})
    table = [[cells.get((row, column), "") for column in columns] for row in rows]
    header = header_index(table)
    for upper in range(max(header - 1, 0), min(header + 1, len(rows) - 1)):
        groups = _column_groups(sheet, rows[upper], columns)
        if groups:
            pairs = zip(groups, table.pop(upper + 1), strict=True)
            table[upper] = [" ".join(dict.fromkeys(pair)) for pair in pairs]
            header = upper
            break
    titles = [" | ".join(filter(None, row)) for row in table[:header]]
    heading = f"## {sheet.name} (hidden)" if sheet.is_hidden else f"## {sheet.name}"
    blocks = [heading, *titles, table_text(table[header:]), *sheet.comments]
    return "\n\n".join(filter(None, blocks))
