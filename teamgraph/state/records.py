"""The records of a thread's journal. This is the stored format.

Each record has a key, which says what it is about, and one of these bodies. `codec.py` reads and
writes them, and `reducer.py` says what each does to the thread's tree.
"""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NotRequired, Self

from typing_extensions import TypedDict

from teamgraph.state.keys import HookKind, Key
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.user_state import Change
from teamgraph.state.values import Json, Path

MemberStatus = Literal["finished", "partial", "blocked", "needs_user", "failed", "skipped"]
StepKind = Literal["model", "summary", "reasoning", "tool", "function", "hook", "memory"]
RequirementKind = Literal["approval", "input", "external", "limit", "uncertain"]
SummaryPart = Literal["history", "slice", "own"]
"""A summary stands for the team's earlier turns, the thread's, or the agent's own replies."""
Audience = Literal["user", "nobody"]
"""`user` if text is streamed as the answer; `nobody` if post-hooks must see it first."""


class FileRef(TypedDict):
    """A file in a message. Its bytes are stored under `hash`, unless it has a `url`."""

    type: Literal["file"]
    name: str
    media_type: str
    hash: NotRequired[str]
    url: NotRequired[str | None]
    size: NotRequired[int]
    """In bytes. Format 1 has neither this nor `is_text`."""
    is_text: NotRequired[bool]
    """Whether its bytes can go into a message as text."""


class SchemaRef(TypedDict):
    """An output schema, with the module of its class if it has one."""

    name: str
    schema: Json
    module: NotRequired[str]


class RunLimits(TypedDict):
    """The fields of the `Limits` that were given to one run."""

    steps: int | None
    handoffs: int | None
    tokens: int | None
    parallel: int | None
    cost: int | float | None
    per: Literal["run", "thread"]
    on_limit: Literal["pause", "stop"]


# Runs. The key is the run's.


@dataclass(slots=True, kw_only=True)
class RunOpened:
    """A task came."""

    kind: ClassVar = "run"
    id: str
    team: str
    task: str
    setup: str
    """The hash of the team's description."""
    before: list[tuple[str, str]] = field(default_factory=list)
    """Earlier questions and answers that came with the task."""
    files: list[FileRef] = field(default_factory=list)
    schema: SchemaRef | None = None
    state: Json = field(default_factory=dict)
    removed_state: list[str] = field(default_factory=list)
    limits: RunLimits | None = None
    message_ids: list[str] = field(default_factory=list)
    """Of the LangGraph messages that the task was made from."""
    replaces: Key | None = None
    """For an edit or a regenerate: that run, and all after it, leave the conversation."""
    kept: list[tuple[str, str, str | None]] = field(default_factory=list)
    """The role, text and speaker of that run's messages before the edited one."""
    metadata: Json = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class MessageReceived:
    """A message came while the run was unfinished. Any process may add one, with no lease."""

    kind: ClassVar = "message"
    how: Literal["queue", "interrupt", "steer"]
    opened: RunOpened
    """The run that it starts in its turn, unless it steers this one."""
    has_caller: bool = False
    """Its sender waits to run it, with their own `deps`."""
    has_deps: bool = False
    replaces: str | None = None
    """For an edit: that steering message, and all after it, leave the conversation."""


@dataclass(slots=True, kw_only=True)
class MessageRead:
    """An agent's next request has this message. The key is its turn's."""

    kind: ClassVar = "read"
    id: str
    text: str | None = None
    """What pre-hooks made of it, if they changed it."""


@dataclass(slots=True, kw_only=True)
class AnswerWithdrawn:
    """A message came too late for the answer, so whoever gave that gets another turn."""

    kind: ClassVar = "withdrawn"


@dataclass(slots=True, kw_only=True)
class RunResumed:
    """A process took the run up again, perhaps with new `state` or limits."""

    kind: ClassVar = "continued"
    state: Json = field(default_factory=dict)
    removed_state: list[str] = field(default_factory=list)
    limits: RunLimits | None = None
    metadata: Json = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class RunEnded:
    """The run came to an end, or to a pause. `queued` is never stored."""

    kind: ClassVar = "ended"
    status: Literal["completed", "paused", "stopped", "cancelled", "failed", "queued"]
    reason: str | None = None
    content: str | None = None
    blocked: HookKind | Literal["tool"] | None = None
    """Which kind of hook stopped it."""


@dataclass(slots=True, kw_only=True)
class MessagesEdited:
    """A run's messages were changed in a LangGraph state. Models see these in their place."""

    kind: ClassVar = "edited"
    before: list[tuple[str, str]] = field(default_factory=list)
    task: str | None = None
    answer: str | None = None
    files: list[FileRef] = field(default_factory=list)
    """Those of the run's files that its messages still have."""
    whole: bool = False
    """The run was over, so these stand for all that it did. Otherwise only its task changes."""
    source: str
    """The hash of the edited messages, before any hook saw them."""


