"""What a remote agent is sent, as the parts of an A2A message. It needs the `a2a` extra."""

from collections.abc import Sequence
from typing import Any

from a2a import types as a2a

from teamgraph.spec.assignment import Assignment
from teamgraph.state.files import File
from teamgraph.state.values import storable, to_text
from teamgraph.tools.a2a_parts import IN_TEXT, JSON, data_part, file_part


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
    if isinstance(given, dict | list) and JSON in card.default_input_modes:
        parts.append(data_part(given))
        parts[-1].metadata.update({IN_TEXT: True})
    return [*parts, *map(file_part, files)]


def answer_parts(answer: Any) -> list[a2a.Part]:
    if isinstance(answer, dict | list):
        return [data_part(answer)]
    return [a2a.Part(text=to_text(answer))]
