"""A process's share of the work that waits in a store."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

from teamgraph.background import call, end_tasks, wait
from teamgraph.checkpoints.connect import Location
from teamgraph.checkpoints.store import Store
from teamgraph.errors import DefinitionError, StoreError, ThreadNotFound
from teamgraph.runs.ending import MOST_TRIES
from teamgraph.spec.options import ModelSource
from teamgraph.team import Team
from teamgraph.workers import jobs
from teamgraph.workers.queues import Queue, queue_for
from teamgraph.workers.routines import fire_due
from teamgraph.workers.shifts import Shift
from teamgraph.workers.teams import TeamFor, WorkerTeams

Teams = Team | Iterable[Team]

_TEND_EVERY = 1.0
_REST_SECONDS = 0.05
"""After finding no job. Each new job wakes every worker, and they must not all ask each time."""
_TRIAL_SECONDS = 5.0
"""For how long a run that was cut off twice has a worker to itself."""
_RESPITE_SECONDS = 6.0
"""After an outage every lease looks lapsed. This lets the living renew theirs."""

log = logging.getLogger("teamgraph.workers")


class Worker:
    """Runs submitted threads and those of dead workers, expires approvals and fires routines.

    Args:
        teams: A team, several, or a sync or async function that lists them, which is asked every
            second. The store's teams that were made in the browser are added. Work for any other
            team waits for a worker that has it.
        store: In place of the teams' own.
        concurrency: The most runs at once. With 0, it only queues work for other workers.
        deps: Live objects for each run's `RunContext.deps`.
        drain: Seconds that runs get to finish after `stop()`. Those that need longer finish the
            calls that they have started, and are left for another worker.
        team_for: A sync or async function of a team and a thread's id, which gives the team as
            that thread is to have it. The thread's options from the browser are then applied.
        model: For teams made in the browser that name no model, as in `create_app`.
    """

    def __init__(
        self,
        teams: Teams | Callable[[], Teams | Awaitable[Teams]],
        *,
        store: Location | Store = None,
        concurrency: int = 10,
        deps: Any = None,
        drain: float = 15.0,
        team_for: TeamFor | None = None,
        model: ModelSource = None,
    ) -> None:
        if not isinstance(concurrency, int) or concurrency < 0:
            raise DefinitionError(
                f"concurrency must be a whole number, 0 or more, not {concurrency!r}."
            )
        if not isinstance(drain, int | float) or not drain >= 0:
            raise DefinitionError(f"drain must be a number of seconds, not {drain!r}.")
        self._lister = teams if callable(teams) else None
        given = {} if callable(teams) else _by_name(teams)
        if not (given or self._lister) and store is None:
            raise DefinitionError("A worker needs at least one team, or a store.")
        self._store = _store_of(given.values()) if store is None else Store.at(store)
        self._teams = WorkerTeams(self._store, given, model, team_for)
        self._concurrency, self._deps, self._drain = concurrency, deps, drain
        self._shifts: dict[asyncio.Task[None], Shift] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._changed = asyncio.Event()
        """Set when a job comes, a run ends, or the worker is told to stop."""
        self._leave_at: float | None = None
        self._trouble_at = float("-inf")

    def run(self) -> None:
        """Serve until SIGTERM or Ctrl-C, and drain. A second signal cuts the `drain` time short."""
        with _stopped_by_signals(self.stop):
            wait(self.serve())

    def stop(self) -> None:
        """Take no more work, and drain. Call it again to hand all runs over now. Thread-safe."""
        self._leave_at = time.monotonic() + (self._drain if self._leave_at is None else 0)
        if loop := self._loop:
            with contextlib.suppress(RuntimeError):  # it has closed
                loop.call_soon_threadsafe(self._changed.set)

    async def serve(self) -> None:
        """Work until `stop()` has drained the worker. A cancel hands its runs over at once.

        A store that cannot be opened raises `StoreError`. Any later outage is waited out.
        """
        if self._loop:
            raise RuntimeError("This worker is already serving.")
        queue = queue_for(self._store)
        self._changed, self._loop = asyncio.Event(), asyncio.get_running_loop()
        helpers: list[asyncio.Task[None]] = []
        try:
            await queue.open(self._changed.set)
            await self._list_teams()
            log.info("Working for %s on %s.", list(self._teams.by_name), self._store.db.name)
            helpers.append(asyncio.create_task(self._keep_tending(queue)))
            await self._take_jobs(queue)
            log.info("Draining. Runs at work: %d.", len(self._shifts))
            while self._shifts and (left := (self._leave_at or 0) - time.monotonic()) > 0:
                await self._pause(left)
        finally:
            await self._hand_over_all()
            await end_tasks(*helpers)
            await queue.close()
            self._loop = self._leave_at = None

    async def _take_jobs(self, queue: Queue) -> None:
        while True:
            await self._until(lambda: self._is_stopping or len(self._shifts) < self._concurrency)
            if self._is_stopping:
                return
            try:
                await self._take_job(queue)
            except StoreError as error:
                self._note_trouble(error)
                await self._pause(_TEND_EVERY)

    async def _take_job(self, queue: Queue) -> None:
        teams = self._teams.by_name
        if (job := await queue.fetch(teams)) is None:
            await asyncio.sleep(_REST_SECONDS)
            await self._pause(queue.poll_every - _REST_SECONDS)
            return
        # Nobody knows which of a dead worker's runs killed it, so a last try is made alone.
        is_on_trial = job.tries >= MOST_TRIES - 1
        if is_on_trial:
            await self._hand_over_all()
        is_ours = await jobs.reserve(self._store, job)
        await queue.settle()  # first, so that a run that kills the process leaves no job behind
        if is_ours:
            shift = Shift(job, seconds=_TRIAL_SECONDS if is_on_trial else None)
            work = shift.work(self._store, teams[job.team], self._deps, self._teams)
            task = asyncio.create_task(work)
            self._shifts[task] = shift
            task.add_done_callback(self._end_shift)
        if is_on_trial:
            await self._until(lambda: self._is_stopping or not self._shifts)

    def _end_shift(self, task: asyncio.Task[None]) -> None:
        del self._shifts[task]
        self._changed.set()

    async def _hand_over_all(self) -> None:
        for shift in self._shifts.values():
            shift.hand_over()
        await self._until(lambda: not self._shifts)

    @property
    def _is_stopping(self) -> bool:
        return self._leave_at is not None

    async def _until(self, is_so: Callable[[], bool]) -> None:
        while not is_so():
            await self._pause(None)

    async def _pause(self, seconds: float | None) -> None:
        """Wait until something changes, for so long at most."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()
        self._changed.clear()

    async def _keep_tending(self, queue: Queue) -> None:
        while True:
            for chore in (self._hold_on, queue.tend, self._queue_work, self._list_teams):
                try:
                    await chore()
                except StoreError as error:
                    self._note_trouble(error)
                except Exception:
                    log.exception("The worker met an error, and goes on.")
            await asyncio.sleep(_TEND_EVERY)

    async def _hold_on(self) -> None:
        if self._concurrency:
            self._store.feed.keep_connected()
        for shift in [shift for shift in self._shifts.values() if shift.attempt is None]:
            await jobs.stay_reserved(self._store, shift.job)

    async def _queue_work(self) -> None:
        if self._is_stopping:
            return
        store, teams = self._store, self._teams.by_name
        for row in await jobs.abandoned(store, teams):
            is_ours = any(shift.job.thread_id == row.id for shift in self._shifts.values())
            if not is_ours and time.monotonic() - self._trouble_at > _RESPITE_SECONDS:
                with contextlib.suppress(ThreadNotFound):
                    await jobs.recover(store, row)
        await jobs.queue_expired(store, teams)
        await fire_due(store, teams)

    async def _list_teams(self) -> None:
        if self._lister:
            self._teams.given = _by_name(await call(self._lister))
        await self._teams.refresh()

    def _note_trouble(self, error: StoreError) -> None:
        if time.monotonic() - self._trouble_at > _RESPITE_SECONDS:
            log.warning("%s Trying again.", error)
        self._trouble_at = time.monotonic()


def _by_name(teams: Teams) -> dict[str, Team]:
    if isinstance(teams, str) or not isinstance(teams, Iterable):
        teams = [teams]
    named: dict[str, Team] = {}
    for team in teams:
        if not isinstance(team, Team):
            raise DefinitionError(f"A worker works for teams, and {team!r:.80} is not one.")
        if named.setdefault(team.name, team) is not team:
            raise DefinitionError(f"Two of this worker's teams are named {team.name!r}.")
    return named


def _store_of(teams: Iterable[Team]) -> Store:
    stores = {team.storage for team in teams}
    if len(stores) != 1:
        found = ", ".join(sorted(store.db.name for store in stores)) or "none yet"
        raise DefinitionError(f"A worker serves one store, and its teams have: {found}. Name one.")
    return stores.pop()


@contextlib.contextmanager
def _stopped_by_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Two signals call `stop`. A third kills the process, for when a call never returns."""
    heard = []

    def hear(number: int, _: object) -> None:
        heard.append(number)
        if len(heard) == 2:
            for each in before:
                signal.signal(each, signal.SIG_DFL)
        stop()

    can_hear = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, hear) for n in (signal.SIGTERM, signal.SIGINT) if can_hear}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
