"""What a remote agent is sent, as the parts of an A2A message. It needs the `a2a` extra."""

from collections.abc import Sequence
from typing import Any

from a2a import types as a2a
from a2a.helpers import new_data_part

from teamgraph.spec.assignment import Assignment
from teamgraph.state.files import File
from teamgraph.state.values import storable, to_text
from teamgraph.tools.a2a_parts import IN_TEXT, file_part, has_long_number

_JSON = "application/json"


def task_parts(
    assignment: Assignment, files: Sequence[File], card: a2a.AgentCard
) -> list[a2a.Part]:
    """The text says it all. An `input` that is data also goes as data, if the agent takes that."""
    text = assignment.text
    if assignment.history:
        lines = [f"{message['role']}: {message['content']}" for message in assignment.history]
        text = "\n".join(["Earlier in this conversation:", *lines, "", text])
    parts = [a2a.Part(text=text)]
    given = storable(assignment.input)
    if _fits_a_data_part(given) and _JSON in card.default_input_modes:
        parts.append(new_data_part(given, _JSON))
        parts[-1].metadata.update({IN_TEXT: True})
    return [*parts, *map(file_part, files)]


def answer_parts(answer: Any) -> list[a2a.Part]:
    if _fits_a_data_part(answer):
        return [new_data_part(answer, _JSON)]
    return [a2a.Part(text=to_text(answer))]


def _fits_a_data_part(value: Any) -> bool:
    return isinstance(value, dict | list) and not has_long_number(value)
