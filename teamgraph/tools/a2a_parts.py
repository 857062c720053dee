"""The parts of A2A messages and artifacts, as text, data and files. It needs the `a2a` extra."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

from a2a import types as a2a
from a2a.helpers import new_data_part
from google.protobuf.json_format import MessageToDict

from teamgraph.errors import InvalidInput
from teamgraph.state.files import File
from teamgraph.state.media_types import type_by_name
from teamgraph.state.values import LongFloat, from_json, to_json

IN_REPLY_TO = "in_reply_to"
"""In a reply's metadata: the id of the message that asked."""
IN_TEXT = "in_text"
"""In a data part's metadata: the message's text has the same data, so a model need not read it."""

JSON = "application/json"

_IS_DATA = "is_data"
_MOST_EXACT = 2**53
_DEEPEST = 20
"""Protobuf nests 100 messages deep, and takes up to three for one level of JSON."""


@dataclass
class Content:
    texts: list[str] = field(default_factory=list)
    data: list[Any] = field(default_factory=list)
    files: list[File] = field(default_factory=list)

    @classmethod
    def of(cls, parts: Iterable[a2a.Part]) -> Self:
        content = cls()
        for part in parts:
            match part.WhichOneof("content"):
                case "text" if _IS_DATA in part.metadata:
                    content.data.append(_data_in_text(part))
                case "text":
                    content.texts.append(part.text)
                case "data":
                    content.data.append(_with_integers(MessageToDict(part.data)))
                case "raw" | "url":
                    content.files.append(_file_in(part))
        return content

    @property
    def text(self) -> str:
        return "\n".join(self.texts)

    @property
    def value(self) -> Any:
        """That of the one data part, or the list of several."""
        if len(self.data) == 1:
            return self.data[0]
        return self.data or None


def file_part(file: File) -> a2a.Part:
    if file.data:
        return a2a.Part(raw=file.data, filename=file.name, media_type=file.media_type)
    return a2a.Part(url=file.url, filename=file.name, media_type=file.media_type)


def data_part(value: Any) -> a2a.Part:
    """A data part has only floats, so JSON that it would change goes as text, marked as data."""
    if _fits_a_data_part(value, _DEEPEST):
        return new_data_part(value, JSON)
    part = a2a.Part(text=to_json(value), media_type=JSON)
    part.metadata.update({_IS_DATA: True})
    return part


def may_be_rounded(part: a2a.Part) -> bool:
    return part.HasField("data") and not _fits_a_data_part(MessageToDict(part.data), math.inf)


def _fits_a_data_part(value: Any, levels: float) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return levels > 0 and all(_fits_a_data_part(item, levels - 1) for item in value)
    if isinstance(value, int | float):
        return abs(value) < _MOST_EXACT and not isinstance(value, LongFloat)
    return True


def _data_in_text(part: a2a.Part) -> Any:
    try:
        return from_json(part.text)
    except ValueError as error:
        raise InvalidInput(f"A part that is marked as data is not JSON: {error}") from None


def _file_in(part: a2a.Part) -> File:
    """An address is passed on, and never fetched here."""
    if part.HasField("raw"):
        return File(part.raw, part.filename or "file", part.media_type)
    if not part.url.startswith(("http://", "https://")):
        raise InvalidInput(f"A file's URL starts with http:// or https://, not {part.url!r:.40}.")
    name = part.filename or urlsplit(part.url).path.rpartition("/")[2] or "file"
    media_type = part.media_type or type_by_name(name) or "application/octet-stream"
    return File(name=name, media_type=media_type, url=part.url)


def _with_integers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < _MOST_EXACT:
        return int(value)
    return value
