"""From text files and PDFs to text that a model can read, a part at a time."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from pydantic import Field

from teamgraph.errors import InvalidInput, import_extra
from teamgraph.state.values import storable

PART_CHARACTERS = 12_000
Start = Annotated[int, Field(ge=0)]


class Unreadable(Exception):
    """A document cannot be read. The message says why, in words that follow its name."""


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the document in the error, if it turns out to be unreadable."""
    try:
        yield
    except Unreadable as error:
        raise InvalidInput(f"Cannot read {name!r}: {error}.") from error


def part_of(text: str, start: int) -> str:
    """As much as fits one tool result, and how to ask for the rest."""
    if start and start >= len(text):
        raise InvalidInput(f"There are only {len(text)} characters.")
    end = start + PART_CHARACTERS
    if end >= len(text):
        return text[start:]
    return f"{text[start:end]}\n[{len(text) - end} more characters: call again with start={end}]"


def plain_text(data: bytes) -> str:
    """A text file. Older encodings are refused, since nothing in the bytes tells them apart."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise Unreadable("it is not text in UTF-8 or UTF-16. Save it as UTF-8") from error


def is_pdf(data: bytes) -> bool:
    return data.startswith(b"%PDF-")


def pdf_pages(data: bytes) -> Iterator[str]:
    """The text of each page of a PDF."""
    pypdf = import_extra("pypdf", "pdf")
    has_text = False
    try:
        for page in pypdf.PdfReader(io.BytesIO(data)).pages:
            text = storable(page.extract_text())
            yield text
            has_text |= bool(text.strip())
    except pypdf.errors.FileNotDecryptedError as error:
        raise Unreadable("it needs a password") from error
    except Exception as error:  # pypdf raises many built-in errors on damaged files
        raise Unreadable(f"it is not a readable PDF ({error})") from error
    if not has_text:
        raise Unreadable("it has no text (a scan needs OCR)")


def pdf_text(data: bytes) -> str:
    """The text of a whole PDF."""
    return "\n\n".join(pdf_pages(data)).strip()
