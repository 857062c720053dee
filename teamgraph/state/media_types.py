"""What kind of file some bytes are. The answer is the same on every machine."""

import codecs
import mimetypes
import re
from functools import cache

UNKNOWN = "application/octet-stream"
PDF = "application/pdf"
HTML_TYPES = ("text/html", "application/xhtml+xml")
_OPEN_XML = "application/vnd.openxmlformats-officedocument"
OFFICE_TYPES = {
    ".docx": f"{_OPEN_XML}.wordprocessingml.document",
    ".docm": "application/vnd.ms-word.document.macroenabled.12",
    ".doc": "application/msword",
    ".xlsx": f"{_OPEN_XML}.spreadsheetml.sheet",
    ".xlsm": "application/vnd.ms-excel.sheet.macroenabled.12",
    ".xls": "application/vnd.ms-excel",
    ".pptx": f"{_OPEN_XML}.presentationml.presentation",
    ".pptm": "application/vnd.ms-powerpoint.presentation.macroenabled.12",
    ".ppsx": f"{_OPEN_XML}.presentationml.slideshow",
    ".ppt": "application/vnd.ms-powerpoint",
}
# Python's own table lacks these, in some of its versions.
_BY_SUFFIX = {
    **OFFICE_TYPES,
    **dict.fromkeys((".md", ".markdown", ".mdx"), "text/markdown"),
    **dict.fromkeys((".yaml", ".yml"), "application/yaml"),
    ".flac": "audio/flac",
    ".m4a": "audio/mp4",
    ".ogg": "audio/ogg",
    ".rst": "text/x-rst",
    ".toml": "application/toml",
    ".webp": "image/webp",
    ".xhtml": "application/xhtml+xml",
}
# What browsers and servers call text: any file, a CSV on Windows, and TypeScript.
_UNRELIABLE = {
    "",
    UNKNOWN,
    "binary/octet-stream",
    OFFICE_TYPES[".xls"],
    "video/mp2t",
    "video/vnd.dlna.mpeg-tts",
}
_TEXT_TYPE = re.compile(
    r"text/.*|message/rfc822|.*[/+-](json|ndjson|xml|yaml|toml|javascript|sql|sh)"
)
_BINARY_BYTE = re.compile(rb"[\x00-\x06\x0e-\x19\x1c-\x1f]|\x1a(?!\Z)")
_SAMPLE_BYTES = 8192


def bare(media_type: str) -> str:
    """A media type without its parameters."""
    return media_type.partition(";")[0].strip().lower()


def is_text_type(media_type: str) -> bool:
    return _TEXT_TYPE.fullmatch(bare(media_type)) is not None


def type_by_name(name: str) -> str:
    """The media type that a name's ending stands for, or nothing."""
    _, dot, ending = name.rpartition(".")
    suffix = dot + ending.lower()
    return _BY_SUFFIX.get(suffix) or _python_types().get(suffix, "")


def media_type_of(data: bytes, name: str, declared: str = "") -> str:
    """The declared type, if it can be trusted. Else the content decides, and then the name."""
    if bare(declared) not in _UNRELIABLE and not _is_text_by_another_name(data, declared):
        return declared
    import filetype

    named = type_by_name(name)
    signature: str = filetype.guess_mime(data) or ""
    if signature and signature in (named, PDF):
        return signature
    # A signature can be two letters, so text that starts with "BM" or "MZ" has one.
    if _looks_like_text(data) and (is_text_type(named) or _is_utf8(data) or not signature):
        return named if is_text_type(named) else "text/plain"
    if is_zip_or_ole(data) and named in OFFICE_TYPES.values():
        return named
    return signature or named or declared or UNKNOWN


def _is_text_by_another_name(data: bytes, declared: str) -> bool:
    """Programs make up types for text, such as `application/csv` and `application/x-php`."""
    kind = bare(declared)
    is_known = is_text_type(kind) or kind in (PDF, *OFFICE_TYPES.values())
    if is_known or not kind.startswith("application/"):
        return False
    return _looks_like_text(data) and _is_utf8(data)


def is_zip_or_ole(data: bytes) -> bool:
    """Whether it is one of the two containers that Office files come in."""
    return data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


@cache
def _python_types() -> dict[str, str]:
    """Without the system's table, which may be missing, and on Windows calls a CSV a workbook."""
    return mimetypes.MimeTypes().types_map[True]


def _looks_like_text(data: bytes) -> bool:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    return _BINARY_BYTE.search(data, 0, _SAMPLE_BYTES) is None


def _is_utf8(data: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(data[:_SAMPLE_BYTES])
    except UnicodeDecodeError:
        return False
    return True
