"""The state of a team's graph. What is stored in it is only JSON, and messages."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NotRequired

from langchain_core.messages import AnyMessage
from langgraph.channels import EphemeralValue, LastValue, Topic
from langgraph.channels.delta import DeltaChannel
from typing_extensions import TypedDict

from teamgraph.langgraph_internals import merge_messages
from teamgraph.spec.output import parse_output
from teamgraph.state.outputs import StoredOutput, read_output
from teamgraph.state.user_state import Change
from teamgraph.state.values import Json, from_json, storable

_NEVER = 10**9
"""A snapshot of a whole channel every so many steps would make the disk grow with their square."""

Status = Literal["working", "resuming", "waiting", "done"]


class NodeMove(TypedDict):
    """A turn that can go on, and the node that takes it."""

    turn: str
    to: str
    source: str | None
    """The node that has just worked on the same delegation, if one has."""
    sender: str | None
    """The node of the member that passed the work, if a member did."""


class Next(TypedDict):
    """What a team does in its next superstep. Routers read nothing else."""

    status: Status
    moves: list[NodeMove]
    after: list[str]
    """The nodes that have just run."""
    superstep: int
    resumed: bool
    """Whether some of the moves were due before a pause or a crash."""
    before_update: NotRequired[list[str]]
    """Set by `update_state`: what `after` was."""
    updates_latest: NotRequired[bool]
    """Set by `update_state`: whether it changed the thread's latest checkpoint."""


RecordItem = tuple[float | None, float, str, str, str, dict[str, str]]
"""The time of the record before; a record's time, key, kind and body; and its blobs, in base64."""


class Fields(dict[str, Any]):
    """A plain dict whose keys are also attributes, as those of a run's result are."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _appended(items: list[Any], writes: Sequence[Sequence[Any]]) -> list[Any]:
    return [*items, *(item for write in writes for item in write)]


def _read(write: Any) -> Any:
    """A write is JSON text if it has an integer that is too long for a checkpoint."""
    return from_json(write) if isinstance(write, str) else write


def _changed_state(state: Json, writes: Sequence[Any]) -> Json:
    """A user writes keys to merge. A node writes only the changes that its steps made."""
    changed: Json = storable(state)
    for write in map(_read, writes):
        if isinstance(write, dict):
            changed |= write
        else:
            for change in write or ():
                Change(*change).apply(changed)
    return changed


def _changed_responses(responses: list[Any], writes: Sequence[Any]) -> list[Any]:
    """A write replaces the responses from its `start` on."""
    for write in map(_read, writes):
        responses = [*responses[: write["start"]], *map(_response, write["responses"])]
    return responses


def _response(plain: Json) -> Fields:
    inner = [_response(one) for one in plain["member_responses"]]
    return Fields(plain, usage=Fields(plain["usage"]), member_responses=inner)


class _UsageChannel(LastValue[Any]):
    def get(self) -> Any:
        return Fields(super().get())


class _OutputChannel(LastValue[Any]):
    """Stores an answer as its schema and its text, and gives the validated object."""

    def get(self) -> Any:
        return read_output(super().get(), parse_output)


Messages = Annotated[list[AnyMessage], DeltaChannel(merge_messages, snapshot_frequency=_NEVER)]
UserState = Annotated[dict[str, Any], DeltaChannel(_changed_state, snapshot_frequency=_NEVER)]
Records = Annotated[list[Any], DeltaChannel(_appended, snapshot_frequency=_NEVER)]
Steps = Annotated[list[dict[str, Any]], Topic(dict)]


class Input(TypedDict):
    messages: Messages
    state: NotRequired[UserState]


class Output(Input):
    output: Annotated[Any, _OutputChannel]
    member_responses: Annotated[
        list[dict[str, Any]], DeltaChannel(_changed_responses, snapshot_frequency=_NEVER)
    ]
    usage: Annotated[dict[str, Any], _UsageChannel]


class NodeInput(TypedDict):
    """What a node and its router are given. A `Send` gives `superstep` in place of `next`."""

    turn: str
    next: Annotated[Any, EphemeralValue(Any, guard=False)]


class MemberState(NodeInput):
    """Of a member's subgraph."""

    records: Records
    steps: Steps
    """What the last nodes did, for people to read."""


class TeamState(MemberState, Output):
    thread: str
    """The id of the team's thread that has the same records."""
    user_id: str | None
    answered: Records
    """The ids of the runs whose answers were added to `messages`."""


class Update(TypedDict, total=False):
    """What a node returns."""

    next: Next | str | None
    """In an agent's subgraph, only the name of the next node."""
    turn: str
    thread: str
    user_id: str | None
    records: list[RecordItem]
    steps: list[Json]
    messages: list[AnyMessage]
    answered: list[str]
    state: list[list[Any]]
    output: StoredOutput | None
    member_responses: Json
    usage: Json


OUTPUT_KEYS = ("messages", "state", "output", "member_responses", "usage")
