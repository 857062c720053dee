"""One stretch of a run in one process, and the primitive through which every effect goes."""

from __future__ import annotations

import asyncio
import contextlib
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from typing import TYPE_CHECKING, Any, Protocol

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import Blocked, ModelError
from teamgraph.models.base import Listener, Model
from teamgraph.nodes.bound import BoundAgent, BoundTeam
from teamgraph.nodes.limits import limits_of, overrun
from teamgraph.nodes.shared_state import SharedState, StateSession
from teamgraph.prompts.attribution import is_remembered
from teamgraph.prompts.frame import Frame
from teamgraph.spec.context import RunContext
from teamgraph.state.files import File
from teamgraph.state.reducer import MODEL_KINDS
from teamgraph.state.requirements import Decision, Kind
from teamgraph.state.tree import Call, ModelReply, RecordedStep, Turn
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, Path, digest

if TYPE_CHECKING:
    from teamgraph.nodes.tracing import Tracer

Work = Callable[[], Awaitable[Json]]
_WEIGHT = {"queued": 0, "cancelled": 2}


class Suspended(Exception):
    """This turn cannot go on for now: it waits for a person, or the run is ending."""


class StepFailed(Exception):
    """A hook, or another function of the user's, raised the error that is this one's cause."""


class Audience(Protocol):
    def listener(self, turn: Turn, key: str, started: Json) -> Listener:
        """Where the pieces of a model's reply go."""


