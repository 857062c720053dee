"""Reading a thread's events, also while another process runs it."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from typing import Generic

from teamgraph.background import iterate
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.store import Store
from teamgraph.errors import InvalidInput, ThreadNotFound
from teamgraph.runs.stream import one_by_one
from teamgraph.spec.output import parse_output
from teamgraph.state.event_builder import STRIDE, EventBuilder, numbered
from teamgraph.state.events import Event, EventOf
from teamgraph.state.records import Record
from teamgraph.state.results import Output

_POLL_SECONDS = 0.2


class Events(Generic[Output]):
    """A thread's events after some `seq`. Read it with `for` or with `async for`."""

    def __init__(self, store: Store, thread_id: str, after: int, follow: bool) -> None:
        if not isinstance(after, int):
            raise InvalidInput(f"`after` is the `seq` of an event, not {after!r}.")
        self._arguments = store, thread_id, after, follow
        self._iterator: Iterator[Event] | None = None

    def __iter__(self) -> Iterator[EventOf[Output]]:
        return iterate(self.batches())

    def __next__(self) -> EventOf[Output]:
        self._iterator = self._iterator or iter(self)
        return next(self._iterator)

    def __aiter__(self) -> AsyncIterator[EventOf[Output]]:
        return one_by_one(self.batches())

    def batches(self) -> AsyncGenerator[list[Event], None]:
        return _Reader(*self._arguments).batches()


class _Reader:
    def __init__(self, store: Store, thread_id: str, after: int, follow: bool) -> None:
        self._journal = Journal(store, thread_id)
        self._journal.observers.append(self)
        self._thread = self._journal.thread
        self._builder = EventBuilder(self._thread, parse_output, self._journal.open_file)
        self._after, self._follow = after, follow
        self._ready: list[Event] = []

    def added(self, record: Record) -> None:
        if self._journal.thread is self._thread:  # and not a new one under its id
            self._offer(numbered(self._builder.events_of(record), record.seq))

    def committed(self) -> None:
        pass

    def _offer(self, events: list[Event]) -> None:
        for event in events:
            if event.seq > self._after:
                self._after = event.seq
                self._ready.append(event)

    async def batches(self) -> AsyncGenerator[list[Event], None]:
        """Following ends once nothing is running or queued."""
        journal = self._journal
        await journal.refresh()
        with journal.store.notifier.follow(journal.row.number) as queue:
            while True:
                if self._ready:
                    ready, self._ready = self._ready, []
                    yield ready
                if not (self._follow and self._is_under_way()):
                    return
                await self._read(await _notifications(queue))

    async def _read(self, notifications: list[int | Event]) -> None:
        """Each notification is a committed record's `seq`, or an event that has no record."""
        journal, last_seq = self._journal, 0
        # Read no further than was notified, or pieces of text that are on their way come late.
        for item in notifications:
            if isinstance(item, int):
                last_seq = max(last_seq, item)
            else:
                await journal.catch_up(item.seq // STRIDE)
                self._offer([item])
        await journal.catch_up(last_seq)
        if not notifications or journal.thread.run.ended:
            await journal.refresh()

    def _is_under_way(self) -> bool:
        """A submitted run is, even while it passes from a dead worker to the next."""
        row = self._journal.row
        if self._journal.thread is not self._thread:
            raise ThreadNotFound(f"The thread {row.id!r} was deleted.", thread_id=row.id)
        return row.tries is not None or row.true_status in ("running", "queued")


async def _notifications(queue: asyncio.Queue[int | Event]) -> list[int | Event]:
    """All that have come, after a short wait for the first."""
    items = []
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_POLL_SECONDS):
            items.append(await queue.get())
    items += (queue.get_nowait() for _ in range(queue.qsize()))
    return items
