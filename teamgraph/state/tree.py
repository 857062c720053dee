"""The tree that a thread's records reduce to: runs, turns, replies, calls and steps.

It is only data. `reducer.py` builds it, and nothing else changes it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal, TypeVar

from teamgraph.state.inherited import Inherited
from teamgraph.state.keys import Key
from teamgraph.state.past import Past
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.records import (
    BoardChanged,
    CallStarted,
    FileRef,
    GuestInvited,
    MemberStatus,
    MessageReceived,
    MessagesEdited,
    ModelStarted,
    RequirementDecided,
    RequirementKind,
    RequirementOpened,
    RunEnded,
    RunLimits,
    RunOpened,
    StepFailed,
    StepKind,
    StepOutput,
    StepStarted,
    SummaryStarted,
    TextFinished,
    ToolFinished,
    ToolStarted,
    TurnEnded,
    TurnOpened,
)
from teamgraph.state.requirements import Requirement
from teamgraph.state.usage import Usage
from teamgraph.state.user_state import StateLog
from teamgraph.state.values import USER, Json, Path, storable

Tally = defaultdict[Path, Counter[str]]
"""Steps, handoffs, tokens and cost, by the path of each team that they count toward."""
_Item = TypeVar("_Item")
_NOT_ENDED = TurnEnded(status="skipped")


def _tally() -> Tally:
    return defaultdict(Counter)


class Message(dict[str, Any]):
    """A message of a conversation: a plain `{"role", "content", "name"}` dict, with attributes."""

    @property
    def role(self) -> Literal["user", "assistant"]:
        """Whether the user or the team said it."""
        role: Literal["user", "assistant"] = self["role"]
        return role

    @property
    def content(self) -> str:
        """Its text."""
        return str(self["content"])

    @property
    def name(self) -> str | None:
        """The member that said it."""
        return self.get("name")


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a member's turn ended, as modes and function members are told it."""

    member: str
    """The member's name."""
    status: MemberStatus
    """`finished`, or why not."""
    content: str
    """Its result, as text."""
    error: str | None = None
    """What went wrong, if anything did."""
    key: str = ""
    """Tells this turn from the thread's others."""
    output: Any = field(default=None, compare=False)
    """Its result as an object, if it has one."""


@dataclass(slots=True)
class Progress:
    """What a team has done since it began, or was last stopped. `Stop.when` is given it."""

    messages: list[Message] = field(default_factory=list)
    """What its agents said as they ended their turns, by answering or handing off."""
    handoffs: list[str] = field(default_factory=list)
    """The names of those who were passed work."""
    members: list[str] = field(default_factory=list)
    """The names of those who have ended a turn."""
    tools: list[str] = field(default_factory=list)
    """The names of the tools that have run."""
    seconds: float = 0
    """For how long the run has worked without a pause."""
    usage: Usage = field(default_factory=Usage)
    """What has been spent."""
    state: Json = field(default_factory=dict)
    """The thread's `state`."""


@dataclass(slots=True, eq=False)
class RecordedStep:
    """One model call, tool call, summary, hook or look-up, over all of its tries."""

    key: Key
    turn: Turn
    started_at: float
    started: StepStarted
    """Of its latest try."""
    output: StepOutput | None = None
    failure: StepFailed | None = None
    """Why its latest try gave no output."""
    tried_at: float = 0
    """When its latest try began."""
    copied: bool = False
    """In a fork: its latest try was the original thread's."""
    finished_at: float | None = None
    usage: Usage | None = None
    note: str | None = None
    """The hash of the note with which it last paused."""

    @property
    def kind(self) -> StepKind:
        return self.started.step_kind

    @property
    def name(self) -> str:
        return self.started.name

    @property
    def path(self) -> Path:
        """Who made it."""
        return path_of(self.turn, self.started)

    @property
    def is_open(self) -> bool:
        """Whether it is in progress, or was cut off."""
        return self.output is None and self.failure is None

    @property
    def text(self) -> str:
        """Of a finished reply, plan, summary or look-up."""
        assert isinstance(self.output, TextFinished)
        return self.output.text or ""


