"""A turn's typed output, and the item that it had, read from the tree."""

import dataclasses
from collections.abc import Callable
from typing import Any, NotRequired

from typing_extensions import TypedDict

from teamgraph.state.records import SchemaRef
from teamgraph.state.tree import Outcome, Turn

Parse = Callable[[SchemaRef, str], Any]
"""From a stored output schema and a text to the validated object."""

_LABEL_CHARACTERS = 200


class StoredOutput(TypedDict):
    """An output as JSON: a text, with its schema if it has one, or a list of outputs."""

    text: NotRequired[str]
    schema: NotRequired[SchemaRef]
    parts: NotRequired[list["StoredOutput"]]


def stored_output(turn: Turn) -> StoredOutput | None:
    """`None` if the turn's result is only text."""
    ended, returned = turn.ending, turn.function_output
    if turn.outcome is None:
        return None
    if ended.schema:
        return {"schema": ended.schema, "text": turn.outcome.content}
    if ended.rewritten:
        return None
    if returned and returned.output is not None:
        stored: StoredOutput = {"text": returned.output}
        return stored | {"schema": returned.schema} if returned.schema else stored
    if ended.parts is not None:
        return {"parts": [as_part(source) for source in turn.sources]}
    return stored_output(turn.sources[0]) if turn.sources else None


def as_part(turn: Turn) -> StoredOutput:
    assert turn.outcome
    if turn.outcome.status == "failed":
        return {}
    return stored_output(turn) or {"text": turn.outcome.content}


def read_output(stored: StoredOutput | None, parse: Parse) -> Any:
    if stored is None:
        return None
    if "parts" in stored:
        return [read_output(part, parse) for part in stored["parts"]]
    if "schema" in stored:
        return parse(stored["schema"], stored["text"])
    return stored.get("text")


def output_of(turn: Turn, parse: Parse) -> Any:
    return read_output(stored_output(turn), parse)


def with_output(turn: Turn, parse: Parse) -> Outcome:
    """A turn's outcome, as a mode or a function member gets it."""
    assert turn.outcome
    stored = stored_output(turn)
    if stored is None:
        return turn.outcome
    return dataclasses.replace(turn.outcome, output=read_output(stored, parse))


def item_of(turn: Turn, parse: Parse) -> Any:
    """The item that a turn of a fan-out's own member has. `None` for any other turn."""
    opened = turn.delegation.opened if turn.delegation else turn.opened
    if not opened.is_item:
        return None
    return parse(opened.item_schema, opened.task) if opened.item_schema else opened.task


def item_label(text: str) -> str:
    """An item on one short line."""
    line = " ".join(text[: 2 * _LABEL_CHARACTERS].split())
    return line if len(line) <= _LABEL_CHARACTERS else line[:_LABEL_CHARACTERS] + "..."
