"""All that is live about a run in one process. Everything else is in its records."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar
from weakref import WeakSet

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import GRACEFUL
from teamgraph.errors import Blocked, Retry
from teamgraph.models.base import Listener, Model
from teamgraph.nodes.bound import BoundAgent, BoundMember, BoundTeam
from teamgraph.nodes.cleared_call import ClearedCall, ClearedFunction
from teamgraph.nodes.live_step import LiveStep, current_step
from teamgraph.nodes.message_stream import MessageStream
from teamgraph.nodes.places import Places
from teamgraph.nodes.shared_state import SharedState, StateSession
from teamgraph.nodes.tracing import Tracer, tracer_for
from teamgraph.prompts.thread_files import usable_files
from teamgraph.spec.context import RunContext
from teamgraph.state.events import Event
from teamgraph.state.files import File
from teamgraph.state.keys import Key
from teamgraph.state.records import (
    CallAnswered,
    FunctionStarted,
    ModelStarted,
    RequirementDecided,
    RequirementOpened,
    RunEnded,
    StepOutput,
    StepStarted,
    TextFinished,
    TurnEnded,
    TurnOpened,
)
from teamgraph.state.tree import Call, ModelReply, Run, Turn, UserMessage
from teamgraph.state.values import Json, digest

Output = TypeVar("Output", bound=StepOutput)
MOST_OBJECTIONS = 2
"""How often an answer is sent back before its turn fails. `run(None)` allows as many again."""
_WEIGHTS = {"queued": 0, "cancelled": 2}
"""A cancel outweighs any other reason to end a run, and any outweighs a worker's hand-over."""


class Suspended(Exception):
    """This turn cannot go on for now: it waits for a person, or the run is ending."""


class TurnError(Exception):
    """The turn failed, for a reason other than its model's. A cause is the user's code's error."""

    note: bytes | None = None
    """What a function member needs, to go on from where it failed."""


class NewMessage(Exception):
    """A message has come for a request that was about to be sent, so that is written again."""


class SentBack(Exception):
    """A post-hook sent the turn's result back. The turn goes on, unless that was the last time."""

    def __init__(self, told: str, retry: Retry, *, is_last: bool) -> None:
        super().__init__(told)
        self.retry, self._is_last = retry, is_last

    def raise_if_last(self) -> None:
        if self._is_last:
            raise TurnError(f"A post-hook kept sending it back: {self.retry}") from self.retry


@dataclass(frozen=True, slots=True)
class ModelTask:
    """What one model step is to be asked, before its request is fitted to the model."""

    turn: Turn
    key: Key
    model: Model
    is_plan: bool
    instructions: list[str] | None
    """Today's, if a function writes some of them."""
    writes_seen: int
    facts: Key | None
    plan: Key | None = None


class Gates(Protocol):
    """Says whether work may go on: the limits, the stop conditions, the rules and people.

    A method raises `Suspended` where the answer is no, or not yet.
    """

    def admit_step(self, turn: Turn, started: StepStarted, *, is_retry: bool) -> None: ...

    def admit_handoffs(self, team: Turn, keys: list[Key]) -> None:
        """Let all of these turns start, or none."""

    def admit_items(self, team: Turn, items: Sequence[TurnOpened]) -> None:
        """Before a fan-out starts, say if the limits would stop it."""

    def free_place(self, turn: Turn) -> list[Places] | None:
        """Take a place without waiting, if there is one. The caller gives it back."""

    def parallel_place(self, turn: Turn) -> AbstractAsyncContextManager[None]:
        """Hold one of the places that `Limits.parallel` allows, in each team that sets it."""

    async def check_stops(self, turn: Turn) -> None: ...

    def stop_reason(self, team: Turn) -> str | None:
        """Why a nested team, whose members can do no more, was stopped."""

    def stop_once(self, turn: Turn, reason: str, following: Key, content: str) -> None:
        """Stop the run at this turn, unless it was stopped here and goes on with `following`."""

    def decision(self, turn: Turn, key: Key, asked: RequirementOpened) -> RequirementDecided:
        """What a person decided. If nobody has been asked yet, ask."""

    async def authorize(self, turn: Turn, call: Call) -> ClearedCall | None:
        """A call that may run, or `None` if it has been given its result without running."""

    def authorize_function(self, turn: Turn, started: FunctionStarted) -> ClearedFunction:
        """Whether a function member runs, or takes a result that is already known."""

    def messages_for(self, turn: Turn) -> list[UserMessage]:
        """The user's messages that an agent is to read before its next reply."""

    async def user_wrote_before(self, following: Key) -> bool:
        """Whether a message has come that this turn is to read, in place of asking a question."""

    def objection(self, turn: Turn, reply: ModelReply) -> str | None:
        """Why a reply's text cannot be the turn's result."""

    def is_looping(self, turn: Turn) -> bool: ...

    def gives_up(self, turn: Turn) -> bool:
        """Whether post-hooks have now sent its result back too often."""

    def end_turn(
        self, turn: Turn, ended: TurnEnded, answers: Sequence[tuple[Call, CallAnswered]] = ()
    ) -> None:
        """Record a turn's outcome, after the answers to the calls that end it."""

    def fail(self, turn: Turn, error: Exception) -> None: ...


