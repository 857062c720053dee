"""From our messages to those that servers take: merged roles, files, and output schemas."""

import base64
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from teamgraph.errors import RequestRefused
from teamgraph.models.base import Request
from teamgraph.state.media_types import bare, is_text_type
from teamgraph.state.stored_files import decoded
from teamgraph.state.values import Json

MEDIA = ("image", "audio", "video", "pdf")
IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
AUDIO_FORMATS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}
_MISTRAL = re.compile(r"mistral|mixtral|pixtral|(mini|dev|magi|code)stral", re.IGNORECASE)
STRICT_KEYWORDS = {
    *("type", "title", "description", "enum", "const", "anyOf", "$ref", "$defs"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file in a message: its `base64`, or else the `url` that the provider fetches."""

    kind: str
    name: str
    media_type: str
    base64: str
    url: str

    @property
    def source(self) -> str:
        return self.url or f"data:{self.media_type};base64,{self.base64}"


def kind_of(media_type: str) -> str:
    """One of `MEDIA`, `text`, or nothing for a file that no API takes."""
    media_type = bare(media_type)
    if is_text_type(media_type):
        return "text"
    if media_type in IMAGE_TYPES or media_type in AUDIO_FORMATS or media_type.startswith("video/"):
        return media_type.partition("/")[0]
    if media_type == "application/pdf":
        return "pdf"
    return ""


def can_send(
    media_type: str, by_url: bool, kinds: Collection[str], linked: Collection[str]
) -> bool:
    """Whether a model takes this file. Text is put in the message, so every model takes it."""
    kind = kind_of(media_type)
    if by_url:
        return kind in kinds and kind in linked
    return kind == "text" or kind in kinds


def content_parts(
    parts: Sequence[Json],
    request: Request,
    accepts: Callable[..., bool],
    encode: Callable[[Attachment], Json],
    text_type: str = "text",
) -> str | list[Json]:
    """A message's parts in an API's form, or plain text if that is all they hold."""
    encoded: list[Json] = []
    for part in parts:
        if part["type"] == "text":
            encoded.append({"type": text_type, "text": part["text"]})
            continue
        name, media_type, url = part["name"], bare(part["media_type"]), part.get("url", "")
        if not accepts(media_type, by_url=bool(url)):
            how = ", by URL" if url else ""
            raise RequestRefused(f"It cannot take {name!r} ({media_type}{how}).")
        data = b"" if url else request.files[part["hash"]]
        kind = kind_of(media_type)
        if kind == "text":
            encoded.append({"type": text_type, "text": f"File {name}:\n{decode_text(name, data)}"})
        else:
            encoded.append(
                encode(Attachment(kind, name, media_type, base64.b64encode(data).decode(), url))
            )
    if all(part["type"] == text_type for part in encoded):
        return "\n\n".join(part["text"] for part in encoded)
    return encoded


def decode_text(name: str, data: bytes) -> str:
    text = decoded(data)
    if text is None:
        raise RequestRefused(f"{name!r} is not text in UTF-8 or UTF-16. Save it as UTF-8.")
    return text


def without_echo(message: Json) -> Json:
    return {key: value for key, value in message.items() if key != "echo"}


def alternating(messages: Sequence[Json]) -> list[Json]:
    """The messages with each run of the user's merged into one, as many templates demand."""
    merged: list[Json] = []
    previous = ""
    for message in messages:
        role = message["role"]
        if role == previous == "user":
            merged[-1] = {"role": role, "content": _join(merged[-1]["content"], message["content"])}
        else:
            merged.append(message)
        previous = role
    return merged


def in_order_for(model: str, messages: Sequence[Json]) -> list[Json]:
    """`alternating`, and for Mistral's models, with no user's message straight after a tool's."""
    merged = alternating(messages)
    if _MISTRAL.search(model):
        for index in range(len(merged) - 1, 0, -1):
            if (merged[index - 1]["role"], merged[index]["role"]) == ("tool", "user"):
                merged.insert(index, {"role": "assistant", "content": "OK"})
    return merged


def _join(*contents: str | list[Json]) -> str | list[Json]:
    texts = [content for content in contents if isinstance(content, str)]
    if len(texts) == len(contents):
        return "\n\n".join(texts)
    parts: list[Json] = []
    for content in contents:
        if isinstance(content, str):
            parts.append({"type": "text", "text": content})
        else:
            parts += content
    return parts


def schema_format(wanted: Json) -> Json:
    """OpenAI's form of an output schema: strict, if that does not change what it allows."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", wanted["name"])[:64]
    try:
        if wanted["schema"].get("type") == "object":
            return {"name": name, "schema": _closed(wanted["schema"]), "strict": True}
    except ValueError:
        pass
    return {"name": name, "schema": wanted["schema"]}


def _closed(schema: Json) -> Json:
    """The schema with no other properties allowed. `ValueError` if strict mode would refuse it."""
    if not isinstance(schema, dict) or not schema or not schema.keys() <= STRICT_KEYWORDS:
        raise ValueError
    if "$ref" in schema and len(schema) > 1:
        raise ValueError
    if not schema.keys() & {"type", "anyOf", "$ref"}:
        raise ValueError
    closed = dict(schema)
    if schema.get("type") == "object":
        names = set(schema.get("properties", ()))
        if not names or schema.get("additionalProperties") or names - {*schema.get("required", ())}:
            raise ValueError
        closed["additionalProperties"] = False
    for key in {"properties", "$defs"} & schema.keys():
        closed[key] = {name: _closed(inner) for name, inner in schema[key].items()}
    if "anyOf" in schema:
        closed["anyOf"] = [_closed(inner) for inner in schema["anyOf"]]
    if schema.get("type") == "array":
        closed["items"] = _closed(schema.get("items", {}))
    return closed
