"""Applying `Hooks.redact` to each text that enters a thread."""

import dataclasses
from collections.abc import Callable
from typing import Any

from teamgraph.state import records
from teamgraph.state.files import File
from teamgraph.state.stored_files import decoded_text
from teamgraph.state.values import from_json, to_json

Redact = Callable[[str], str]


def redact_record(body: records.Body, redact: Redact) -> None:
    """Change a record in place, so that whoever made it goes on with the text that is kept."""
    match body:
        case records.TextFinished():
            _redact_reply(body, redact)
        case records.ToolFinished():
            is_json = body.schema is not None and body.output is None
            body.result = (redacted_json if is_json else redacted_result)(body.result, redact)
            body.output = body.output and redacted_json(body.output, redact)
        case records.TurnOpened() if body.item_schema:
            body.task = redacted_json(body.task, redact)
        case records.TurnOpened():
            _redact_fields(body, redact, "task")
        case records.TurnEnded() | records.RunEnded() | records.StepFailed():
            _redact_fields(body, redact, "content", "error", "reason")
        case records.RequirementOpened(tool=None, requirement_kind="input"):
            _redact_fields(body, redact, "message", "arguments")
        case records.RequirementDecided() if body.action != "extend":
            _redact_fields(body, redact, "value")
        case records.MessagesEdited():
            _redact_fields(body, redact, "task", "answer", "before")


def _redact_reply(reply: records.TextFinished, redact: Redact) -> None:
    before = reply.text, reply.reasoning, [call.arguments for call in reply.calls]
    _redact_fields(reply, redact, "text", "reasoning", "retry")
    for call in reply.calls:
        call.arguments = redacted_value(call.arguments, redact)
    if before != (reply.text, reply.reasoning, [call.arguments for call in reply.calls]):
        reply.echo = None  # the provider's own copy of the reply


def _redact_fields(body: records.Body, redact: Redact, *names: str) -> None:
    for name in names:
        value = getattr(body, name, None)
        if value:
            kept = redacted_value(value, redact)
            if kept != value:  # some records are shared constants
                setattr(body, name, kept)


def redacted_value(value: Any, redact: Redact) -> Any:
    """Each text and key inside a JSON value, and each whole number, as the text of its digits."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict):
        return {redact(key): redacted_value(item, redact) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(redacted_value(item, redact) for item in value)
    if type(value) is int:
        kept = redact(str(value))
        return value if kept == str(value) else kept
    return value


def redacted_json(text: str, redact: Redact) -> str:
    """JSON stays JSON, and its escapes hide nothing. Other text is redacted as it is."""
    try:
        value = from_json(text)
    except ValueError:
        return redact(text)
    kept = redacted_value(value, redact)
    return text if kept == value else to_json(kept)


def redacted_result(text: str, redact: Redact) -> str:
    """A tool's result: each value of it if it is JSON, and then the whole."""
    if text.startswith(("[", "{")):
        text = redacted_json(text, redact)
    return redact(text)


def redacted_file(file: File, redact: Redact) -> File:
    """Its name, its address, and its contents if they are text."""
    data = file.data
    text = decoded_text(file)
    if text is not None:
        kept = redact(text)
        if kept != text:
            data = kept.encode() or b"\n"  # a file cannot be empty
    url = file.url and redact(file.url)
    return dataclasses.replace(file, data=data, name=redact(file.name), url=url)
