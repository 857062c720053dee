"""What a run gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from teamgraph.errors import TeamGraphError
from teamgraph.state.records import MemberStatus
from teamgraph.state.requirements import Requirement
from teamgraph.state.usage import Usage
from teamgraph.state.values import USER, Json, storable
from teamgraph.state.work import Message, Run, Turn

RunStatus = Literal["completed", "paused", "stopped", "cancelled"]
Parse = Callable[[Json, str], Any]
"""From a stored output schema and a text to the validated object."""


@dataclass(frozen=True, slots=True)
class MemberResponse:
    """How one member's turn ended. A nested team's has its own `member_responses`."""

    member: str
    content: str
    status: MemberStatus
    error: str | None
    usage: Usage
    output: Any = None
    member_responses: list[MemberResponse] = field(default_factory=list)

    def to_dict(self) -> Json:
        return {
            "member": self.member,
            "content": self.content,
            "status": self.status,
            "error": self.error,
            "output": storable(self.output),
            "usage": self.usage.to_dict(),
            "member_responses": [response.to_dict() for response in self.member_responses],
        }


@dataclass(frozen=True, slots=True)
class RunResult:
    """Where a run stands. `usage` and `duration` cover all of it, across its pauses."""

    status: RunStatus
    content: str
    stop_reason: str | None
    requirements: list[Requirement]
    member_responses: list[MemberResponse] = field(repr=False)
    messages: list[Message] = field(repr=False)
    usage: Usage = field(repr=False)
    duration: float = field(repr=False)
    state: Json = field(repr=False)
    thread_id: str
    run_id: str
    _output: Any = field(default=None, repr=False)

    @property
    def output(self) -> Any:
        """The validated `output_schema` object, or `None` if there was no schema."""
        if self.status != "completed":
            raise TeamGraphError(
                f"The run is {self.status}, so it has no output yet.",
                thread_id=self.thread_id,
                usage=self.usage,
            )
        return self._output

    def to_dict(self) -> Json:
        return {
            "status": self.status,
            "content": self.content,
            "output": storable(self._output),
            "stop_reason": self.stop_reason,
            "requirements": [requirement.to_dict() for requirement in self.requirements],
            "member_responses": [response.to_dict() for response in self.member_responses],
            "messages": self.messages,
            "usage": self.usage.to_dict(),
            "duration": self.duration,
            "state": self.state,
            "thread_id": self.thread_id,
            "run_id": self.run_id,
        }


def result_of(run: Run, thread_id: str, parse: Parse) -> RunResult:
    """The result of a run that has ended, other than by failing."""
    assert run.ending
    answer = run.root.outcome if run.status == "completed" else None
    return RunResult(
        status=run.ending["status"],
        content=answer.content if answer else run.ending.get("content", ""),
        stop_reason=run.ending.get("reason"),
        requirements=run.requirements,
        member_responses=_responses_inside(run.root, parse),
        messages=messages_of(run),
        usage=run.usage.copy(),
        duration=run.duration,
        state=run.state.current(),
        thread_id=thread_id,
        run_id=run.id,
        _output=_output_of(run.root, parse) if answer else None,
    )


def response_of(turn: Turn, parse: Parse) -> MemberResponse:
    outcome = turn.outcome
    assert outcome
    answer = turn.run.root.outcome
    if turn.ending.get("hidden") and not (answer and answer.content == outcome.content):
        # Post-hooks have not passed these words, or have changed them.
        return MemberResponse(turn.member, "", outcome.status, outcome.error, turn.usage.copy())
    return MemberResponse(
        member=turn.member,
        content=outcome.content,
        status=outcome.status,
        error=outcome.error,
        usage=turn.usage.copy(),
        output=_output_of(turn, parse),
        member_responses=_responses_inside(turn, parse),
    )


def _responses_inside(team: Turn, parse: Parse) -> list[MemberResponse]:
    turns = (turn for slot in team.slots for turn in slot.turns)
    return [response_of(t, parse) for t in turns if t.outcome and not t.terms.get("lead")]


def _output_of(turn: Turn, parse: Parse) -> Any:
    schema = turn.ending.get("schema")
    return parse(schema, turn.outcome.content) if schema and turn.outcome else None


def messages_of(run: Run) -> list[Message]:
    """The conversation as the user saw it: what they said, what was said aloud, and the answer."""
    root = run.root
    messages = [Message(role="user", content=root.task)]
    for turn in root.downward():
        if turn is root or turn.slot is None:
            continue
        if turn.terms.get("sender") == USER and turn is not turn.slot.turns[0]:
            messages.append(Message(role="user", content=turn.task))
        at_table = turn.team is root and turn.slot.terms.get("sees_all")
        aloud = (at_table or turn.ending.get("then") == USER) and not turn.ending.get("hidden")
        said = turn.outcome.content if turn.outcome and turn.key != root.ending.get("of") else ""
        if aloud and said and not turn.terms.get("review"):
            messages.append(Message(role="assistant", content=said, name=turn.member))
    if root.outcome:
        speaker = root.ending.get("speaker", root.member)
        messages.append(Message(role="assistant", content=root.outcome.content, name=speaker))
    return messages
