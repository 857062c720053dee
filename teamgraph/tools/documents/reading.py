"""Choosing the reader for a file."""

import json
import re

from teamgraph.errors import TeamGraphError, import_extra
from teamgraph.state.media_types import (
    HTML_TYPES,
    OFFICE_TYPES,
    PDF,
    bare,
    is_text_type,
    is_zip_or_ole,
    media_type_of,
    type_by_name,
)
from teamgraph.tools.documents.document import MAX_BYTES, Document, Refusal, Unreadable

_CSV_TYPES = ("text/csv", "text/tab-separated-values")
_HTML_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|table)\b", re.IGNORECASE)


def can_read(media_type: str) -> bool:
    """Whether `read_document` has a reader for this kind of file."""
    return is_text_type(media_type) or bare(media_type) in (PDF, *OFFICE_TYPES.values())


def read_document(data: bytes, name: str, media_type: str = "", *, url: str = "") -> Document:
    """The text of a file. It blocks, so call it on a thread.

    Args:
        data: The file's bytes.
        name: Its name, for errors and to tell its kind.
        media_type: What its sender says it is, with any charset.
        url: Where a page came from, for its links.

    Raises:
        Unreadable: Names the file, and says why.
    """
    try:
        return _read(data, name, media_type, url)
    except Refusal as refusal:
        raise Unreadable(name, str(refusal)) from None


def read_as_written(data: bytes, name: str, media_type: str, *, errors: str = "strict") -> Document:
    """A text file, and so the source of a page. `errors` is as in `bytes.decode`."""
    kind = bare(media_type)
    text = _decoded(data, name, media_type, is_html=kind in HTML_TYPES, errors=errors)
    return Document.of(text, is_csv=kind in _CSV_TYPES)


def plain_text(data: bytes, name: str, errors: str = "strict") -> str:
    """A text file. Older encodings are refused, since nothing in the bytes tells them apart."""
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError:
        raise Unreadable(name, "it is not text in UTF-8 or UTF-16. Save it as UTF-8") from None


def _read(data: bytes, name: str, declared: str, url: str) -> Document:
    from teamgraph.tools.documents.process import read_in_process

    if len(data) > MAX_BYTES:
        raise Refusal(f"it is larger than the limit of {MAX_BYTES // 10**6} MB")
    if not data:
        return Document(())
    kind = bare(media_type_of(data, name, declared))
    is_called_pdf = type_by_name(name) == PDF and not declared
    if kind == PDF or data.startswith(b"%PDF-") or is_called_pdf:
        _require("pypdf", "pdf")
        return read_in_process("pdf", data)
    if is_zip_or_ole(data):
        _require("office_oxide", "office")
        return read_in_process("office", data)
    if data.startswith(b"{\\rtf"):
        raise Refusal("RTF is not read. Save it as .docx or PDF")
    has_office_name = name.lower().endswith(tuple(OFFICE_TYPES))
    # Many programs export a page, and call it a workbook.
    if kind in HTML_TYPES or (has_office_name and _HTML_START.match(data)):
        html = _decoded(data, name, declared, is_html=True)
        return read_in_process("html", html.encode(), url)
    if kind in OFFICE_TYPES.values():
        raise Refusal("it is damaged, or is no Word, Excel or PowerPoint file")
    if not is_text_type(kind):
        raise Refusal(f"it is {kind}, not text or a document")
    return Document.of(_decoded(data, name, declared, is_html=False), is_csv=kind in _CSV_TYPES)


def _require(module: str, extra: str) -> None:
    try:
        import_extra(module, extra)
    except TeamGraphError as error:
        raise Refusal(str(error)) from None


def _decoded(
    data: bytes, name: str, media_type: str, *, is_html: bool, errors: str = "strict"
) -> str:
    """In the encoding that the sender or the page declares, or else as a text file."""
    if not is_html and "charset" not in media_type.lower():
        return plain_text(data, name, errors)
    from w3lib import encoding

    sent_as = encoding.http_content_type_encoding(media_type)
    if sent_as or encoding.html_body_declared_encoding(data):
        return encoding.html_to_unicode(media_type, data)[1]
    return plain_text(data, name, errors)
