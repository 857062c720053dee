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
    """How one member's turn ended."""

    member: str
    """The member's name."""
    content: str
    """What it answered, as text."""
    status: MemberStatus
    """`finished`, or why not. `skipped` is a task whose dependency did not finish."""
    error: str | None
    """What went wrong, if anything did."""
    usage: Usage
    """What the turn spent."""
    output: JsonOutput = None
    """Its answer as an object: from its `output_schema`, a function or a `Map`. Else `None`."""
    member_responses: list[MemberResponse] = field(default_factory=list)
    """For a nested team, those of its own members."""
    item: JsonOutput = None
    """In a `Map`, the item that it had."""


@dataclass(frozen=True, slots=True)
class RunResult(Serializable, Generic[Output]):
    """Where a run stands. A run keeps its id, usage and output schema across its pauses."""

    status: RunStatus
    """`completed` has an answer, `paused` waits for decisions, and the other two ended early.

    A run that fails has no result: it raises `RunFailed`.
    """
    content: str
    """The answer as text. If the run was stopped, the latest result, if there is one."""
    stop_reason: str | None
    """Why the run paused or ended early, or that its answer was cut at `max_tokens`."""
    requirements: list[Requirement]
    """What a paused run waits for."""
    member_responses: list[MemberResponse] = field(repr=False)
    """How each member's turn ended, in the order asked."""
    messages: list[Annotated[Message, SerializedAs(typed_dicts.Message)]] = field(repr=False)
    """This run's conversation, as the user saw it."""
    usage: Usage = field(repr=False)
    """What the run has spent so far."""
    duration: float = field(repr=False)
    """The seconds for which it has worked so far."""
    state: Json = field(repr=False)
    """A copy of the JSON that the thread's tools and hooks share."""
    thread_id: str
    """Give it to `run`, `resume` or `thread` to go on with this conversation."""
    run_id: str
    """The one that was given to `run`, or else a new one."""
    _output: JsonOutput = field(
        default=None, repr=False, metadata={"serialization_alias": "output"}
    )
    metadata: Json = field(default_factory=dict, repr=False)
    """The labels that the run was given."""
    files: list[JsonFile] = field(default_factory=list, repr=False)
    """The files that the run's tools made."""

    @property
    def output(self) -> Output:
        """The answer as an object, of the type of `output_schema`.

        With no schema, it is what a function member, a member's own schema or a `Map` gave, or else
        `None`.

        Raises:
            TeamGraphError: The run is not `completed`, so has no answer.
        """
        if self.status != "completed":
            raise TeamGraphError(
                f"The run is {self.status}, so it has no output yet.",
                thread_id=self.thread_id,
                usage=self.usage,
            )
        return cast(Output, self._output)

    def _repr_html_(self) -> str:
        return notebook.result_html(self)