def path_of(turn: Turn, started: StepStarted) -> Path:
    return started.by if isinstance(started, SummaryStarted) else turn.path


@dataclass(slots=True, eq=False)
class RecordedRequirement:
    """A requirement, and what became of it."""

    key: Key
    requirement: Requirement
    asked_at: float
    opened: RequirementOpened
    """Unlike `requirement`, no user is given this, so none can change it."""
    decision: RequirementDecided | None = None
    decided_at: float | None = None


@dataclass(slots=True, eq=False)
class Call:
    """A tool call in a reply."""

    key: Key
    id: str
    name: str
    arguments: Json | None
    result: str | None = None
    files: list[FileRef] = field(default_factory=list)
    """What came with its result."""
    failed: bool = False
    is_control: bool = False
    """Whether it was answered by the team itself, as a handoff is."""
    step: RecordedStep | None = None
    delegations: list[Delegation] = field(default_factory=list)
    """The work whose outcomes are this call's result."""

    @property
    def started(self) -> ToolStarted | None:
        """Its latest try, if it has had one."""
        started = self.step.started if self.step else None
        return started if isinstance(started, ToolStarted) else None

    @property
    def is_dealt_with(self) -> bool:
        """Whether it has a result, or has been passed on as work."""
        return self.result is not None or bool(self.delegations)

    @property
    def is_complete(self) -> bool:
        return self.is_dealt_with and all(work.outcome for work in self.delegations)


@dataclass(slots=True)
class ReplacedCall:
    """A tool call of a run that an edit or a regenerate has dropped."""

    key: Key
    started: ToolStarted
    output: ToolFinished | None
    """Without its changes to `state`, which an edit does not undo."""


@dataclass(slots=True, eq=False)
class ModelReply:
    key: Key
    request: ModelStarted
    text: str
    calls: list[Call]
    echo: Json | None = None
    truncated: bool = False
    objection: str | None = None
    """Why this text was not taken as the result."""
    sent_back: bool = False
    """Whether it was a post-hook that objected."""

    @property
    def ref(self) -> PromptRef:
        return self.request.ref

    @property
    def is_complete(self) -> bool:
        """Whether the model has all that it needs to go on."""
        if self.calls:
            return all(call.is_complete for call in self.calls)
        return self.objection is not None


@dataclass(slots=True, eq=False)
class UserMessage:
    """A message that came while a run was unfinished."""

    received: MessageReceived
    at: float
    text: str
    """As pre-hooks last left it."""
    run: Run | None
    """The run that it steers, or that it became. `None` while it is queued."""
    reader: Turn | None = None
    """The turn that read it last."""
    aside: Turn | None = None
    """The turn that was to answer it while the run waited."""
    withdrew_an_answer: bool = False

    @property
    def id(self) -> str:
        return self.received.opened.id

    @property
    def steers(self) -> bool:
        return self.received.how == "steer"

    @property
    def answer(self) -> str | None:
        """What the user was told while the run waited."""
        outcome = self.aside.outcome if self.aside else None
        return outcome.content if outcome and outcome.status == "finished" else None


@dataclass(frozen=True, slots=True)
class Heard:
    """A user's message, as one turn read it."""

    message: UserMessage
    text: str
    answer: str | None
    """What the user had already been told."""
    replies: int
    """How many replies the turn had given."""


@dataclass(slots=True, eq=False)
class Delegation:
    """One piece of work. Handoffs pass it from turn to turn, until one of them closes it."""

    key: Key
    opened: TurnOpened
    """Of its first turn."""
    needs: list[Delegation]
    call: Call | None
    """The lead's call that made it. `None` if the mode did."""
    turns: list[Turn] = field(default_factory=list)
    outcome: Outcome | None = None


