"""A run's notices: who is to have them, and delivering them while it goes on."""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import AsyncIterator, Coroutine, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.outbox import Notice, Receiver, is_notable
from teamgraph.checkpoints.store import Store
from teamgraph.checkpoints.worker_threads import must_leave_loop
from teamgraph.errors import DefinitionError, StoreError
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.hooks import hook_name
from teamgraph.runs import delivery
from teamgraph.runs.delivery import NotifyHook, TeamHooks
from teamgraph.spec.team import TeamSpec
from teamgraph.state.event_builder import numbered
from teamgraph.state.events import Event
from teamgraph.state.records import Record

WAIT_SECONDS = 10.0
"""For how long a run that has ended waits for one delivery."""
_QUICK_TRIES = 3
"""Those that the run waits for."""
_OWN_TRIES = 10
"""After these, a notice is left to a worker, a server or the team's next run."""

_hooks: WeakKeyDictionary[TeamSpec, list[NotifyHook]] = WeakKeyDictionary()
_tasks: set[asyncio.Task[None]] = set()  # a loop holds its tasks only weakly

log = logging.getLogger("teamgraph")


def hooks_of(store: Store, team: TeamSpec) -> TeamHooks:
    """What this process can deliver a team's notices to."""
    hooks = {}
    if store.notifies and _notify_hooks(team):
        hooks[Receiver.HOOKS] = _notify_hooks(team)
    if store.notifies and store.webhook:
        hooks[Receiver.WEBHOOK] = [NotifyHook(store.webhook, ((),))]
    return hooks


def _notify_hooks(team: TeamSpec) -> list[NotifyHook]:
    """Each function once, however many members have it."""
    if team not in _hooks:
        given = [(f, path[1:]) for path, part in team.walk() for f in part.hooks.notify]
        hooks: list[NotifyHook] = []
        for function, _ in given:
            if all(hook.function != function for hook in hooks):
                paths = tuple(path for other, path in given if other == function)
                hooks.append(NotifyHook(function, paths))
        _hooks[team] = hooks
    return _hooks[team]


def check_notify_hooks(team: BoundTeam, as_run: BoundTeam) -> None:
    """Refuse hooks that another process could not find, to deliver to them after a crash."""
    if as_run is team:
        return
    known = [hook.function for hook in _notify_hooks(team.spec)]
    for hook in _notify_hooks(as_run.spec):
        if hook.function not in known:
            raise DefinitionError(
                f"The notify hook {hook_name(hook.function)} is on a member that is known only "
                f"during a run, so it could not be told after a crash. Give it to "
                f"{team.spec.name!r} instead."
            )


def subscribe(journal: Journal, team: BoundTeam, *, is_new_run: bool = False) -> None:
    """Have all who write to this run leave notices for the team's hooks. Only inside `locked`."""
    set_receivers(journal, hooks_of(journal.store, team.spec), is_new_run=is_new_run)


def set_receivers(journal: Journal, hooks: TeamHooks, *, is_new_run: bool = False) -> None:
    row = journal.row
    receivers: int = sum(hooks)
    if not is_new_run:
        receivers |= row.notifies
    if receivers != row.notifies:
        row.notifies = receivers  # already for the records of this commit
        journal.set(notifies=receivers)


@contextlib.asynccontextmanager
async def delivering(journal: Journal, team: BoundTeam) -> AsyncIterator[None]:
    """Deliver the notices that a journal writes inside, and wait for them unless cancelled."""
    notices = RunNotices.start(journal, team)
    try:
        yield
    except asyncio.CancelledError:
        notices = None
        raise
    finally:
        if notices:
            await notices.finish()


class RunNotices:
    """Delivers the notices that one journal writes, in order, and the team's overdue ones."""

    def __init__(self, journal: Journal, hooks: TeamHooks) -> None:
        self._journal, self._hooks = journal, hooks
        self._uncommitted: list[tuple[Record, Event]] = []
        self._in_order = {receiver: asyncio.Lock() for receiver in hooks}
        self._awaited: list[asyncio.Task[None]] = []
        self._leaves_loop = must_leave_loop.get()

    @classmethod
    def start(cls, journal: Journal, team: BoundTeam) -> "RunNotices | None":
        """`None` if there is nobody to tell."""
        hooks = hooks_of(journal.store, team.spec)
        if not hooks:
            return None
        notices = cls(journal, hooks)
        journal.observers.append(notices)
        journal.delivers_to = sum(hooks)
        overdue = delivery.deliver_due(journal.store, {team.spec.name: hooks})
        notices._awaited.append(notices._spawn(overdue))
        return notices

    async def finish(self) -> None:
        """Wait for the deliveries, for as long as they keep ending. Any others go on afterwards."""
        pending = set(self._awaited)
        while pending:
            done, pending = await asyncio.wait(
                pending, timeout=WAIT_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            if not done:
                thread_id = self._journal.thread.id
                log.warning("The thread %r does not wait any longer for a notify hook.", thread_id)
                return

    def added(self, record: Record) -> None:
        is_own = not record.seq
        if is_own and is_notable(record.body):
            self._uncommitted.append((record, delivery.event_of(self._journal, record)))

    def committed(self) -> None:
        while self._uncommitted and self._uncommitted[0][0].seq:
            record, event = self._uncommitted.pop(0)
            numbered([event], record.seq)
            row = self._journal.row
            for receiver in self._hooks:
                notice = Notice(row.team, row.id, row.number, record.seq, receiver)
                self._awaited.append(self._spawn(self._deliver(notice, event)))

    async def _deliver(self, notice: Notice, event: Event) -> None:
        store, receiver = self._journal.store, Receiver(notice.receiver)
        hooks = self._hooks[receiver]
        async with self._in_order[receiver]:
            is_delivered = await delivery.deliver(store, notice, hooks, event)
        if not (is_delivered or await _retry(store, notice, hooks, event, _QUICK_TRIES)):
            self._spawn(_retry(store, notice, hooks, None, _OWN_TRIES))

    def _spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[None]:
        context = contextvars.Context()  # a hook is no part of the node that happened to commit
        context.run(must_leave_loop.set, self._leaves_loop)
        task = asyncio.create_task(_logging_outage(work), context=context)
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)
        task.add_done_callback(lambda _: work.close())  # in case it was cancelled before it began
        return task


async def _retry(
    store: Store, notice: Notice, hooks: Sequence[NotifyHook], event: Event | None, tries: int
) -> bool:
    """Until it is delivered, or has had so many tries in all."""
    while notice.tries < tries:
        await asyncio.sleep(delivery.delay_after(notice.tries))
        if await delivery.deliver(store, notice, hooks, event):
            return True
    return False


async def _logging_outage(work: Coroutine[Any, Any, object]) -> None:
    try:
        await work
    except StoreError as error:
        log.warning("An event is left to be delivered later. %s", error)
