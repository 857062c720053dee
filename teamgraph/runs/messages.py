"""A task that is given as messages, in any form that LangChain reads."""

from __future__ import annotations

import base64
import binascii
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from teamgraph.errors import InvalidInput
from teamgraph.state.files import File
from teamgraph.state.values import Json

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

_MEDIA = ("image", "audio", "video", "file")


class TaskText(NamedTuple):
    text: str
    before: Sequence[tuple[str, str]] = ()
    """Earlier questions and answers that came with it."""
    files: Sequence[File] = ()


def read_messages(items: Sequence[Any]) -> TaskText:
    """The task, the exchanges before it, and the files. What follows the last question joins it."""
    from langchain_core.messages import convert_to_messages

    try:
        messages = convert_to_messages(items)
    except (ValueError, TypeError, KeyError, NotImplementedError) as error:
        reason = str(error).splitlines()[0]
        raise InvalidInput(f"A task is text, messages, decisions or None. {reason}") from error
    questions = (index for index, message in enumerate(messages) if message.type == "human")
    last_question = max(questions, default=-1)
    before: list[tuple[str, str]] = []
    asked: list[str] = []
    for index, message in enumerate(messages):
        text = str(message.text)
        if not text:
            continue
        if message.type == "ai" and asked and index < last_question:
            before.append(("\n\n".join(asked), text))
            asked = []
        elif message.type == "human":
            asked.append(text)
        else:
            author = message.name or {"ai": "assistant"}.get(message.type, message.type)
            asked.append(f"[{author}] {text}")
    files = [file for message in messages for file in _files_in(message)]
    return TaskText("\n\n".join(asked), before, files)


def _files_in(message: BaseMessage) -> list[File]:
    if isinstance(message.content, str):
        return []
    blocks: Sequence[Any] = message.content_blocks
    files = []
    for block in blocks:
        kind = block["type"]
        if kind in _MEDIA and (block.get("base64") or block.get("url")):
            files.append(_file_of(block))
        elif kind != "text" and message.type == "human":
            raise InvalidInput(
                f"A message holds a {kind!r} part, which cannot be read. Use files=."
            )
    return files


def _file_of(block: Json) -> File:
    name = block.get("filename") or block.get("extras", {}).get("filename") or block["type"]
    media_type = block.get("mime_type") or ""
    if not block.get("base64"):
        if not block["url"].startswith(("http://", "https://")):
            raise InvalidInput("A file in a message must be an http(s) URL, or base64 data.")
        if not media_type and block["type"] == "image":
            media_type = "image/jpeg"
        if media_type:
            return File(name=name, media_type=media_type, url=block["url"])
        return File.of(block["url"])
    try:
        return File(base64.b64decode(block["base64"]), name, media_type)
    except binascii.Error as error:
        raise InvalidInput(f"The {name} in a message is not valid base64: {error}") from error