@dataclass(slots=True, eq=False)
class Turn:
    """An agent or a team at work on one piece of work."""

    key: Key
    run: Run
    path: Path
    task: str
    opened: TurnOpened
    team: Turn | None = None
    """The turn of the team that it is part of. The outermost team's has none."""
    delegation: Delegation | None = None
    files: Sequence[FileRef] = ()
    """What came with its task. Only the outermost team's turn has any."""
    item: Turn | None = None
    """The first turn of the fan-out's item that it is part of, if it is part of one."""
    sent_back: int = 0
    """How often its post-hooks have sent a result back."""
    results: int = 0
    """How many of its results have been sent back or withdrawn."""
    started_at: float | None = None
    ended: TurnEnded | None = None
    outcome: Outcome | None = None
    usage: Usage = field(default_factory=Usage)

    rewritten: bool = False
    """Whether a pre-hook has replaced its task."""
    unvetted: bool = False
    """Whether a pre-hook was given its task, and has not passed it."""
    screened: dict[str, str] = field(default_factory=dict)
    """What pre-hooks made of each text that it is shown, by the hash of the original."""

    # Of an agent.
    replies: list[ModelReply] = field(default_factory=list)
    heard: Sequence[Heard] = ()
    board: BoardChanged | None = None

    # Of a function member.
    function_step: RecordedStep | None = None

    # Of a team.
    sources: Sequence[Turn] = ()
    """The turn whose result is its own, or those whose results its list holds."""
    delegations: list[Delegation] = field(default_factory=list)
    """Its mode's and its lead's, in the order asked."""
    open: dict[Key, Delegation] = field(default_factory=dict)
    progress: Progress | None = None
    stop_reason: str | None = None

    @property
    def member(self) -> str:
        return self.path[-1]

    @property
    def is_team(self) -> bool:
        return self.progress is not None

    @property
    def conversation(self) -> Path:
        """Of a team. Each item of a fan-out has its own."""
        return (*self.path, self.item.key) if self.item else self.path

    @property
    def function_output(self) -> ToolFinished | None:
        output = self.function_step.output if self.function_step else None
        return output if isinstance(output, ToolFinished) else None

    @property
    def stored_text(self) -> str | None:
        """Of its last reply or its function's step. Its end need not hold that again."""
        if self.replies:
            return self.replies[-1].text
        output = self.function_output
        return output.result if output else None

    def task_as_of(self, edits: int) -> str:
        """Its task, or if that is the user's and has been edited, the edit."""
        edit = self.run.edit_as_of(edits)
        is_the_users = self.task == self.run.root.task
        return edit.task if edit and edit.task and is_the_users else self.task

    @property
    def sender(self) -> str:
        """Who passed it the work. The user, if no member did."""
        return self.opened.sender or USER

    @property
    def ending(self) -> TurnEnded:
        """`ended`, or while it has not, a record with no field set."""
        return self.ended or _NOT_ENDED

    @property
    def opens_delegation(self) -> bool:
        return self.delegation is not None and self is self.delegation.turns[0]

    @property
    def next_reply_key(self) -> Key:
        return self.key.reply(len(self.replies) + 1)

    @property
    def next_turn_key(self) -> Key:
        """Of the turn that its work would be handed to."""
        assert self.delegation
        return self.delegation.key.turn(len(self.delegation.turns))

    def upward(self) -> Iterator[Turn]:
        """This turn, and then the turn of each team around it."""
        turn: Turn | None = self
        while turn:
            yield turn
            turn = turn.team

    def downward(self) -> Iterator[Turn]:
        """This turn and all that are inside it."""
        yield self
        for delegation in self.delegations:
            for turn in delegation.turns:
                yield from turn.downward()

    @property
    def assigned(self) -> list[Delegation]:
        """The delegations that a team's mode made, as against those of its lead."""
        return [delegation for delegation in self.delegations if not delegation.call]

    def member_turns_backward(self) -> Iterator[Turn]:
        """The turns of a team's own members and lead, the last asked first."""
        for delegation in reversed(self.delegations):
            yield from reversed(delegation.turns)

    @property
    def last_words(self) -> str:
        """The latest result of one of a team's members, in the order asked."""
        for turn in self.member_turns_backward():
            if turn.outcome and turn.outcome.content and not turn.opened.review:
                return turn.outcome.content
        return ""

    @property
    def goes_to_a_lead(self) -> bool:
        """Whether some lead will read how this turn ends."""
        return any(turn.delegation and turn.delegation.opened.lead_reads for turn in self.upward())

    @property
    def may_answer(self) -> bool:
        """Whether its result may be the answer of the whole run."""
        delegations = (turn.delegation for turn in self.upward() if turn.delegation)
        return all(delegation.opened.may_answer for delegation in delegations)


