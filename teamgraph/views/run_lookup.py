"""Where each run of a thread stands, for protocols whose clients ask about one run."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from teamgraph.runs.follow import Events
from teamgraph.spec.output import parse_output
from teamgraph.state import events
from teamgraph.state.event_builder import STRIDE
from teamgraph.state.events import Event
from teamgraph.state.files import File
from teamgraph.state.requirements import Requirement
from teamgraph.state.results import RunResult
from teamgraph.state.run_results import result_of
from teamgraph.state.tree import Run
from teamgraph.views.thread_reader import ThreadReader


@dataclass(frozen=True, slots=True)
class RunView:
    """One run, as it was when its thread was read."""

    id: str
    thread_id: str
    task: str
    status: str
    """As `Thread.status`."""
    reason: str
    """Why it failed, stopped or was cancelled."""
    result: RunResult | None
    """Only once it has completed or stopped."""
    requirements: list[Requirement]
    """Those that can be decided now."""
    has_decisions: bool
    """While it is paused: whether any of its requirements has been decided."""
    changed_at: float

    @property
    def is_working(self) -> bool:
        return self.status in ("running", "queued")

    async def files(self) -> list[File]:
        """Those that it made, with their bytes, which are read from the store only now."""
        if self.result is None or not self.result.files:
            return []
        stored = self.result.files
        return await asyncio.to_thread(
            lambda: [File(file.data, file.name, file.media_type, file.url) for file in stored]
        )


class RunLookup:
    """Answers as of the reader's last `refresh`."""

    def __init__(self, reader: ThreadReader) -> None:
        self._reader = reader

    def all(self) -> list[RunView]:
        return [self._view(run) for run in self._reader.journal.thread.runs]

    def latest(self) -> RunView:
        return self._view(self._reader.journal.thread.run)

    def find(self, run_id: str) -> RunView | None:
        """The run that a request with this `run_id` started or answered."""
        run = self._reader.journal.thread.requests.get(run_id)
        return self._view(run) if run else None

    async def follow(self, run: RunView) -> AsyncGenerator[Event, None]:
        """A run's events from here on, until it pauses or ends, whichever process runs it."""
        if not run.is_working:
            return
        after = self._reader.version * STRIDE
        batches = Events(self._reader.journal.store, run.thread_id, after, True).batches()
        async with contextlib.aclosing(batches):
            async for batch in batches:
                for event in batch:
                    if event.run_id != run.id:
                        continue
                    if isinstance(event, events.RunEnded | events.RunFailure):
                        return
                    yield event

    def _view(self, run: Run) -> RunView:
        reader, thread = self._reader, self._reader.journal.thread
        status, changed_at = run.status, run.resumed_at
        if run is thread.run:
            status, changed_at = reader.status, reader.row.updated_at
        has_result = run.ended is not None and status in ("completed", "stopped")
        return RunView(
            id=run.id,
            thread_id=thread.id,
            task=run.opened.task,
            status=status,
            reason=(run.ended and run.ended.reason) or "",
            result=result_of(run, thread.id, parse_output, reader.journal.open_file)
            if has_result
            else None,
            requirements=reader.requirements if status == "paused" else [],
            has_decisions=status == "paused" and self._has_decisions(run),
            changed_at=changed_at,
        )

    def _has_decisions(self, run: Run) -> bool:
        decided = self._reader.journal.thread.decided.values()
        return any(asked.key.is_inside(run.key) for asked in decided)
