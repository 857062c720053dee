"""What a run gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, Literal, cast

from typing_extensions import TypeVar

from teamgraph.errors import TeamGraphError
from teamgraph.state import notebook, typed_dicts
from teamgraph.state.records import MemberStatus
from teamgraph.state.requirements import Requirement
from teamgraph.state.serialization import JsonOutput, Serializable, SerializedAs
from teamgraph.state.stored_files import JsonFile
from teamgraph.state.tree import Message
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json

RunStatus = Literal["completed", "paused", "stopped", "cancelled"]
ThreadStatus = Literal[RunStatus, "failed", "running", "queued", "interrupted"]

Output = TypeVar("Output", covariant=True, default=Any)
"""The type of an answer. With no schema it is `Any`, since a member or a `Map` may give one."""
Wanted = TypeVar("Wanted")
"""The type that one call asks for, in place of its agent's."""


@dataclass(frozen=True, slots=True)
class MemberResponse(Serializable):
    """How one member's turn ended. A nested team's has its own `member_responses`."""

    member: str
    content: str
    status: MemberStatus
    error: str | None
    usage: Usage
    output: JsonOutput = None
    member_responses: list[MemberResponse] = field(default_factory=list)
    item: JsonOutput = None
    """In a `Map`, the item that it had."""


@dataclass(frozen=True, slots=True)
class RunResult(Serializable, Generic[Output]):
    """Where a run stands. `usage` and `duration` cover all of it, across its pauses."""

    status: RunStatus
    content: str
    stop_reason: str | None
    requirements: list[Requirement]
    member_responses: list[MemberResponse] = field(repr=False)
    messages: list[Annotated[Message, SerializedAs(typed_dicts.Message)]] = field(repr=False)
    usage: Usage = field(repr=False)
    duration: float = field(repr=False)
    state: Json = field(repr=False)
    thread_id: str
    run_id: str
    _output: JsonOutput = field(
        default=None, repr=False, metadata={"serialization_alias": "output"}
    )
    metadata: Json = field(default_factory=dict, repr=False)
    files: list[JsonFile] = field(default_factory=list, repr=False)
    """What the run's tools made."""

    @property
    def output(self) -> Output:
        """The typed answer: from an `output_schema`, a function member or a `Map`. Else `None`."""
        if self.status != "completed":
            raise TeamGraphError(
                f"The run is {self.status}, so it has no output yet.",
                thread_id=self.thread_id,
                usage=self.usage,
            )
        return cast(Output, self._output)

    def _repr_html_(self) -> str:
        return notebook.result_html(self)
