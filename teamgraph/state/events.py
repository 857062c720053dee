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
    """The fields that every event has."""

    type: str
    """Which event it is."""
    path: JsonPath
    """Names from the outer team down to whoever acted."""
    thread_id: str = ""
    """The thread that it is of."""
    run_id: str = ""
    """The run that it is of."""
    seq: int = 0
    """Rises through a thread, with gaps. `thread.events(after=seq)` goes on from here."""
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
    """A run has begun."""

    type: Literal["run_started"] = "run_started"
    task: str
    """The user's message."""
    files: list[str]
    """The names of its attachments."""
    replaces: str | None = None
    """For an edit or a regenerate: the id of the first run that leaves the conversation."""
    kept: int = 0
    """How many of that run's messages stay, before this task."""


@dataclass(kw_only=True)
class MessageReceived(BaseEvent):
    """A message to a busy thread is stored. If it becomes a run, `message_id` is that run's id."""

    type: Literal["message_received"] = "message_received"
    message_id: str
    """The same as in the `message_read` event, if it steers."""
    how: Literal["queue", "interrupt", "steer"]
    """The `if_busy` under which it waits."""
    text: str
    """The user's message."""
    files: list[str]
    """The names of its attachments."""
    replaces: str | None = None
    """For an edit: the id of the first steering message that leaves the conversation."""


@dataclass(kw_only=True)
class MessageRead(BaseEvent):
    """A message that steers the run is in an agent's next request."""

    type: Literal["message_read"] = "message_read"
    message_id: str
    """As in its `message_received` event."""


@dataclass(kw_only=True)
class MessageAnswered(BaseEvent):
    """The user was answered while the run waits for a decision."""

    type: Literal["message_answered"] = "message_answered"
    text: str
    """What was said."""
    error: str | None
    """Why nothing was said, if so."""
    turn: str
    """Tells this turn from the thread's others."""


@dataclass(kw_only=True)
class RunContinued(BaseEvent):
    """A run goes on, after a pause, a stop, a cancel, a failure or a crash."""

    type: Literal["run_continued"] = "run_continued"
    decisions: list[RecordedDecision]
    """Those that came since the run last stopped."""


@dataclass(kw_only=True)
class Content(BaseEvent):
    """A piece of text, in `content`, as it is written. Pieces are live only, and not stored."""

    type: Literal["content"] = "content"
    step: str = ""
    """The same for all the pieces of one reply."""


@dataclass(kw_only=True)
class Text(BaseEvent):
    """A reply's whole text, or streamed text that was retried or was not the answer."""

    type: Literal["content_completed", "discarded"]
    text: str
    """The whole reply or, if it is `discarded`, the streamed text to take back."""
    step: str = ""
    """The same as in that reply's pieces."""


@dataclass(kw_only=True)
class Handoff(BaseEvent):
    """Work was passed on."""

    type: Literal["handoff"] = "handoff"
    sender: str
    """Who passed it."""
    to: str
    """Who takes it."""
    task: str
    """What they are asked to do."""
    turn: str
    """It is also on the events of the member that takes the work."""


@dataclass(kw_only=True)
class MemberStarted(BaseEvent):
    """A member has begun a turn."""

    type: Literal["member_started"] = "member_started"
    member: str
    """Its name."""
    task: str
    """What it is asked to do."""
    turn: str
    """The same as in its `member_completed` event."""


@dataclass(kw_only=True)
class MemberCompleted(BaseEvent):
    """A member's turn has ended, well or not."""

    type: Literal["member_completed"] = "member_completed"
    member: str
    """Its name."""
    response: MemberResponse
    """How the turn ended."""
    turn: str
    """The same as in its `member_started` event."""


@dataclass(kw_only=True)
class ToolStarted(BaseEvent):
    """A tool has begun to run."""

    type: Literal["tool_started"] = "tool_started"
    tool: str
    """Its name."""
    arguments: Json
    """What it was given, with secrets masked."""
    step: str
    """The same in all the events of this call."""


@dataclass(kw_only=True)
class ToolProgress(BaseEvent):
    """Some code has called `ctx.progress`. It is live only, and is not stored."""

    type: Literal["tool_progress"] = "tool_progress"
    tool: str
    """The name of the tool, hook or function member."""
    text: str
    """What it said."""
    step: str
    """The same in all the events of this call."""


@dataclass(kw_only=True)
class MapProgress(BaseEvent):
    """An item of a `Map` has ended. `path` and `turn` are its team's."""

    type: Literal["map_progress"] = "map_progress"
    item: str
    """The start of the item, as text."""
    done: int
    """How many items have ended."""
    total: int
    """How many there are."""
    turn: str
    """The turn of the team that is the map."""


@dataclass(kw_only=True)
class ToolCompleted(BaseEvent):
    """A call has its result. One that was refused or rejected had no `tool_started`."""

    type: Literal["tool_completed"] = "tool_completed"
    tool: str
    """The tool's name."""
    arguments: Json
    """What it was given, with secrets masked."""
    output: str
    """Its result as text, of up to 1 MB."""
    failed: bool
    """Whether the result is an error."""
    step: str
    """The same in all the events of this call."""
    files: list[JsonFile] = field(default_factory=list)
    """The files that it returned."""


@dataclass(kw_only=True)
class PlanUpdated(BaseEvent):
    """The task board of a team in `tasks` mode has changed."""

    type: Literal["plan_updated"] = "plan_updated"
    tasks: list[PlanTask]
    """The whole board. Each has `id`, `status`, `member`, `task` and `depends_on`."""


@dataclass(kw_only=True)
class Required(NotableEvent):
    """Something needs a person's decision. Other members may still be at work."""

    type: Literal["requirement"] = "requirement"
    requirement: Requirement
    """What is asked."""


@dataclass(kw_only=True)
class Expired(NotableEvent):
    """Nobody decided a requirement in time."""

    type: Literal["requirement_expired"] = "requirement_expired"
    requirement: Requirement
    """What was asked."""


@dataclass(kw_only=True)
class Reasoning(BaseEvent):
    """A plan, or a model's own reasoning."""

    type: Literal["reasoning_started", "reasoning_step", "reasoning_completed"]
    text: str = ""
    """One step of it or, at the end, all of it."""
    step: str = ""
    """The same in all the events of one plan or reply."""


@dataclass(kw_only=True)
class Activity(BaseEvent):
    """A hook, or the look-up of remembered facts, has begun or ended."""

    type: Literal["memory_started", "memory_completed", "hook_started", "hook_completed"]
    name: str
    """What runs, such as the hook's function."""


@dataclass(kw_only=True)
class RunEnded(NotableEvent, Generic[Output]):
    """The last event of a stream."""

    type: Literal["run_paused", "run_completed", "run_stopped", "run_cancelled"]
    result: Annotated[RunResult[Output], SerializedAs(RunResult)]
    """Where the run stands."""


@dataclass(kw_only=True)
class RunFailure(NotableEvent):
    """The last event of a stream, after which `RunFailed` is raised."""

    type: Literal["run_failed"] = "run_failed"
    error: str
    """What went wrong."""
    result: None = None
    """A failed run has none."""


Notice = Required | Expired | RunEnded | RunFailure
"""An event that `notify` hooks are given."""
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