class Runtime:
    """All that is live about a run. Everything else is in the journal, and is read from its fold.

    A replay is the same graph over a subclass whose gates and effects read a recording.
    """

    def __init__(
        self, journal: Journal, root: BoundTeam, *, deps: Any, user_id: str | None
    ) -> None:
        self.journal = journal
        self.thread = journal.thread
        self.run = journal.thread.run
        self.root = root
        self.deps = deps
        self.user_id = user_id
        self.audience: Audience | None = None
        self.tracer: Tracer | None = None
        self.held: set[str] = set()
        """Turns that can do no more until something changes."""
        self.halt: Json | None = None
        """How the run is to end, once the calls in flight have finished."""
        self.cause: BaseException | None = None
        self.flights: dict[str, Any] = {}
        self.windows: dict[Model, int] = {}
        """Context windows that had to be guessed from refusals."""
        self.summarising = asyncio.Lock()
        self.cut_summaries: set[str] = set()
        """Keys of the summaries that were given up."""
        self._shared: SharedState | None = None
        self._version = 0
        self._began = time.monotonic()
        self._places: dict[Path, asyncio.Semaphore | None] = {}

    def seat(self, turn: Turn) -> BoundAgent:
        seat = self.root.find(turn.path)
        assert isinstance(seat, BoundAgent)
        return seat.team.reviewer if turn.terms.get("review") else seat

    def team_seat(self, team: Turn) -> BoundTeam:
        seat = self.root.find(team.path)
        assert isinstance(seat, BoundTeam)
        return seat

    @property
    def scope(self) -> Hashable:
        return self.journal.store, self.thread.id

    async def context(self, turn: Turn, key: str) -> RunContext:
        """For a function that only reads. Its `state` is a copy."""
        files = await attached_files(self.journal)
        return self._context(turn, key, self.state_for(turn, key), files)

    async def writable_context(self, turn: Turn, key: str) -> tuple[RunContext, StateSession]:
        """For a tool or a hook. End the session with `state_changes`, or abandon it."""
        files = await attached_files(self.journal)
        if self._shared is None or not self._shared.is_in_use:
            self._shared = SharedState(self.state_for(turn, key))
        return self._context(turn, key, self._shared.live, files), StateSession(self._shared)

    def _context(self, turn: Turn, key: str, state: Json, files: tuple[File, ...]) -> RunContext:
        identity = f"{self.thread.id} {self.run.id} {self.run.root.started_at} {key}"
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
        )

    def state_for(self, turn: Turn, key: str) -> Json:
        """A copy of `state` as this step finds it."""
        return self.run.state.current()

    def state_changes(self, key: str, session: StateSession) -> tuple[Json, list[str]]:
        """The part of a `finished` record that holds a step's changes, and why any was refused."""
        changes, problems = session.finish()
        if not changes:
            return {}, problems
        return {"changes": [*map(list, changes)], "version": self._version_of(key)}, problems

    def _version_of(self, key: str) -> int:
        self._version = max(self._version, self.run.state.version) + 1
        return self._version

    async def effect(
        self, turn: Turn, key: str, started: Json, work: Work, *, sync: bool = False
    ) -> Json:
        """Do something once: pass the gates, commit its start, run it and record how it ended."""
        known = self.thread.effects.get(key)
        if known and known.output is not None:
            return known.output
        self.admit(turn, started, is_retry=known is not None)
        journal = self.journal
        member = "/".join(started.get("by", turn.path))  # for the SQL views
        if self.run.state.writes:  # so that a replay can show the step the same `state`
            started = {"writes_seen": len(self.run.state.writes)} | started
        journal.add("started", key, started | {"member": member})
        try:
            await journal.commit(sync=sync)
            if self.halt and self.halt["status"] == "cancelled":  # that commit brought the news
                raise Suspended
        except BaseException:
            journal.add("finished", key, {"error": "It never began.", "unsent": True})
            raise
        try:
            with self.tracer.inside(key) if self.tracer else contextlib.nullcontext():
                output = await work()
        except (ModelError, Blocked, StepFailed) as error:
            journal.add("finished", key, _failure(error))
            raise
        journal.add("finished", key, output)
        if started["kind"] != "model":  # a reply is committed together with what follows from it
            await journal.commit()
        return output

    def admit(self, turn: Turn, started: Json, *, is_retry: bool) -> None:
        if self.halt:
            raise Suspended
        if started["kind"] in MODEL_KINDS:
            path = tuple(started.get("by", turn.path))
            self._within_limits(path, {"steps": int(not is_retry), "tokens": 0, "cost": 0})

    def admit_handoffs(self, team: Turn, keys: list[str]) -> None:
        """Let all of these turns start, or none."""
        self._within_limits((*team.path, ""), {"handoffs": len(keys)})

    def _within_limits(self, path: Path, wanted: dict[str, int]) -> None:
        if any(kind == "limit" for _, kind in self.run.asks):
            raise Suspended  # one requirement covers the thread
        if (over := overrun(self.thread, self.root, path, wanted)) is None:
            return
        if over.on_limit == "pause":
            root = self.run.root
            self.decision(
                root, root.key, "limit", over.reason, path=over.path, arguments=over.figures
            )
        self.end("stopped", over.reason)
        raise Suspended

    @contextlib.asynccontextmanager
    async def place(self, turn: Turn) -> AsyncIterator[None]:
        """Hold one of the places that `Limits.parallel` allows, in each team that sets it."""
        taken = []
        try:
            for depth in range(len(turn.path) - 1, 0, -1):
                if places := self._places_of(turn.path[:depth]):
                    if places.locked():
                        await self.journal.commit()
                    await places.acquire()
                    taken.append(places)
            yield
        finally:
            for places in taken:
                places.release()

    def _places_of(self, path: Path) -> asyncio.Semaphore | None:
        if path not in self._places:
            limits = limits_of(self.run, self.root, path)
            self._places[path] = (
                asyncio.Semaphore(limits.parallel) if limits and limits.parallel else None
            )
        return self._places[path]

    def decision(self, turn: Turn, key: str, kind: Kind, message: str, **details: Any) -> Decision:
        """What a person decided. If nobody has yet, ask once and hold the turn."""
        if (ask := self.run.asks.get((key, kind))) is None:
            asked = {
                "id": uuid.uuid4().hex[:16],
                "kind": kind,
                "path": turn.path,
                "message": message,
            }
            self.journal.add("requirement", key, asked | details)
        elif ask.decision:
            return ask.decision
        raise Suspended

    def end(
        self, status: str, reason: str, cause: BaseException | None = None, **more: Any
    ) -> None:
        """Let nothing more start. The first reason stands, unless a weightier one follows."""
        if self.halt is None or _WEIGHT.get(status, 1) > _WEIGHT.get(self.halt["status"], 1):
            self.halt, self.cause = {"status": status, "reason": reason, **more}, cause

    def stop_once(self, turn: Turn, reason: str) -> None:
        """Stop the run at this turn, unless it was stopped here before and has been continued."""
        if turn.key not in self.run.stopped_at:
            if self.halt is None:
                self.journal.add("stop", turn.key, {"reason": reason})
                self.end("stopped", reason, content=turn.outcome and turn.outcome.content)
            raise Suspended

    async def check_stops(self, turn: Turn) -> None:
        """Hold a turn if the run is ending, or a stop condition of a team around it is met."""
        for team in turn.upward():
            if self.halt or team.stop_reason:
                raise Suspended
            if team.progress and (stop := self.team_seat(team).spec.stop):
                await self.journal.commit()
                progress = team.progress
                since_start = self.journal.now() - (team.started_at or self.journal.now())
                progress.seconds = min(time.monotonic() - self._began, since_start)
                progress.usage, progress.state = team.usage, self.run.state.current()
                reason = await users_code("A stop condition", stop.reason(progress))
                if reason and progress is team.progress and not (self.halt or team.stop_reason):
                    self.journal.add("stop", team.key, {"reason": reason})
                    if team.team is None:
                        self.end("stopped", reason)
                if reason:
                    raise Suspended

    def recorded_frame(self, turn: Turn, key: str) -> Frame | None:
        """How a step's history was cut to fit, if that is already settled."""
        return None

    def recorded_screening(self, turn: Turn) -> list[RecordedStep] | None:
        """The steps in which pre-hooks passed a turn's context, if they are already settled."""
        return None

    def recorded_reply(self, key: str) -> ModelReply | None:
        """A reply as it was judged before, if that is already settled."""
        return None

    async def settle_from_record(self, turn: Turn, call: Call) -> bool:
        """Give a call the result that it is known to have, if any."""
        return False

    def admit_ending(self, turn: Turn) -> None:
        """Let a turn end."""

    def comes_to_rest(self, team: Turn) -> None:
        """Hear that a nested team has done all that it can for now."""

    def goes_past_failure(self, turn: Turn) -> bool:
        return False