class Effects(Protocol):
    """Makes steps. A run's really happen, and a replay's come from its recording."""

    async def run(
        self,
        turn: Turn,
        key: Key,
        started: StepStarted,
        work: Callable[[], Awaitable[Output]],
        *,
        sync: bool = False,
    ) -> Output:
        """Do something once, and record its start and its end."""

    async def ask_model(self, task: ModelTask) -> TextFinished:
        """Make a model step, with any summaries and hooks that its request needs."""

    def state_for(self, turn: Turn, key: Key) -> Json:
        """A copy of `state` as this step finds it."""

    def version_for(self, key: Key) -> int:
        """The place of this step's changes to `state` among all the run's."""


class Listeners(Protocol):
    def listener(self, turn: Turn, key: Key, started: ModelStarted) -> Listener:
        """Where the pieces of a model's reply go."""

    def emit(self, event: Event, run: Run) -> None:
        """Deliver an event that has no record."""


class Runtime:
    """One run, from when a process takes it up until it pauses or ends there."""

    def __init__(
        self,
        journal: Journal,
        root: BoundTeam,
        *,
        deps: Any,
        user_id: str | None,
        gates: Callable[[Runtime], Gates],
        effects: Callable[[Runtime], Effects],
        caller: LiveStep | None = None,
    ) -> None:
        self.journal = journal
        self.thread = journal.thread
        self.run = journal.thread.run
        self.root = root
        self.deps = deps
        self.user_id = user_id
        self.caller = caller
        """The step of another run whose code started this one."""
        self.inner_runs: WeakSet[Runtime] = WeakSet()
        self.listeners: Listeners | None = None
        self.message_stream: MessageStream | None = None
        self.tracer: Tracer | None = None

        self.suspended: set[Key] = set()
        """Turns that can do no more until a person decides something."""
        self.decisions_seen = self.thread.decision_count
        self.ending: RunEnded | None = None
        """How the run is to end, once the calls in progress have finished."""
        self.cause: BaseException | None = None

        self.asides: list[Turn] = []
        """Those that have ended since this process took the run up."""
        self.failed_items: dict[Turn, Exception] = {}
        """Turns inside a fan-out that failed. The run fails once the other items are done."""
        self.lent_places: dict[Key, Places] = {}
        """The place of each turn whose tool runs a team, for that team's agents to use."""

        self.guessed_windows: dict[Model, int] = {}
        """Context windows that had to be guessed from refusals."""
        self.summarising = asyncio.Lock()
        self.failed_summaries: set[Key] = set()
        """Summaries that were given up, because they were cut off, empty or refused."""
        self._shared_state: SharedState | None = None
        self.on_approval_used: Callable[[str], Awaitable[None]] | None = None
        """Told the id of each approval, before the call that it covers begins."""

        self.gates = gates(self)
        self.effects = effects(self)

    def trace(self) -> None:
        """Make OpenTelemetry spans, if the application has a provider."""
        self.tracer = tracer_for(self.journal)

    def member(self, turn: Turn) -> BoundMember:
        member = self.root.find(turn.path)
        assert member
        if turn.opened.review and member.as_agent:
            return member.as_agent.team.reviewer
        return member

    def agent(self, turn: Turn) -> BoundAgent:
        agent = self.member(turn).as_agent
        assert agent
        return agent

    def team(self, turn: Turn) -> BoundTeam:
        team = self.root.find_team(turn.path)
        assert team
        return team

    def may_fall_short(self, turn: Turn) -> bool:
        """Whether work goes on if it fails: a lead is told, or its fan-out skips such items."""
        items = (outer.item for outer in turn.upward() if outer.item)
        teams = (self.team(item.team) for item in items if item.team)
        return turn.goes_to_a_lead or any(team.skips_failed_items for team in teams)

    @property
    def scope(self) -> Hashable:
        """Tells this thread from every other in the process."""
        return self.journal.store, self.thread.id

    @property
    def has_new_decisions(self) -> bool:
        return self.thread.decision_count > self.decisions_seen

    async def commit_with_siblings(self, turn: Turn) -> None:
        """Let the members that work beside this one add their records, so that one commit does."""
        if any(len(outer.open) > 1 for outer in turn.upward()):
            await asyncio.sleep(0)
        await self.journal.commit()

    def end(self, ending: RunEnded, cause: BaseException | None = None) -> None:
        """Let nothing more start. The first reason stands, unless a weightier one follows."""
        weight = _WEIGHTS.get(ending.status, 1)
        if self.ending is None or weight > _WEIGHTS.get(self.ending.status, 1):
            self.ending, self.cause = ending, cause
        if ending.status == "cancelled":
            self.cancel_inner_runs(GRACEFUL)

    def cancel_inner_runs(self, how: int) -> None:
        for inner in list(self.inner_runs):
            if inner.caller and inner.caller.is_open and inner.journal.is_writer:
                inner.caller.cut_short = "The run was cancelled."
                inner.journal.store.leases.signal(inner.journal.row.number, how)

    async def context(self, turn: Turn, key: Key) -> RunContext:
        """For a function that only reads. Its `state` is a copy."""
        files = await attached_files(self.journal)
        return self._context(turn, key, self.effects.state_for(turn, key), files)

    async def writable_context(self, turn: Turn, key: Key) -> tuple[RunContext, StateSession]:
        """For a tool or a hook. Finish the session to record its changes, or abandon it."""
        files = await attached_files(self.journal)
        shared = self._shared_state
        if shared is None or not shared.is_in_use:
            shared = self._shared_state = SharedState(self.effects.state_for(turn, key))
        return self._context(turn, key, shared.live, files), shared.join()

    def _context(self, turn: Turn, key: Key, state: Json, files: tuple[File, ...]) -> RunContext:
        identity = f"{self.thread.id} {self.run.id} {self.run.root.started_at} {key}"
        step = current_step.get()
        return RunContext(
            deps=self.deps,
            state=state,
            user_id=self.user_id,
            thread_id=self.thread.id,
            run_id=self.run.id,
            call_id=digest(identity.encode()),
            path=turn.path,
            files=files,
            scope=self.scope,
            step=step if step and step.runtime is self else None,
        )


def cause_of(failure: Exception) -> BaseException | None:
    """What the caller is shown as the cause of `RunFailed`."""
    return failure.__cause__ if isinstance(failure, TurnError) else failure


async def run_user_code(what: str, work: Awaitable[Any]) -> Any:
    """Await a function of the user's, whose error fails the turn and not the whole process."""
    try:
        return await work
    except Blocked:
        raise
    except Exception as error:
        raise TurnError(f"{what} raised {type(error).__name__}: {error}") from error


async def attached_files(journal: Journal) -> tuple[File, ...]:
    """The files that came with the thread's messages, and those that its tools made."""
    return tuple(await journal.load_files(usable_files(journal.thread)))
