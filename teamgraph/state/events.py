"""What a stream gives. Tell events apart by `type`, or by class."""

from dataclasses import dataclass, field
from typing import Annotated, Generic, Literal

from teamgraph.state.requirements import Requirement
from teamgraph.state.results import MemberResponse, Output, RunResult
from teamgraph.state.serialization import JsonPath, JsonTime, Serializable, SerializedAs
from teamgraph.state.stored_files import JsonFile
from teamgraph.state.typed_dicts import PlanTask, RecordedDecision
from teamgraph.state.values import Json, digest

Level = Literal["content", "team", "all"]
LEVELS: tuple[Level, ...] = ("content", "team", "all")


@dataclass(kw_only=True)
class BaseEvent(Serializable):
    type: str
    path: JsonPath
    """Names from the outer team down to whoever acted."""
    thread_id: str = ""
    run_id: str = ""
    seq: int = 0
    """Rises through a thread, with gaps."""
    content: str = ""
    """Empty unless this is new text."""
    level: Level = field(default="team", repr=False)
    """The lowest level of `events=` that includes it."""


@dataclass(kw_only=True)
class NotableEvent(BaseEvent):
    """An event of a kind that `notify` hooks are given."""

    at: JsonTime | None = field(default=None, repr=False, compare=False)
    """When it was recorded."""

    _serialized_properties = ("id",)

    @property
    def id(self) -> str:
        """The same each time that the event is read or delivered, in any process."""
        return digest(f"{self.thread_id} {self.seq} {self.at}".encode())


@dataclass(kw_only=True)
class RunStarted(BaseEvent):
    type: Literal["run_started"] = "run_started"
    task: str
    files: list[str]
    replaces: str | None = None
    """For an edit or a regenerate: the id of the first run that leaves the conversation."""
    kept: int = 0
    """How many of that run's messages stay, before this task."""


@dataclass(kw_only=True)
class MessageReceived(BaseEvent):
    """A message to a busy thread is stored. If it becomes a run, `message_id` is that run's id."""

    type: Literal["message_received"] = "message_received"
    message_id: str
    how: Literal["queue", "interrupt", "steer"]
    text: str
    files: list[str]
    replaces: str | None = None
    """For an edit: the id of the first steering message that leaves the conversation."""


@dataclass(kw_only=True)
class MessageRead(BaseEvent):
    """A message that steers the run is in an agent's next request."""

    type: Literal["message_read"] = "message_read"
    message_id: str


@dataclass(kw_only=True)
class MessageAnswered(BaseEvent):
    """What the user is told while the run waits for a decision. `error` says why it is nothing."""

    type: Literal["message_answered"] = "message_answered"
    text: str
    error: str | None
    turn: str


@dataclass(kw_only=True)
class RunContinued(BaseEvent):
    type: Literal["run_continued"] = "run_continued"
    decisions: list[RecordedDecision]
    """Those that came since the run last stopped."""


@dataclass(kw_only=True)
class Content(BaseEvent):
    """A piece of text, as it is written. Pieces are live only, and are not stored."""

    type: Literal["content"] = "content"
    step: str = ""


@dataclass(kw_only=True)
class Text(BaseEvent):
    """A reply's whole text, or streamed text that was retried or was not the answer."""

    type: Literal["content_completed", "discarded"]
    text: str
    step: str = ""


@dataclass(kw_only=True)
class Handoff(BaseEvent):
    """Work was passed on. `turn` is also on the events of the member that takes it."""

    type: Literal["handoff"] = "handoff"
    sender: str
    to: str
    task: str
    turn: str


@dataclass(kw_only=True)
class MemberStarted(BaseEvent):
    type: Literal["member_started"] = "member_started"
    member: str
    task: str
    turn: str


@dataclass(kw_only=True)
class MemberCompleted(BaseEvent):
    type: Literal["member_completed"] = "member_completed"
    member: str
    response: MemberResponse
    turn: str


@dataclass(kw_only=True)
class ToolStarted(BaseEvent):
    type: Literal["tool_started"] = "tool_started"
    tool: str
    arguments: Json
    step: str


@dataclass(kw_only=True)
class ToolProgress(BaseEvent):
    """From `ctx.progress`. `tool` names the tool, hook or function member. It is live only."""

    type: Literal["tool_progress"] = "tool_progress"
    tool: str
    text: str
    step: str


@dataclass(kw_only=True)
class MapProgress(BaseEvent):
    """An item of a `Map` has ended. `path` and `turn` are its team's."""

    type: Literal["map_progress"] = "map_progress"
    item: str
    done: int
    total: int
    turn: str


@dataclass(kw_only=True)
class ToolCompleted(BaseEvent):
    """A call has its result. One that was refused or rejected had no `tool_started`."""

    type: Literal["tool_completed"] = "tool_completed"
    tool: str
    arguments: Json
    output: str
    failed: bool
    step: str
    files: list[JsonFile] = field(default_factory=list)


@dataclass(kw_only=True)
class PlanUpdated(BaseEvent):
    type: Literal["plan_updated"] = "plan_updated"
    tasks: list[PlanTask]


@dataclass(kw_only=True)
class Required(NotableEvent):
    type: Literal["requirement"] = "requirement"
    requirement: Requirement


@dataclass(kw_only=True)
class Expired(NotableEvent):
    """Nobody decided a requirement in time."""

    type: Literal["requirement_expired"] = "requirement_expired"
    requirement: Requirement


@dataclass(kw_only=True)
class Reasoning(BaseEvent):
    """A plan, or a model's own reasoning. `text` is one step of it, or at the end, all of it."""

    type: Literal["reasoning_started", "reasoning_step", "reasoning_completed"]
    text: str = ""
    step: str = ""


@dataclass(kw_only=True)
class Activity(BaseEvent):
    """A hook, or the look-up of remembered facts."""

    type: Literal["memory_started", "memory_completed", "hook_started", "hook_completed"]
    name: str


@dataclass(kw_only=True)
class RunEnded(NotableEvent, Generic[Output]):
    """The last event of a stream."""

    type: Literal["run_paused", "run_completed", "run_stopped", "run_cancelled"]
    result: Annotated[RunResult[Output], SerializedAs(RunResult)]


@dataclass(kw_only=True)
class RunFailure(NotableEvent):
    """The last event of a stream, after which `RunFailed` is raised."""

    type: Literal["run_failed"] = "run_failed"
    error: str
    result: None = None


_OtherEvent = (
    RunStarted
    | MessageReceived
    | MessageRead
    | MessageAnswered
    | RunContinued
    | Content
    | Text
    | Handoff
    | MemberStarted
    | MemberCompleted
    | ToolStarted
    | ToolProgress
    | ToolCompleted
    | MapProgress
    | PlanUpdated
    | Required
    | Expired
    | Reasoning
    | Activity
    | RunFailure
)
Event = _OtherEvent | RunEnded
"""Any event. Checking its `type` tells a type checker which fields it has."""
EventOf = _OtherEvent | RunEnded[Output]
"""An `Event` of a run whose answer has a known type. Unlike `Event`, `isinstance` refuses it."""
