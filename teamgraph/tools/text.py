"""Giving a model a long text a part at a time."""

from typing import Annotated

from pydantic import Field

from teamgraph.errors import InvalidInput
from teamgraph.state.media_types import HTML_TYPES, type_by_name
from teamgraph.tools.documents import Document, read_document
from teamgraph.tools.documents.tables import Tables

PART_CHARACTERS = 12_000
Start = Annotated[int, Field(ge=0)]


def part_of(text: str, start: int, *, is_csv: bool = False) -> str:
    """As much as fits one tool result, and how to ask for the rest.

    A table is cut between rows, and each of its parts has the header.
    """
    if start and start >= len(text):
        raise InvalidInput(f"There are only {len(text)} characters.")
    if not start and len(text) <= PART_CHARACTERS:
        return text
    tables = Tables(text, is_csv=is_csv)
    header = tables.header_at(start)
    end = start + PART_CHARACTERS - len(header)
    if end >= len(text):
        return header + text[start:]
    row_start = tables.row_start(end) or 0
    if row_start > start:
        end = row_start
    rest = f"[{len(text) - end} more characters: call again with start={end}]"
    return f"{header}{text[start:end]}\n{rest}"


def file_part(data: bytes, name: str, start: int) -> str:
    """A part of a file's text. HTML is given as it is written, so that a model can edit it."""
    is_html = type_by_name(name) in HTML_TYPES
    return document_part(read_document(data, name, "text/plain" if is_html else ""), start)


def document_part(document: Document, start: int) -> str:
    return part_of(document.text, start, is_csv=document.is_csv)
