"""Giving notices to `notify` hooks: at least once, and again after each failure."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from teamgraph.background import call, is_cancelling
from teamgraph.checkpoints import outbox
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.outbox import Notice, Receiver
from teamgraph.checkpoints.store import Store
from teamgraph.errors import StoreError
from teamgraph.nodes.hooks import hook_name
from teamgraph.spec.hooks import Hook
from teamgraph.spec.output import parse_output
from teamgraph.state import events
from teamgraph.state.event_builder import EventBuilder, numbered
from teamgraph.state.events import Event
from teamgraph.state.records import Record
from teamgraph.state.values import Path

HOOK_SECONDS = 60.0
"""A call that takes longer has failed. It is less than `outbox.HELD_SECONDS`."""
FIRST_DELAY, LONGEST_DELAY = 0.05, 300.0
_BATCH = 100
_THREADS_AT_ONCE = 10

log = logging.getLogger("teamgraph")


@dataclass(frozen=True)
class NotifyHook:
    function: Hook
    paths: tuple[Path, ...]
    """Of each team or agent that has it, from below the outermost team."""

    def wants(self, event: Event) -> bool:
        """The end of the run, and what is asked inside one of its owners."""
        if not isinstance(event, events.Required | events.Expired):
            return True
        return any(event.path[1:][: len(path)] == path for path in self.paths)


TeamHooks = Mapping[Receiver, Sequence[NotifyHook]]


def event_of(journal: Journal, record: Record) -> Event:
    """Of a notable record that has just been reduced."""
    [event] = EventBuilder(journal.thread, parse_output, journal.open_file).events_of(record)
    return event


def delay_after(tries: int) -> float:
    return min(FIRST_DELAY * 4.0 ** min(tries - 1, 10), LONGEST_DELAY)


async def deliver(
    store: Store, notice: Notice, hooks: Sequence[NotifyHook], event: Event | None = None
) -> bool:
    """Make one try. False if it failed, and is due again later. Without `event`, that is read."""
    done = await outbox.take(store.db, notice)
    if done is None:
        return True
    try:
        is_delivered = await _give(event or await _stored_event(store, notice), hooks, notice, done)
    except asyncio.CancelledError:
        with contextlib.suppress(StoreError):
            await outbox.put_back(store.db, notice, done, 0)
        raise
    except Exception as error:
        log.error("An event of the thread %r cannot be read: %r", notice.thread_id, error)
        is_delivered = False
    if is_delivered:
        await outbox.remove(store.db, notice)
    else:
        await outbox.put_back(store.db, notice, done, delay_after(notice.tries))
    return is_delivered


async def _give(event: Event, hooks: Sequence[NotifyHook], notice: Notice, done: set[str]) -> bool:
    """Call the hooks that are not in `done`, at once, and add each that succeeds."""

    async def give(key: str, hook: NotifyHook) -> None:
        try:
            async with asyncio.timeout(HOOK_SECONDS):
                await call(hook.function, event)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if is_cancelling():
                raise
            log.error(
                "The notify hook %s failed on %s of the thread %r, and will be tried again: %r",
                hook_name(hook.function),
                event.type,
                event.thread_id,
                error,
                exc_info=notice.tries == 1,
            )
        else:
            done.add(key)

    keyed = {f"{place} {hook_name(hook.function)}": hook for place, hook in enumerate(hooks)}
    wanted = {key for key, hook in keyed.items() if hook.wants(event)}
    calls = (give(key, hook) for key, hook in keyed.items() if key in wanted - done)
    await asyncio.gather(*calls)
    return wanted <= done


class _EventReader:
    def __init__(self, journal: Journal, seq: int) -> None:
        self._journal, self._seq = journal, seq
        self.found: list[Event] = []

    def added(self, record: Record) -> None:
        if record.seq == self._seq:
            self.found = numbered([event_of(self._journal, record)], record.seq)

    def committed(self) -> None:
        pass


async def _stored_event(store: Store, notice: Notice) -> Event:
    journal = Journal(store, notice.thread_id)
    reader = _EventReader(journal, notice.seq)
    journal.observers.append(reader)
    await journal.refresh()
    return reader.found[0]


async def deliver_due(store: Store, teams: Mapping[str, TeamHooks]) -> None:
    """Try each of these teams' notices that is due, or whose process has died."""
    if not teams:
        return
    await outbox.free_abandoned(store.db)
    for receiver in Receiver:
        hooks = {name: team[receiver] for name, team in teams.items() if receiver in team}
        while hooks:
            notices = await outbox.due(store.db, receiver, hooks, _BATCH)
            has_delivered = await _deliver_batch(store, notices, hooks)
            if len(notices) < _BATCH or not has_delivered:
                break


async def _deliver_batch(
    store: Store, notices: Sequence[Notice], hooks: Mapping[str, Sequence[NotifyHook]]
) -> bool:
    """Several threads at once, and each thread's in order. Whether any was delivered."""
    by_thread = defaultdict(list)
    for notice in sorted(notices, key=lambda notice: notice.seq):
        by_thread[notice.thread].append(notice)
    places = asyncio.Semaphore(_THREADS_AT_ONCE)

    async def in_order(ours: list[Notice]) -> bool:
        async with places:
            delivered = [await deliver(store, notice, hooks[notice.team]) for notice in ours]
        return any(delivered)

    return any(await asyncio.gather(*map(in_order, by_thread.values())))
