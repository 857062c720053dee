"""The tree of work that a thread's journal describes: runs, turns, replies and calls."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from teamgraph.state.records import Ending, MemberStatus, Terms
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.state.usage import Usage
from teamgraph.state.user_state import StateLog
from teamgraph.state.values import Json, Path

Tally = defaultdict[Path, Counter[str]]
"""Steps, handoffs, tokens and cost, by the path of each team that they count toward."""


class Message(dict[str, Any]):
    """A message: a plain `{"role", "content", "name"}` dict, with attributes."""

    @property
    def role(self) -> str:
        return str(self["role"])

    @property
    def content(self) -> str:
        return str(self["content"])

    @property
    def name(self) -> str | None:
        """The member that said it."""
        return self.get("name")


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a turn ended."""

    member: str
    status: MemberStatus
    content: str
    error: str | None = None
    key: str = ""
    """Of the turn."""


@dataclass(slots=True)
class Progress:
    """What a team has done since it began, or was last stopped. Stop conditions read it."""

    messages: list[Message] = field(default_factory=list)
    handoffs: list[str] = field(default_factory=list)
    """Who was passed work."""
    members: list[str] = field(default_factory=list)
    """Who has ended a turn."""
    tools: list[str] = field(default_factory=list)
    """What has run."""
    seconds: float = 0
    usage: Usage = field(default_factory=Usage)
    state: Json = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class RecordedStep:
    """One step that touches the world: a model call, tool call, summary, hook or look-up."""

    key: str
    turn: Turn
    started_at: float
    input: Json
    """The body of its latest `started` record."""
    output: Json | None = None
    error: Json | None = None
    """Why its latest try gave no output. With neither, it is in flight or was cut off."""
    finished_at: float | None = None
    usage: Usage | None = None

    @property
    def kind(self) -> str:
        return str(self.input["kind"])

    @property
    def path(self) -> Path:
        """Who made it. A summary for the whole team is made by the first member to need it."""
        return tuple(self.input.get("by", self.turn.path))

    @property
    def is_open(self) -> bool:
        return self.output is None and self.error is None


@dataclass(slots=True, eq=False)
class Ask:
    """A requirement, and what became of it."""

    key: str
    requirement: Requirement
    decision: Decision | None = None
    decided_at: float | None = None


@dataclass(slots=True, eq=False)
class Call:
    """A tool call in a reply."""

    key: str
    id: str
    name: str
    arguments: Json | None
    result: str | None = None
    failed: bool = False
    is_control: bool = False
    """Whether it was answered by the team itself, as a handoff is."""
    effect: RecordedStep | None = None
    slots: list[Delegation] = field(default_factory=list)
    """The work whose outcomes are this call's result."""

    @property
    def is_taken_up(self) -> bool:
        return self.result is not None or bool(self.slots)

    @property
    def is_complete(self) -> bool:
        return self.is_taken_up and all(slot.outcome for slot in self.slots)


@dataclass(slots=True, eq=False)
class ModelReply:
    """One reply of a model."""

    key: str
    text: str
    calls: list[Call]
    echo: Json | None = None
    truncated: bool = False
    objection: str | None = None
    """Why this text was not taken as the result."""

    @property
    def is_complete(self) -> bool:
        """Whether the model has all that it needs to go on."""
        if self.calls:
            return all(call.is_complete for call in self.calls)
        return self.objection is not None


@dataclass(slots=True, eq=False)
class Delegation:
    """One assignment. Handoffs pass it from turn to turn until one of them closes it."""

    key: str
    terms: Terms
    """Of its first turn."""
    needs: list[Delegation]
    call: Call | None
    turns: list[Turn] = field(default_factory=list)
    outcome: Outcome | None = None


@dataclass(slots=True, eq=False)
class Turn:
    """An agent or a team at work on one assignment."""

    key: str
    run: Run
    path: Path
    task: str
    team: Turn | None = None
    slot: Delegation | None = None
    terms: Terms = field(default_factory=Terms)
    files: Sequence[Json] = ()
    """What came with its task. Only a run's own turn has any."""
    started_at: float | None = None
    rewritten: bool = False
    """Whether a hook has replaced its task."""
    unvetted: bool = False
    """Whether a pre-hook was given its task, and has not passed it."""
    screened: dict[str, str] = field(default_factory=dict)
    """What pre-hooks made of each text that it is shown, by the hash of the original."""
    outcome: Outcome | None = None
    ending: Ending = field(default_factory=Ending)
    usage: Usage = field(default_factory=Usage)
    rendered: dict[str, Any] = field(default_factory=dict)
    """Kept by `prompts.conversation`: an agent's messages so far."""

    replies: list[ModelReply] = field(default_factory=list)
    board: Json = field(default_factory=dict)

    slots: list[Delegation] = field(default_factory=list)
    """A team's assignments, delegated ones too, in the order asked."""
    open: dict[str, Delegation] = field(default_factory=dict)
    progress: Progress | None = None
    """Only a team has one."""
    stop_reason: str | None = None

    @property
    def member(self) -> str:
        return self.path[-1]

    @property
    def is_team(self) -> bool:
        return self.progress is not None

    def upward(self) -> Iterator[Turn]:
        """This turn, and then the turn of each team around it."""
        turn: Turn | None = self
        while turn:
            yield turn
            turn = turn.team

    def downward(self) -> Iterator[Turn]:
        """This turn and all that are inside it."""
        yield self
        for slot in self.slots:
            for turn in slot.turns:
                yield from turn.downward()

    @property
    def assignments(self) -> list[Delegation]:
        """The slots that a team's mode gave out, as against those that its lead delegated."""
        return [slot for slot in self.slots if not slot.call]

    @property
    def last_words(self) -> str:
        """The latest result of one of a team's members, in the order asked."""
        turns = (turn for slot in reversed(self.slots) for turn in reversed(slot.turns))
        said = (t.outcome.content for t in turns if t.outcome and not t.terms.get("review"))
        return next(filter(None, said), "")

    @property
    def is_read(self) -> bool:
        """Whether some lead will read how this turn ends."""
        return any(turn.slot and turn.slot.terms.get("lead_reads") for turn in self.upward())

    @property
    def may_answer(self) -> bool:
        """Whether its result may be the answer of the whole run."""
        return all(turn.slot is None or turn.slot.terms.get("may_answer") for turn in self.upward())


@dataclass(slots=True, eq=False)
class Run:
    """One task, across all its pauses."""

    key: str
    id: str
    terms: Json
    """The body of its `run` record."""
    root: Turn = field(init=False)
    earlier: int = 0
    """How many turns the conversation had before this one."""
    ending: Json | None = None
    """The body of its `ended` record, until it is continued."""
    has_news: bool = False
    """Whether a decision has come that no runner has acted on."""
    has_paused: bool = False
    resumed_at: float = 0
    duration: float = 0
    limits: Json | None = None
    spent: Tally = field(default_factory=lambda: defaultdict(Counter))
    extended: Tally = field(default_factory=lambda: defaultdict(Counter))
    asks: dict[tuple[str, str], Ask] = field(default_factory=dict)
    """By key and kind, until a decision is spent or void."""
    stopped_at: set[str] = field(default_factory=set)
    state: StateLog = field(default_factory=StateLog)

    @property
    def usage(self) -> Usage:
        return self.root.usage

    @property
    def status(self) -> str:
        return str(self.ending["status"]) if self.ending else "running"

    @property
    def requirements(self) -> list[Requirement]:
        """Those that are open, in the order asked."""
        return [ask.requirement for ask in self.asks.values() if ask.decision is None]