@dataclass(slots=True, eq=False)
class Run:
    """One task, across all its pauses."""

    key: Key
    opened: RunOpened
    state: StateLog
    conversations: dict[Path, list[Turn]]
    """The thread's, on the branch that this run is part of."""
    root: Turn = field(init=False)
    """The outermost team's turn."""
    earlier: int = 0
    """How many turns the conversation had before this one."""
    earlier_edits: int = 0
    seq: int | None = None
    """Of the record before its first, if all from there on can be reduced without the rest."""
    ended: RunEnded | None = None
    """`None` again once it goes on."""
    has_new_decisions: bool = False
    """Whether a decision has come since it last went on or ended."""
    has_paused: bool = False
    resumed_at: float = 0
    duration: float = 0
    limits: RunLimits | None = None
    metadata: Json = field(default_factory=dict)
    spent: Tally = field(default_factory=_tally)
    extended: Tally = field(default_factory=_tally)
    asked: dict[tuple[Key, RequirementKind], RecordedRequirement] = field(default_factory=dict)
    """Each requirement, until its decision is spent or void."""
    stopped_at: set[Key] = field(default_factory=set)
    messages: list[UserMessage] = field(default_factory=list)
    """Those that steer it."""
    asides: list[Turn] = field(default_factory=list)
    withdrawn: TurnEnded | None = None
    """Its answer, from when that is withdrawn until its speaker has a new turn."""
    replaced_by: Run | None = None
    """The edit or regenerate that took it out of the conversation."""
    replaced: Sequence[Run] = ()
    """The runs that it took out, and those that they had taken out."""
    forecasts: set[str] = field(default_factory=set)
    """The turns of the fan-outs that a person has let start, once told of the limits they need."""
    edits: dict[int, MessagesEdited] = field(default_factory=dict)
    """By their number among the thread's edits, from 1."""
    made_files: dict[Key, Sequence[FileRef]] = field(default_factory=dict)
    """By the key of the step that returned them."""

    @property
    def id(self) -> str:
        return self.opened.id

    @property
    def number(self) -> int:
        return self.key.number

    @property
    def usage(self) -> Usage:
        return self.root.usage

    @property
    def status(self) -> str:
        return self.ended.status if self.ended else "running"

    @property
    def undecided(self) -> list[RecordedRequirement]:
        return [asked for asked in self.asked.values() if asked.decision is None]

    @property
    def requirements(self) -> list[Requirement]:
        """Those that are open, in the order asked."""
        return [asked.requirement for asked in self.undecided]

    def is_dropped_for(self, viewer: Run) -> bool:
        """Whether it had left the conversation when that run began."""
        return self.replaced_by is not None and self.replaced_by.number <= viewer.number

    def edit_as_of(self, edits: int) -> MessagesEdited | None:
        """The latest edit to its messages, among the thread's first so many."""
        numbers = [number for number in self.edits if number <= edits]
        return self.edits[max(numbers)] if numbers else None

    def files_as_of(self, edits: int) -> Sequence[FileRef]:
        edit = self.edit_as_of(edits)
        return edit.files if edit else self.root.files


