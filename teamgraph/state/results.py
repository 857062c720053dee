"""What a run gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from teamgraph.errors import TeamGraphError
from teamgraph.state.records import MemberStatus
from teamgraph.state.requirements import Requirement
from teamgraph.state.tree import Message
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, storable

RunStatus = Literal["completed", "paused", "stopped", "cancelled"]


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