@dataclass(slots=True, kw_only=True)
class GuestInvited:
    kind: ClassVar = "guest"
    name: str
    portable: bool
    """Whether another process can build the guest from this record."""
    role: str = ""
    instructions: Any = None
    model: Any = None
    memory: bool = False
    tools: list[str] = field(default_factory=list)
    rules: Json | None = None


# Turns. The key is the turn's.


@dataclass(slots=True, kw_only=True)
class TurnOpened:
    """Who was given what. What a delegation's first turn has holds for all of its turns."""

    kind: ClassVar = "turn"
    member: str
    lead: bool = False
    is_team: bool = False
    task: str = ""
    """Empty if it is the team's own task, or the message of the handoff before."""
    sender: str | None = None
    """`None` if nobody passed it: the mode began with it, or collected results for the lead."""
    chosen: bool = False
    """A model chose this move, so it counts as a handoff."""
    call: Key | None = None
    """The lead's call whose result it is."""
    label: str | None = None
    """Its id on the task board."""
    needs: list[Key] = field(default_factory=list)
    """The delegations whose results it is shown."""
    sees_all: bool = False
    lead_reads: bool = False
    may_answer: bool = False
    review: bool = False
    """It is the lead's check of a result."""
    redo: bool = False
    """Its member's result was the team's, and was sent back or withdrawn."""
    aside: bool = False
    """It answers the user while the run waits for a decision, and is no part of the team's work."""
    is_item: bool = False
    """`task` is one item of a fan-out, which is worked on apart from all else."""
    item_schema: SchemaRef | None = None
    """If the item is not text: `task` is its JSON."""


@dataclass(slots=True, kw_only=True)
class TurnEnded:
    kind: ClassVar = "outcome"
    status: MemberStatus
    content: str | None = None
    """`None` if it is the agent's last reply, or the result of the turn named by `of`."""
    error: str | None = None
    of: Key | None = None
    """For a team: the turn whose result is its own."""
    parts: list[Key] | None = None
    """For a team whose result is a list: the turns whose results it holds."""
    speaker: str | None = None
    """For a team: the member of that turn."""
    to: str | None = None
    """Who the work was handed to."""
    then: Literal["handoff", "user", "stop"] | None = None
    """What the delegation waits for. With `None`, it is closed."""
    schema: SchemaRef | None = None
    """The output schema that the content has been found to fit."""
    hidden: bool = False
    """It may be the answer, which a team's post-hooks must see before the user does."""
    rewritten: bool = False
    """A post-hook changed its text, so an output that is apart from that text is withheld."""
    hooked: bool = False
    """Post-hooks passed its handoff's message, and not the words beside it."""


@dataclass(slots=True, kw_only=True)
class ReplyRefused:
    """The turn's last reply was not taken as its result, and the model is told why."""

    kind: ClassVar = "objection"
    text: str


@dataclass(slots=True, kw_only=True)
class ResultSentBack:
    """A post-hook raised `Retry`. An agent is told this, in answer to its last reply."""

    kind: ClassVar = "sent_back"
    text: str


@dataclass(slots=True, kw_only=True)
class BoardTask:
    member: str
    task: str
    depends_on: list[str]
    slot: Key | None = None
    """Its delegation. A task that is new or changed has none."""


@dataclass(slots=True, kw_only=True)
class BoardChanged:
    """A lead's whole task board, and how many times it has run."""

    kind: ClassVar = "plan"
    tasks: dict[str, BoardTask]
    rounds: int


@dataclass(slots=True, kw_only=True)
class StopTaken:
    """A stop that `run(None)` goes past, or the end of a nested team's turn."""

    kind: ClassVar = "stop"
    reason: str


# Steps. The key is the step's, and its parent is the turn's.


@dataclass(slots=True, kw_only=True)
class _StepStarted:
    kind: ClassVar = "started"
    name: str
    """Of the model, tool or hook."""
    member: str = ""
    """The path of whoever made it, for the SQL views."""
    writes_seen: int = 0
    """How many writes to `state` it could see, so that a replay can show it the same."""
    edited: bool = False
    """In a fork: a person gave its output, and it was not made."""


@dataclass(slots=True, kw_only=True)
class ModelStarted(_StepStarted):
    """A request for a reply, or for a plan."""

    step_kind: Literal["model", "reasoning"]
    prompt: str
    """The hash of the system prompt and tools."""
    ref: PromptRef
    audience: Audience | None = None
    after: int = 0
    """For a plan: how many replies the turn had."""