async def users_code(what: str, work: Awaitable[Any]) -> Any:
    """Await a function of the user's, whose error fails the step and not the whole process."""
    try:
        return await work
    except Blocked:
        raise
    except Exception as error:
        raise StepFailed(f"{what} raised {type(error).__name__}: {error}") from error


async def attached_files(journal: Journal) -> tuple[File, ...]:
    thread = journal.thread  # what a pre-hook did not pass stays with its own run
    passed = [run for run in thread.runs_with_files if run is thread.run or is_remembered(run.root)]
    references = [file for run in passed for file in run.root.files]
    await journal.load(file["hash"] for file in references if "hash" in file)
    return tuple(
        File(journal.blobs.get(f.get("hash", "")), f["name"], f["media_type"], f.get("url"))
        for f in references
    )


def _failure(error: Exception) -> Json:
    failure: Json = {"error": str(error)}
    if isinstance(error, Blocked):
        failure["blocked"] = True
    elif isinstance(error, ModelError) and error.usage:
        failure["usage"] = usage_record(error.usage, local=error.local)
    return failure


def usage_record(usage: Usage, *, local: bool) -> Json:
    figures = {
        "requests": usage.requests,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
    }
    extra = {"cached_tokens": usage.cached_tokens, "estimated": usage.estimated, "local": local}
    priced = {} if usage.cost is None else {"cost": usage.cost}
    return figures | priced | {name: value for name, value in extra.items() if value}
