"""How the user's code stops to ask a person."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from teamgraph.state.values import Json

if TYPE_CHECKING:
    from pydantic import ValidationError


@dataclass(frozen=True)
class Question:
    """What `interrupt` was given. Its requirement has these fields as its `arguments`."""

    value: Any = None
    response_schema: Json | None = None
    problem: str | None = None
    """Why the last answer did not fit the schema, if the question is asked again."""


class Interrupted(BaseException):
    """A function called `interrupt`. It is no `Exception`, so is never taken for its failure."""

    def __init__(self, question: Question | None, note: bytes | None = None) -> None:
        super().__init__("It waits for an answer, and then runs again from its top.")
        self.question = question
        """`None` if it only stopped to have the limits checked."""
        self.note = note


class InterruptRejected(Exception):
    """A person would not answer an interrupt. The message is their reason."""


def as_interrupted(error: BaseException) -> Interrupted | None:
    errors = sys.modules["langgraph.errors"]
    if isinstance(error, errors.GraphInterrupt) and error.args and error.args[0]:
        pause = error.args[0][0]
        return Interrupted(Question(pause.value, pause.response_schema))
    if errors.is_invalid_resume(error):
        details = cast("ValidationError", error).errors()
        problems = (" ".join([*map(str, one["loc"]), one["msg"]]) for one in details)
        return Interrupted(Question(problem="; ".join(problems)))
    return None
