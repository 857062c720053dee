"""Telling Word, Excel and PowerPoint files apart, by what is in them."""

import io
import re
import zipfile
from collections.abc import Iterator

import office_oxide

from teamgraph.tools.documents.document import MAX_UNPACKED_BYTES, Document, Refusal
from teamgraph.tools.documents.office_xml import with_plain_parts
from teamgraph.tools.documents.word_and_slides import read_word_or_slides
from teamgraph.tools.documents.workbooks import TOO_MANY_CELLS, read_workbook

_FOLDERS = {"word": "docx", "xl": "xlsx", "ppt": "pptx"}
_NOT_TEXT = {
    "picture": re.compile(r"\w+/media/[^/]+"),
    "embedded file": re.compile(r"\w+/embeddings/(?!Microsoft_Excel_(Work)?[Ss]heet)[^/]+"),
}
_OPEN_DOCUMENT = b"mimetypeapplication/vnd.oasis.opendocument."


def read_office(data: bytes) -> Document:
    try:
        if data.startswith(b"PK"):
            return _read_zip(data)
        return _read_old_format(data)
    except (Refusal, MemoryError):
        raise
    except RecursionError:
        raise Refusal("it is nested too deep") from None
    except Exception as error:  # the libraries raise many built-in errors on damaged files
        if re.search("password|encrypted", str(error), re.IGNORECASE):
            raise Refusal("it needs a password") from error
        if "Cell limit" in str(error):
            raise Refusal(TOO_MANY_CELLS) from error
        raise Refusal(f"it is not a readable Word, Excel or PowerPoint file ({error})") from error


def _read_zip(data: bytes) -> Document:
    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise Refusal(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**6} MB")
    names = archive.namelist()
    folders = {name.partition("/")[0] for name in names}
    kind = next((kind for folder, kind in _FOLDERS.items() if folder in folders), None)
    if _OPEN_DOCUMENT in data[:100]:
        raise Refusal("OpenDocument is not read. Save it as .docx, .xlsx or .pptx")
    if kind is None or "[Content_Types].xml" not in names:
        raise Refusal("it is a zip archive, not text or a document")
    if kind == "xlsx":
        document = read_workbook(data, archive)
    else:
        document = read_word_or_slides(with_plain_parts(data, archive), kind)
    return Document(document.parts, (*document.left_out, *_not_text(names)))


def _read_old_format(data: bytes) -> Document:
    if "EncryptedPackage".encode("utf-16-le") in data:
        raise Refusal("it needs a password")
    kind = office_oxide.Document.from_bytes(data, "doc").format  # it finds the true one
    if kind == "xls":
        return read_workbook(data, None)
    return read_word_or_slides(data, kind)


def _not_text(names: list[str]) -> Iterator[str]:
    for what, pattern in _NOT_TEXT.items():
        count = sum(pattern.fullmatch(name) is not None for name in names)
        if count:
            yield f"{count} {what}{'s' * (count > 1)}"