@dataclass(eq=False)
class ThreadState:
    """All that a thread's records say.

    With a `past`, old runs and their turns are `UNLOADED`, and the dicts of turns, steps, requests
    and the like lack theirs. Totals are always whole, and a new one must go into `Snapshot`.
    """

    id: str
    user_id: str | None = None
    """From its row, and not from a record."""
    seq: int = 0
    """How many records it stands for."""
    last_at: float = 0
    """The time of the last of them, which no other record has."""
    past: Past | None = None
    """If it starts from a snapshot."""
    runs: list[Run] = field(default_factory=list)
    runs_with_files: list[Run] = field(default_factory=list)
    """Those that came with files, or made some."""
    requests: dict[str, Run] = field(default_factory=dict)
    """By each `run_id` that started a run, or answered its question."""
    turns: dict[Key, Turn] = field(default_factory=dict)
    delegations: dict[Key, Delegation] = field(default_factory=dict)
    calls: dict[Key, Call] = field(default_factory=dict)
    call_ids: set[str] = field(default_factory=set)
    steps: dict[Key, RecordedStep] = field(default_factory=dict)
    conversations: dict[Path, list[Turn]] = field(default_factory=lambda: defaultdict(list))
    """Each team's own turns, by their `conversation`. Those of earlier runs are in order."""
    last_refs: dict[Path, PromptRef] = field(default_factory=dict)
    """Of each agent's last reply."""
    facts_shown: dict[Path, set[str]] = field(default_factory=dict)
    """The lines of remembered facts that each agent's conversation holds."""
    summaries: dict[str, list[RecordedStep]] = field(default_factory=lambda: defaultdict(list))
    """By who shares them. An edit to a message makes them void."""
    edits: int = 0

    calls_in_progress: dict[Key, CallStarted] = field(default_factory=dict)
    in_doubt: set[str] = field(default_factory=set)
    """Signatures of calls that began and gave no result."""
    inherited: dict[Key, Inherited] = field(default_factory=dict)
    """By the key of each run that was forked."""
    replaced_calls: list[ReplacedCall] = field(default_factory=list)

    requirements: dict[str, RecordedRequirement] = field(default_factory=dict)
    """All that were ever asked, by id."""
    decided: dict[str, RecordedRequirement] = field(default_factory=dict)
    requirement_count: int = 0
    decision_count: int = 0
    spenders: set[Path] = field(default_factory=set)
    """The function members that have reported usage."""
    user_messages: dict[str, UserMessage] = field(default_factory=dict)
    inbox: dict[str, UserMessage] = field(default_factory=dict)
    """Those that no turn of the team's work has read, and that have not become a run."""
    guests: dict[str, GuestInvited] = field(default_factory=dict)
    labels: Json = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    spent: Tally = field(default_factory=_tally)
    extended: Tally = field(default_factory=_tally)

    render_cache: Any = None
    """Of `prompts/`. Held here, it is freed with the tree, and not one collection later."""

    @property
    def run(self) -> Run:
        """The latest run: the only one that can be unfinished."""
        return self.runs[-1]

    @property
    def metadata(self) -> Json:
        """A copy of the labels of all its runs. Of two with one name, the later counts."""
        return dict(storable(self.labels))

    @property
    def old_runs(self) -> int:
        """How many runs come before its snapshot's boundary."""
        return self.past.boundary.runs if self.past else 0

    @property
    def recent_runs(self) -> list[Run]:
        """All the others."""
        return self.runs[self.old_runs :]

    @property
    def has_files(self) -> bool:
        return bool(self.runs_with_files or (self.past and self.past.files))

    @property
    def current_runs(self) -> list[Run]:
        """Without those that an edit or a regenerate has dropped."""
        return [run for run in self.runs if run.replaced_by is None]

    def state(self) -> Json:
        """A copy of the user's `state`."""
        return self.run.state.current() if self.runs else {}

    def state_before(self, run: int) -> Json:
        """As the run before the one of this number left it. It is not a copy."""
        if run - 1 > self.old_runs:
            return self.runs[run - 2].state.latest
        return self.past.state if self.past else {}

    def of_latest_runs(self, items: dict[Key, _Item], first: int) -> list[_Item]:
        """Its turns, steps or calls, from the run of this number on."""
        keys = takewhile(lambda key: key.run_number >= first, reversed(items))
        return [items[key] for key in keys][::-1]
