"""Giving a model a long text a part at a time."""

from typing import Annotated

from pydantic import Field

from teamgraph.errors import InvalidInput
from teamgraph.state.media_types import HTML_TYPES, type_by_name
from teamgraph.tools.documents import Document, read_document
from teamgraph.tools.documents.reading import read_as_written
from teamgraph.tools.documents.tables import Tables
from teamgraph.tools.result_reader import FOOTER_BYTES, first_bytes
from teamgraph.tools.result_rules import result_rules

PART_CHARACTERS = 12_000
Start = Annotated[int, Field(ge=0)]


def part_of(text: str, start: int, *, is_csv: bool = False) -> str:
    """As much as fits one tool result, and how to ask for the rest.

    A table is cut between rows, and each of its parts has the header.
    """
    redact = result_rules.get().redact
    if redact:  # a cut could part a secret, and then neither half would be known for one
        text = redact(text)
    if start and start >= len(text):
        raise InvalidInput(f"There are only {len(text)} characters.")
    if not start and _length_from(text, 0, "") == len(text):
        return text
    tables = Tables(text, is_csv=is_csv)
    header = tables.header_at(start)
    if _length_from(header, 0, header) < len(header):  # it would take over half of each part
        header = ""
    end = start + _length_from(text, start, header)
    if end >= len(text):
        return header + text[start:]
    row_start = tables.row_start(end) or 0
    if row_start > start:
        end = row_start
    rest = f"[{len(text) - end} more characters: call again with start={end}]"
    return f"{header}{text[start:end]}\n{rest}"


def _length_from(text: str, start: int, header: str) -> int:
    """How many characters fit after the header, in a result that the model is shown whole."""
    part = text[start : start + max(PART_CHARACTERS - len(header), 0)]
    room = result_rules.get().most_bytes - FOOTER_BYTES - len(header.encode())
    return len(first_bytes(part, max(room, 0)))


def file_part(data: bytes, name: str, start: int) -> str:
    """A part of a file's text. HTML is given as it is written, so that a model can edit it."""
    media_type = type_by_name(name)
    if media_type in HTML_TYPES:
        return document_part(read_as_written(data, name, media_type), start)
    return document_part(read_document(data, name), start)


def document_part(document: Document, start: int) -> str:
    return part_of(document.text, start, is_csv=document.is_csv)