@dataclass(slots=True, kw_only=True)
class SummaryStarted(_StepStarted):
    step_kind: Literal["summary"]
    prompt: str
    ref: PromptRef
    by: Path
    """A summary for the whole team is made by the first member to need it."""
    cut: SummaryPart
    scope: str
    """Who shares it."""
    after: Key | None = None
    """The summary that it adds to."""
    covers: int
    """How many turns or replies it stands for."""
    last: Key
    """The last of those."""


@dataclass(slots=True, kw_only=True)
class ToolStarted(_StepStarted):
    step_kind: Literal["tool"]
    arguments: Json
    validated: Json | None = None
    """The arguments as the function gets them, if that is not as they were given."""
    carried: bool = False
    """In a fork: it takes the result that the original thread got."""
    repeatable: bool = False
    """Nobody need be asked if it is cut off. Format 1 does not say."""
    imported: bool = False
    """It was unfinished when its thread was imported, so no approval covers it here."""


@dataclass(slots=True, kw_only=True)
class FunctionStarted(_StepStarted):
    """A member that is a function, a runnable or a remote agent. A `ToolFinished` ends it."""

    step_kind: Literal["function"]
    given: str
    """The hash of its assignment, which the tree gives again."""
    edits: int = 0
    """How many edits had been made to the thread's messages."""
    turns: int = 0
    """The `History.turns` that applied."""
    repeatable: bool = False
    """Nobody need be asked if it is cut off."""
    carried: bool = False
    """In a fork: it takes the result that the original thread got."""


@dataclass(slots=True, kw_only=True)
class HookStarted(_StepStarted):
    step_kind: Literal["hook"]
    when: HookKind
    text: str
    message: int = 0
    """For `earlier`: which of the messages before the task it is."""
    of: str = ""
    """For `context`: the hash of the text before any hook changed it."""
    last: bool = False
    """For `context`: no other hook follows for this text."""
    earlier: bool = False
    """The text is no part of the run's own work, so is only withheld if it is blocked."""


@dataclass(slots=True, kw_only=True)
class RecallStarted(_StepStarted):
    """A look-up of remembered facts."""

    step_kind: Literal["memory"]


StepStarted = (
    ModelStarted | SummaryStarted | ToolStarted | FunctionStarted | HookStarted | RecallStarted
)
CallStarted = ToolStarted | FunctionStarted
"""A step that may change the world, so is never repeated unasked."""


@dataclass(slots=True, kw_only=True)
class StepUsage:
    requests: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    cost: int | float | None = None
    estimated: bool = False
    local: bool = False


@dataclass(slots=True, kw_only=True)
class RequestedCall:
    id: str
    name: str
    arguments: Json | None
    """`None` if they were not a JSON object."""


@dataclass(slots=True, kw_only=True)
class _StepFinished:
    kind: ClassVar = "finished"
    changes: list[Change] = field(default_factory=list)
    """What it did to `state`."""
    version: int = 0
    """Changes apply in this order. Format 1 has only 0, so applies them in the order asked."""


@dataclass(slots=True, kw_only=True)
class TextFinished(_StepFinished):
    """The output of any step but a tool call. A hook's `text` is `None` if it changed nothing."""

    text: str | None = None
    calls: list[RequestedCall] = field(default_factory=list)
    reasoning: str = ""
    model: str = ""
    """The model that answered, if that was one of several."""
    echo: Any = None
    """What the provider wants back with this reply."""
    truncated: bool = False
    usage: StepUsage | None = None
    some_deleted: bool = False
    """For a look-up: a fact that the conversation holds has been deleted."""
    retry: str | None = None
    """For a post-hook: why it sent the result back."""


@dataclass(slots=True, kw_only=True)
class ToolFinished(_StepFinished):
    result: str
    failed: bool = False
    timed_out: bool = False
    stale: bool = False
    """It ran, and then stopped at a write to `state` that another call had overtaken."""
    late: bool = False
    """The result came after the call had been cut off."""
    files: list[FileRef] = field(default_factory=list)
    """What it returned. `result` has a line in place of each."""
    shown_again: bool = False
    """It did not make its files, but read them from the thread."""
    schema: SchemaRef | None = None
    """For a function member that gave more than text: the type of its output."""
    output: str | None = None
    """That output's JSON, if `result` is other text."""
    cut_short: str | None = None
    """Why a team that its code ran was stopped, if that was this run's limit or cancel."""


