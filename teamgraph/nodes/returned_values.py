"""From what a function of the user's returned to the text and the files that are stored."""

import base64
import contextlib
import mimetypes
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import InvalidInput
from teamgraph.state.files import File
from teamgraph.state.records import FileRef
from teamgraph.state.redaction import redacted_file
from teamgraph.state.stored_files import described, stored_reference
from teamgraph.state.unpacking import unpacked
from teamgraph.state.values import clip, storable, to_json

MAX_RESULT_BYTES = 50 * 2**20
Clean = Callable[[str], str]
"""From a text to what may be stored of it."""


@dataclass(slots=True)
class Returned:
    text: str
    """The value as a model reads it."""
    value: Any
    """The value as JSON, with a line of text in place of each file. It has not been cleaned."""
    files: list[FileRef] = field(default_factory=list)


def store_returned(journal: Journal, value: Any, clean: Clean | None = None) -> Returned:
    """Keep each `File` in a value as a blob, which is committed with the next record.

    `clean` is applied to the text, to the names of files, and to the contents of text files.
    """
    files: list[FileRef] = []

    def keep(file: File) -> str:
        if clean:
            file = redacted_file(file, clean)
        ref = stored_reference(file)
        if file.data:
            journal.keep(file.data, ref["hash"])
        files.append(ref)
        return f"[File: {described(ref)}]"

    plain = storable(_without_files(unpacked(value), keep))
    if isinstance(plain, str):
        text = plain
    elif files and isinstance(plain, list) and all(isinstance(item, str) for item in plain):
        text = "\n".join(plain)
    else:
        text = to_json(plain)
    if clean:
        text = clean(text)
    return Returned(clip(text, MAX_RESULT_BYTES), plain, files)


def _without_files(value: Any, keep: Callable[[File], str]) -> Any:
    if isinstance(value, list):
        return [_without_files(item, keep) for item in value]
    if isinstance(value, dict):
        file = _file_of_block(value)
        if file:
            return keep(file)
        return {key: _without_files(item, keep) for key, item in value.items()}
    if isinstance(value, File):
        return keep(value)
    return value


def _file_of_block(block: dict[Any, Any]) -> File | None:
    """LangChain's tools give a file as a content block."""
    if "base64" not in block:
        return None
    match block:
        case {"type": "image" | "audio" | "video" | "file", "mime_type": str(media_type)}:
            name = block["type"] + (mimetypes.guess_extension(media_type) or "")
            with contextlib.suppress(ValueError, TypeError, InvalidInput):  # then it is plain data
                return File(base64.b64decode(block["base64"], validate=True), name, media_type)
    return None
