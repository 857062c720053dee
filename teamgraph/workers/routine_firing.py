"""Starting a thread for each routine that is due, once, however many workers try."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from teamgraph.checkpoints.driver import Queries, Row, among
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.new_thread import NewThread
from teamgraph.checkpoints.store import Store
from teamgraph.errors import StoreError
from teamgraph.runs.request import RunRequest
from teamgraph.runs.start import admit
from teamgraph.thread import Thread
from teamgraph.workers import schedules
from teamgraph.workers.jobs import reason_for
from teamgraph.workers.routine import COLUMNS, Routine, routine_from

if TYPE_CHECKING:
    from teamgraph.team import Team

log = logging.getLogger("teamgraph.workers")

_TeamOfUser = Callable[[str, str | None], Awaitable["Team"]]


async def fire_due(
    store: Store,
    teams: Mapping[str, Team],
    now: float | None = None,
    team_of_user: _TeamOfUser | None = None,
) -> list[Thread]:
    """However many of its times a routine has missed, it fires once.

    `team_of_user` finds the team by its name and the routine's owner, where names are each user's.
    """

    async def by_name(name: str, _: str | None) -> Team:
        return teams[name]

    clock = store.db.now if now is None else repr(now)
    due = await store.db.rows(
        f"select {COLUMNS}, {clock} from routines"
        f" where next_at <= (select {clock}) and paused = 0 and team in {among(teams)}"
        " order by next_at",
        *teams,
    )
    threads = []
    for row in due:
        routine = routine_from(row[:-1])
        thread = await _fire(store, team_of_user or by_name, routine, row[-1])
        if thread:
            threads.append(thread)
    return threads


async def _fire(store: Store, team_of: _TeamOfUser, routine: Routine, now: float) -> Thread | None:
    request = RunRequest.read(routine.team, routine.task, user_id=routine.user_id)
    journal = _RoutineJournal(store, request.thread_id, routine, now)
    try:
        team = await team_of(routine.team, routine.user_id)
        await admit(
            journal, team.bound, dataclasses.replace(request, origin=routine.origin), "queue"
        )
    except _AlreadyFired:
        return None
    except StoreError:
        raise
    except Exception as error:
        if await _advance(store.db, routine, now, error=reason_for(error)):
            log.error("The routine %r started no thread: %r", routine.name, reason_for(error))
        return None
    log.info("The routine %r started the thread %r.", routine.name, request.thread_id)
    return Thread(store, journal.row, team.bound)


async def _advance(
    db: Queries,
    routine: Routine,
    now: float,
    thread_id: str | None = None,
    error: str | None = None,
) -> list[Row]:
    """Move a routine on to its next time. No row, if it has been moved or changed meanwhile."""
    assert routine.next_at
    return await db.rows(
        "update routines set next_at = ?, last_at = ?, last_thread = ?, error = ?"
        " where id = ? and next_at = ? and task = ? and paused = 0 returning id",
        schedules.next_time(routine.cron, routine.timezone, now),
        now,
        thread_id,
        error,
        routine.id,
        routine.next_at.timestamp(),
        routine.task,
    )


class _AlreadyFired(Exception):
    pass


class _RoutineJournal(Journal):
    """Makes a thread and moves its routine on in one transaction: both happen, or neither."""

    def __init__(self, store: Store, thread_id: str, routine: Routine, now: float) -> None:
        super().__init__(store, thread_id)
        self._routine, self._fired_at = routine, now

    @asynccontextmanager
    async def locked(self, create: NewThread | None = None) -> AsyncIterator[Queries]:
        async with super().locked(create) as tx:
            if not await _advance(tx, self._routine, self._fired_at, self.thread.id):
                raise _AlreadyFired
            yield tx