@dataclass(slots=True, kw_only=True)
class StepFailed:
    """A try that gave no output. The step may be tried again."""

    kind: ClassVar = "finished"
    error: str
    usage: StepUsage | None = None
    blocked: bool = False
    unsent: bool = False
    interrupted: bool = False
    """Its function called LangGraph's `interrupt`, and runs again once that is answered."""
    note: str | None = None
    """The hash of what a function member needs, to go on from where it paused."""


@dataclass(slots=True, kw_only=True)
class UsageReported:
    """What a step's own code has spent: in another framework, or in a team that it runs."""

    kind: ClassVar = "usage"
    usage: StepUsage | None = None
    steps: int = 0
    handoffs: int = 0


StepOutput = TextFinished | ToolFinished


@dataclass(slots=True, kw_only=True)
class CallAnswered:
    """A call got its result without running. The key is the call's."""

    kind: ClassVar = "answered"
    result: str
    failed: bool = False
    control: bool = False
    """It is one that the team itself takes, such as `handoff`."""


# People. The key is that of the call or turn that waits.


@dataclass(slots=True, kw_only=True)
class RequirementOpened:
    kind: ClassVar = "requirement"
    id: str = ""
    requirement_kind: RequirementKind
    path: Path
    message: str
    tool: str | None = None
    arguments: Json = field(default_factory=dict)
    fields: Json = field(default_factory=dict)
    expires_at: float | None = None
    earlier_result: str | None = None

    def with_new_id(self) -> Self:
        return replace(self, id=uuid.uuid4().hex[:16])


@dataclass(slots=True, kw_only=True)
class RequirementDecided:
    kind: ClassVar = "decision"
    id: str
    action: str
    value: Any = None
    by: Any = None
    to: Any = None
    run_id: str | None = None
    """Of the request whose text was taken as this answer."""
    withheld: list[str] = field(default_factory=list)
    """The secret fields, which `value` has as masks."""


@dataclass(slots=True, kw_only=True)
class ThreadForked:
    """All that comes before this was copied from another thread. Calls go by their signatures."""

    kind: ClassVar = "forked"
    parent: str
    step: int | None = None
    """Where it was cut. `None` if it goes on from a LangGraph checkpoint, and takes no results."""
    carried: dict[str, list[ToolFinished]] = field(default_factory=dict)
    """The results that the forked run takes in place of making the same call."""
    in_doubt: list[str] = field(default_factory=list)
    called: list[str] | None = None
    """The calls that the parent made after the cut. Format 1 does not say."""
    live: list[str] = field(default_factory=list)
    names: dict[str, list[str]] = field(default_factory=dict)
    """The tool and the callers of each call, for the `live` of a later fork."""
    retried: list[str] = field(default_factory=list)
    """The calls that failed in the parent, and are made again."""
    edited: dict[str, str] = field(default_factory=dict)
    """For each call that was approved with other arguments: the call that was made."""
    waiting: list[str] = field(default_factory=list)
    """The calls for which the parent was still waiting on a person."""


Body = (
    RunOpened
    | MessageReceived
    | MessageRead
    | AnswerWithdrawn
    | RunResumed
    | RunEnded
    | MessagesEdited
    | GuestInvited
    | TurnOpened
    | TurnEnded
    | ReplyRefused
    | ResultSentBack
    | BoardChanged
    | StopTaken
    | StepStarted
    | TextFinished
    | ToolFinished
    | StepFailed
    | UsageReported
    | CallAnswered
    | RequirementOpened
    | RequirementDecided
    | ThreadForked
)


@dataclass(slots=True)
class Record:
    """One row of the journal."""

    seq: int
    """0 until it is committed."""
    at: float
    key: Key
    body: Body
    text: str
    """The body as it is stored."""

    @property
    def kind(self) -> str:
        return str(self.body.kind)

    @property
    def identity(self) -> tuple[float, str, str]:
        """The same in every copy of the record."""
        return self.at, self.key, self.kind


def blobs_used(bodies: Iterable[Body]) -> set[str]:
    """The hash of each setup, file and prompt that these records point to."""
    names = set()
    for body in bodies:
        if isinstance(body, RunOpened):
            names.add(body.setup)
            names.update(file["hash"] for file in body.files if "hash" in file)
        elif isinstance(body, MessageReceived):
            names |= blobs_used([body.opened])
        elif isinstance(body, ModelStarted | SummaryStarted):
            names.add(body.prompt)
        elif isinstance(body, ToolFinished):
            names.update(file["hash"] for file in body.files if "hash" in file)
        elif isinstance(body, ThreadForked):
            for results in body.carried.values():
                names |= blobs_used(results)
        elif isinstance(body, StepFailed) and body.note:
            names.add(body.note)
    return names
