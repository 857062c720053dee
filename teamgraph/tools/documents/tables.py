"""Tables in text: writing one, and finding the header of the place where a long one is cut."""

import bisect
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_TITLE_ROWS = 20
_MAX_HEADER_CHARACTERS = 4000
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_RULE = re.compile(r"[ \t|:-]*+\r?\n")
_HEADING = re.compile(r"#{1,6} ")


def table_text(rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table, whose header is the first row."""
    width = max(map(len, rows), default=0)
    if not width:
        return ""
    lines = [_row_text([*rows[0], *[""] * (width - len(rows[0]))]), "|" + " --- |" * width]
    return "\n".join([*lines, *map(_row_text, rows[1:])])


def _row_text(cells: Sequence[str]) -> str:
    texts = (" ".join(cell.split()).replace("|", "\\|") for cell in cells)
    return f"| {' | '.join(texts)} |"


def header_index(rows: Sequence[Sequence[str]]) -> int:
    """Which row names the columns. Those above it, such as a title, fill few of them."""
    first_rows = [[bool(cell.strip()) for cell in row] for row in rows[:_TITLE_ROWS]]
    fullest = max(map(sum, first_rows), default=0)
    for index, filled in enumerate(first_rows):
        lacks_only_a_corner = filled[:1] == [False] and sum(filled) == fullest - 1 > 0
        if sum(filled) * 2 > fullest or lacks_only_a_corner:
            return index
    return 0


class _Table(NamedTuple):
    header: str
    rows: list[int]
    """Where each row below the header starts, and then where the last one ends."""


class Tables:
    """The tables of a text, which is one CSV table, or may hold Markdown ones."""

    def __init__(self, text: str, *, is_csv: bool) -> None:
        self._tables = list(_csv_table(text) if is_csv else _markdown_tables(text))

    def header_at(self, position: int) -> str:
        """The lines to put before a piece that starts here. Outside a table's rows, nothing."""
        table = self._table_at(position)
        if table is None:
            return ""
        return table.header[:_MAX_HEADER_CHARACTERS].rstrip() + "\n"

    def row_start(self, position: int) -> int | None:
        """Where the row that holds this position starts, if one does."""
        table = self._table_at(position)
        if table is None:
            return None
        return table.rows[bisect.bisect(table.rows, position) - 1]

    def _table_at(self, position: int) -> _Table | None:
        index = bisect.bisect(self._tables, position, key=lambda table: table.rows[0]) - 1
        if index >= 0 and position < self._tables[index].rows[-1]:
            return self._tables[index]
        return None


def _markdown_tables(text: str) -> Iterator[_Table]:
    if "|" not in text:
        return
    heading = previous = ""
    table = None
    for found in _LINE.finditer(text):
        line = found[0]
        if table and "|" in line:
            table.rows.append(found.end())
            continue
        if table:
            yield table
            table = None
        if _HEADING.match(line):
            heading = line
        elif "|" in previous and "|" in line and "-" in line and _RULE.fullmatch(line):
            table = _Table(heading + previous + line, [found.end()])
        previous = line
    if table:
        yield table


def _csv_table(text: str) -> Iterator[_Table]:
    start = "\n".join(text[:100_000].splitlines()[: _TITLE_ROWS * 5])
    delimiter = max(",;\t|", key=lambda mark: _columns_made_by(mark, start))
    lines = io.StringIO(text, newline="")
    first_rows: list[list[str]] = []
    ends = [0]
    try:
        for row in csv.reader(iter(lines.readline, ""), delimiter=delimiter):
            ends.append(lines.tell())
            if len(first_rows) < _TITLE_ROWS:
                first_rows.append(row)
    except csv.Error:  # a quote that never ends
        ends.append(len(text))
    if first_rows:
        header = header_index(first_rows)
        yield _Table(text[ends[header] : ends[header + 1]], ends[header + 1 :])


def _columns_made_by(delimiter: str, text: str) -> tuple[int, int]:
    """In how many rows it gives the commonest number of columns, and that number."""
    rows = csv.reader(io.StringIO(text), delimiter=delimiter)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))
