"""Runs as background tasks, so that they outlive the request that started them."""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import AsyncGenerator
from typing import Unpack

from teamgraph.checkpoints.owners import this_process
from teamgraph.errors import RunFailed, TeamGraphError
from teamgraph.runs.stream import one_by_one
from teamgraph.state import events
from teamgraph.state.events import Event
from teamgraph.state.requirements import Decision
from teamgraph.state.results import RunResult
from teamgraph.team import Team
from teamgraph.views.drafts import Drafts
from teamgraph.views.run_requests import PreparedRun, RunOptions, Task
from teamgraph.views.thread_reader import ThreadReader

_LOOK_EVERY = 0.01
_TIME_TO_REFUSE = 0.05
"""For our decision, if the recorded one is someone else's that says the same."""
_TIME_TO_FINISH = 10
log = logging.getLogger("teamgraph.web")


class Job:
    """One call of `astream`, read to its end whether or not anyone listens."""

    def __init__(self, team: Team, thread_id: str, stream: AsyncGenerator[Event, None]) -> None:
        self.team, self.thread_id = team, thread_id
        self.drafts = Drafts()
        self.begun = asyncio.Event()
        self._unread: list[Event] | None = []
        self._has_news = asyncio.Event()
        # A fresh context, or the run would be traced as a part of a request that it outlives.
        self.task = asyncio.create_task(self._drain(stream), context=contextvars.Context())
        self.task.add_done_callback(lambda _: self._has_news.set())

    async def _drain(self, stream: AsyncGenerator[Event, None]) -> RunResult:
        async for event in stream:
            self.begun.set()
            self.drafts.add(event)
            if self._unread is not None:
                self._unread.append(event)
                self._has_news.set()
        assert isinstance(event, events.RunEnded)
        return event.result

    def leave(self) -> None:
        """Nobody will read its events."""
        self._unread = None

    def events(self) -> AsyncGenerator[Event, None]:
        """All its events, once. A failed run ends with `run_failed`; other errors are raised."""
        return one_by_one(self.batches())

    async def batches(self) -> AsyncGenerator[list[Event], None]:
        """As `events`, with all that have come since the last batch, to be sent in one write."""
        try:
            while self._unread is not None:
                if self._unread:
                    batch, self._unread = self._unread, []
                    yield batch
                elif self.task.done():
                    break
                else:
                    self._has_news.clear()
                    await self._has_news.wait()
        finally:
            self.leave()
        with contextlib.suppress(RunFailed):
            await self.result()

    async def result(self) -> RunResult:
        self.leave()
        return await asyncio.shield(self.task)

    async def status(self) -> str:
        """How it ends, for a caller who may be told no more."""
        try:
            return (await self.result()).status
        except RunFailed:
            return "failed"


class Runner:
    def __init__(self) -> None:
        self._jobs: set[Job] = set()
        self._stopping: set[asyncio.Task[None]] = set()

    async def start(self, team: Team, task: Task, **options: Unpack[RunOptions]) -> Job:
        """Returns once the thread has taken the task, and raises if it refuses."""
        return await self.start_prepared(PreparedRun(team, task, **options))

    async def start_prepared(self, run: PreparedRun) -> Job:
        reader = await _reader_before_decision(run)
        job = Job(run.team, run.thread_id, run.stream())
        self._jobs.add(job)
        job.task.add_done_callback(lambda _: self._ended(job))
        signs: list[asyncio.Task[object]] = [asyncio.create_task(job.begun.wait())]
        if reader:
            signs.append(asyncio.create_task(_until_recorded(reader, run.decisions[0])))
        try:
            await asyncio.wait([*signs, job.task], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for sign in signs:
                sign.cancel()
        if job.task.done() and not job.begun.is_set():
            job.task.result()
        return job

    def _ended(self, job: Job) -> None:
        self._jobs.discard(job)
        if job.task.cancelled():
            return
        error = job.task.exception()
        if error and job.begun.is_set() and not isinstance(error, RunFailed):
            log.error("The run of the thread %r broke off.", job.thread_id, exc_info=error)

    def drafts(self, team: str, thread_id: str) -> list[Drafts]:
        """The replies that this process is writing in a thread, each from its first word."""
        return [j.drafts for j in self._jobs if (j.team.name, j.thread_id) == (team, thread_id)]

    def stop(self, job: Job) -> None:
        """Cancel a job's run, if it is still going. The calls that have started may finish."""

        async def cancel() -> None:
            with contextlib.suppress(TeamGraphError):
                row = await job.team.storage.row(job.thread_id)
                is_run_here = row and row.owner == this_process()  # a message may only be waiting
                if is_run_here and job.begun.is_set() and not job.task.done():
                    await job.team.acancel(job.thread_id, graceful=True)

        stopping = asyncio.create_task(cancel())
        self._stopping.add(stopping)
        stopping.add_done_callback(self._stopping.discard)

    async def close(self) -> None:
        for job in self._jobs:
            self.stop(job)
        tasks = [job.task for job in self._jobs]
        if tasks:
            await asyncio.wait(tasks, timeout=_TIME_TO_FINISH)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _reader_before_decision(run: PreparedRun) -> ThreadReader | None:
    """The thread, if the request starts with a decision that has not been made before."""
    if not run.decisions:
        return None
    row = await run.team.storage.row(run.thread_id)
    if row is None:
        return None
    reader = ThreadReader(run.team.storage, row)
    await reader.refresh()
    if reader.decision(run.decisions[0].id):
        return None
    return reader


async def _until_recorded(reader: ThreadReader, decision: Decision) -> None:
    """A decision for a thread that is running gives no event, so look for it in the store."""
    while True:
        await asyncio.sleep(_LOOK_EVERY)
        await reader.refresh()
        recorded = reader.decision(decision.id)
        if recorded and recorded.action == decision.action:
            await asyncio.sleep(_TIME_TO_REFUSE)
            return
