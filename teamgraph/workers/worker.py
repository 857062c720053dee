"""A process's share of the work that waits in a store."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator

from teamgraph.agent import Agent
from teamgraph.background import call, end_tasks, wait
from teamgraph.checkpoints.connect import Location
from teamgraph.checkpoints.store import Store
from teamgraph.errors import DefinitionError, StoreError, ThreadNotFound
from teamgraph.recall.conversations import index_quiet_threads, was_searched
from teamgraph.runs.delivery import TeamHooks, deliver_due
from teamgraph.runs.ending import MOST_TRIES
from teamgraph.runs.notices import hooks_of
from teamgraph.spec.options import ModelSource
from teamgraph.team import Team, Teams, team_of
from teamgraph.workers import jobs, unattended
from teamgraph.workers.job_runs import JobRun
from teamgraph.workers.queues import Queue, queue_for
from teamgraph.workers.routine_firing import fire_due
from teamgraph.workers.teams import TeamFor, WorkerTeams

_MAINTAIN_EVERY = 1.0
_INDEX_EVERY = 60.0
_IDLE_SECONDS = 0.05
"""After finding no job. Each new job wakes every worker, and they must not all ask each time."""
_LAST_TRY_SECONDS = 5.0
"""For how long a run that was cut off twice has a worker to itself."""
_GRACE_SECONDS = 6.0
"""After an outage every lease looks lapsed. This lets live workers renew theirs."""

log = logging.getLogger("teamgraph.workers")


class Worker:
    """Runs submitted threads and those of dead workers, expires approvals and fires routines.

    It also delivers the events that its teams' `notify` hooks have yet to get.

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

    Examples:
        >>> import asyncio
        >>> from teamgraph import Agent
        >>> from teamgraph.testing import AutoModel
        >>> from teamgraph.workers import Worker
        >>> writer = Agent("writer", model=AutoModel(), store="jobs.db")
        >>> thread = writer.submit("Write a note")
        >>> async def main():
        ...     worker = Worker(writer)
        ...     serving = asyncio.create_task(worker.serve())
        ...     print((await thread.await_result()).content)
        ...     worker.stop()
        ...     await serving
        >>> asyncio.run(main())
        Done by writer.
    """

    def __init__(
        self,
        teams: Teams | Callable[[], Teams | Awaitable[Teams]],
        *,
        store: Location | Store = None,
        concurrency: int = 10,
        deps: object = None,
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
        self._list_given: Callable[[], Teams | Awaitable[Teams]] | None = None
        given: dict[str, Team] = {}
        if callable(teams):
            self._list_given = teams
        else:
            given = _by_name(teams)
        if not (given or self._list_given) and store is None:
            raise DefinitionError("A worker needs at least one team, or a store.")
        self._store = _store_of(given.values()) if store is None else Store.at(store)
        self._teams = WorkerTeams(self._store, given, model, team_for)
        self._concurrency, self._deps, self._drain = concurrency, deps, drain
        self._job_runs: dict[asyncio.Task[None], JobRun] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._changed = asyncio.Event()
        """Set when a job comes, a run ends, or the worker is told to stop."""
        self._stop_at: float | None = None
        self._is_delivering = False
        self._last_outage_at = float("-inf")

    def run(self) -> None:
        """Serve until SIGTERM or Ctrl-C, and drain. A second signal cuts the `drain` time short."""
        with _stopped_by_signals(self.stop):
            wait(self.serve())

    def stop(self) -> None:
        """Take no more work, and drain. Call it again to hand all runs over now. Thread-safe."""
        seconds = 0 if self._is_stopping else self._drain
        self._stop_at = time.monotonic() + seconds
        loop = self._loop
        if loop:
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
        background_tasks: list[asyncio.Task[None]] = []
        try:
            await queue.open(self._changed.set)
            await self._list_teams()
            log.info("Working for %s on %s.", list(self._teams.by_name), self._store.db.name)
            background_tasks += map(asyncio.create_task, self._chores(queue))
            await self._take_jobs(queue)
            await self._let_runs_finish()
        finally:
            await self._hand_over_all()
            await end_tasks(*background_tasks)
            await queue.close()
            self._loop = self._stop_at = None

    async def _let_runs_finish(self) -> None:
        log.info("Draining. Runs at work: %d.", len(self._job_runs))
        while self._job_runs or self._is_delivering:
            seconds_left = (self._stop_at or 0) - time.monotonic()
            if seconds_left <= 0:
                return
            await self._wait_for_change(seconds_left)

    async def _take_jobs(self, queue: Queue) -> None:
        while True:
            await self._wait_until(
                lambda: self._is_stopping or len(self._job_runs) < self._concurrency
            )
            if self._is_stopping:
                return
            try:
                await self._take_job(queue)
            except StoreError as error:
                self._note_outage(error)
                await self._wait_for_change(_MAINTAIN_EVERY)

    async def _take_job(self, queue: Queue) -> None:
        teams = self._teams.by_name
        job = await queue.fetch(teams)
        if job is None:
            await asyncio.sleep(_IDLE_SECONDS)
            await self._wait_for_change(queue.poll_every - _IDLE_SECONDS)
            return
        # Nobody knows which of a dead worker's runs killed it, so a last try is made alone.
        is_last_try = job.tries >= MOST_TRIES - 1
        if is_last_try:
            await self._hand_over_all()
        receivers = sum(hooks_of(self._store, teams[job.team]))
        is_ours = await jobs.reserve(self._store, job, receivers)
        # First, so that a run that kills the process leaves no job behind.
        await queue.acknowledge()
        if is_ours:
            job_run = JobRun(job, seconds=_LAST_TRY_SECONDS if is_last_try else None)
            work = job_run.work(self._store, teams[job.team], self._deps, self._teams)
            task = asyncio.create_task(work)
            self._job_runs[task] = job_run
            task.add_done_callback(self._end_job_run)
        if is_last_try:
            await self._wait_until(lambda: self._is_stopping or not self._job_runs)

    def _end_job_run(self, task: asyncio.Task[None]) -> None:
        del self._job_runs[task]
        self._changed.set()

    async def _hand_over_all(self) -> None:
        for job_run in self._job_runs.values():
            job_run.hand_over()
        await self._wait_until(lambda: not self._job_runs)

    @property
    def _is_stopping(self) -> bool:
        return self._stop_at is not None

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._wait_for_change(None)

    async def _wait_for_change(self, seconds: float | None) -> None:
        """Wait until something changes, for so long at most."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()
        self._changed.clear()

    def _chores(self, queue: Queue) -> list[Coroutine[None, None, None]]:
        """Each goes at its own pace, so that a slow hook holds up no lease and no routine."""
        upkeep = (
            self._renew_reservations,
            queue.maintain,
            self._record_unattended,
            self._queue_work,
            self._list_teams,
        )
        return [
            self._repeat(upkeep, _MAINTAIN_EVERY),
            self._repeat([self._deliver_notices], _MAINTAIN_EVERY),
            self._repeat([self._index_threads], _INDEX_EVERY),
        ]

    async def _repeat(self, duties: Iterable[Callable[[], Awaitable[None]]], every: float) -> None:
        while True:
            for duty in duties:
                try:
                    await duty()
                except StoreError as error:
                    self._note_outage(error)
                except Exception:
                    log.exception("The worker met an error, and goes on.")
            await asyncio.sleep(every)

    @property
    def _hooks(self) -> dict[str, TeamHooks]:
        """Of the teams that have any."""
        hooks = {name: hooks_of(self._store, team) for name, team in self._teams.by_name.items()}
        return {name: found for name, found in hooks.items() if found}

    async def _deliver_notices(self) -> None:
        hooks = self._hooks
        if self._is_stopping or not hooks:
            return
        self._is_delivering = True  # a drain waits for it, or the events would come again
        try:
            await deliver_due(self._store, hooks)
        finally:
            self._is_delivering = False
            if self._is_stopping:
                self._changed.set()

    async def _record_unattended(self) -> None:
        hooks = self._hooks
        if not hooks:
            return
        await unattended.record_expiries(self._store, hooks)
        if not self._had_recent_outage:
            await unattended.record_cut_off_calls(self._store, hooks)

    async def _index_threads(self) -> None:
        store = self._store
        if store.offers_search or await was_searched(store.db):
            await index_quiet_threads(store.db, _INDEX_EVERY)

    async def _renew_reservations(self) -> None:
        if self._concurrency:
            self._store.notifier.keep_connected()
        for job_run in [job_run for job_run in self._job_runs.values() if job_run.runtime is None]:
            await jobs.stay_reserved(self._store, job_run.job)

    async def _queue_work(self) -> None:
        if self._is_stopping:
            return
        store, teams = self._store, self._teams.by_name
        for row in await jobs.abandoned(store, teams):
            is_ours = any(job_run.job.thread_id == row.id for job_run in self._job_runs.values())
            if not is_ours and not self._had_recent_outage:
                with contextlib.suppress(ThreadNotFound):
                    await jobs.recover(store, row)
        await jobs.queue_expired(store, teams)
        await fire_due(store, teams, team_of_user=self._teams.of_user)

    async def _list_teams(self) -> None:
        if self._list_given:
            self._teams.given = _by_name(await call(self._list_given))
        await self._teams.refresh()

    @property
    def _had_recent_outage(self) -> bool:
        return time.monotonic() - self._last_outage_at <= _GRACE_SECONDS

    def _note_outage(self, error: StoreError) -> None:
        if not self._had_recent_outage:
            log.warning("%s Trying again.", error)
        self._last_outage_at = time.monotonic()


def _by_name(teams: Teams) -> dict[str, Team]:
    if isinstance(teams, str) or not isinstance(teams, Iterable):
        teams = [teams]
    named: dict[str, Team] = {}
    for team in teams:
        if isinstance(team, Agent):
            team = team_of(team).replace(store=team.storage)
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
    received = []

    def handle(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 2:
            for each in old_handlers:
                signal.signal(each, signal.SIG_DFL)
        stop()

    old_handlers = {}
    if threading.current_thread() is threading.main_thread():  # no other may handle signals
        for number in (signal.SIGTERM, signal.SIGINT):
            old_handlers[number] = signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in old_handlers.items():
            signal.signal(number, handler)
