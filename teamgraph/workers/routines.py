"""Tasks that start a new thread on a schedule."""

from __future__ import annotations

import builtins
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

from teamgraph.background import wait
from teamgraph.checkpoints.driver import Queries
from teamgraph.errors import InvalidInput
from teamgraph.nodes.redactors import redactor_of
from teamgraph.runs.request import RunRequest, identifier
from teamgraph.thread import Thread
from teamgraph.workers import schedules
from teamgraph.workers.routine import COLUMNS, Routine, default_name, routine_from
from teamgraph.workers.routine_firing import fire_due

if TYPE_CHECKING:
    from teamgraph.team import Team

TextT = TypeVar("TextT", bound=str | None)


class _Definition(NamedTuple):
    """What makes two routines the same."""

    team: str
    name: str
    cron: str
    timezone: str
    task: str
    user_id: str | None

    @classmethod
    def read(
        cls, team: str, name: str | None, cron: str, timezone: str, task: str, user_id: str | None
    ) -> _Definition:
        if not isinstance(task, str) or "\0" in task:
            raise InvalidInput(f"A routine's task is text, not {task!r:.80}.")
        request = RunRequest.read(team, task, user_id=user_id)
        cron, timezone = schedules.read_cron(cron), schedules.read_timezone(timezone)
        task = str(request.text)
        name = identifier("name", name or None) or default_name(task)
        return cls(team, name, cron, timezone, task, request.user_id)

    @classmethod
    def of(cls, routine: Routine) -> _Definition:
        return cls(*(getattr(routine, name) for name in cls._fields))


def _id_for(definition: _Definition, routines: list[Routine]) -> str:
    """A new id comes from the definition, so that two processes that add it store it once."""
    for routine in routines:
        if _Definition.of(routine) == definition:
            return routine.id
    taken = {routine.id for routine in routines}  # by those that have been updated since
    routine_id = uuid.uuid5(uuid.NAMESPACE_OID, ascii(tuple(definition))).hex[:16]
    while routine_id in taken:
        routine_id = uuid.uuid5(uuid.NAMESPACE_OID, routine_id).hex[:16]
    return routine_id


class Routines:
    """A team's routines, kept in its store. Any `Worker` that has the team fires them.

    Args:
        team: Whose routines they are.

    Examples:
        >>> from teamgraph import Agent, Team
        >>> from teamgraph.testing import AutoModel
        >>> from teamgraph.workers import Routines
        >>> team = Team("news", [Agent("writer")], model=AutoModel(), store="news.db")
        >>> Routines(team).add("0 9 * * mon-fri", "Sum up the news").schedule
        'At 09:00 on Monday through Friday'
    """

    def __init__(self, team: Team) -> None:
        self._team = team

    def add(
        self,
        cron: str,
        task: str,
        *,
        timezone: str = "UTC",
        name: str | None = None,
        user_id: str | None = None,
        origin: str | None = None,
    ) -> Routine:
        """Start a new thread with this task at each time of a schedule.

        A routine that is already there is returned, so a program can add its own at each start.

        Args:
            cron: Five fields, such as `"0 9 * * mon-fri"`, or a shorthand such as `"@daily"`.
            task: The message that starts each thread.
            timezone: An IANA name, such as `"Europe/Paris"`.
            name: For lists. Without one, the start of the task.
            user_id: The owner of its threads.
            origin: Where the command line can find the team of its threads.
        """
        return wait(
            self.aadd(cron, task, timezone=timezone, name=name, user_id=user_id, origin=origin)
        )

    async def aadd(
        self,
        cron: str,
        task: str,
        *,
        timezone: str = "UTC",
        name: str | None = None,
        user_id: str | None = None,
        origin: str | None = None,
    ) -> Routine:
        """`add`, for async code."""
        name, task = self._redacted(name), self._redacted(task)
        definition = _Definition.read(self._team.name, name, cron, timezone, task, user_id)
        routine_id = _id_for(definition, await self.alist(user_id=user_id))
        db = self._team.storage.db
        [(now,)] = await db.rows(f"select {db.now}")
        [row] = await db.rows(
            f"insert into routines ({COLUMNS}) values ({'?, ' * 9}null, null, null, 0)"
            " on conflict (id) do update set origin = coalesce(excluded.origin, routines.origin)"
            f" returning {COLUMNS}",
            routine_id,
            *definition,
            origin,
            schedules.next_time(definition.cron, definition.timezone, now),
        )
        return routine_from(row)

    def list(self, *, user_id: str | None = None) -> builtins.list[Routine]:
        """List the team's routines, with the next to fire first and the paused last.

        Args:
            user_id: Only this user's. By default, everyone's.
        """
        return wait(self.alist(user_id=user_id))

    async def alist(self, *, user_id: str | None = None) -> builtins.list[Routine]:
        """`list`, for async code."""
        user_id = identifier("user_id", user_id)
        rows = await self._team.storage.db.rows(
            f"select {COLUMNS} from routines where team = ? and ? in ('', user_id)"
            " order by paused, next_at, name",
            *(self._team.name, user_id or ""),
        )
        return [routine_from(row) for row in rows]

    def update(
        self,
        id: str,
        *,
        cron: str | None = None,
        task: str | None = None,
        timezone: str | None = None,
        name: str | None = None,
    ) -> Routine:
        """Change what is given. The routine keeps its id and its owner, and stays paused if it is.

        Args:
            id: The routine's.
            cron: As for `add`. A new schedule counts from now.
            task: As for `add`.
            timezone: As for `add`.
            name: With `""`, it is named by the start of its task.
        """
        return wait(self.aupdate(id, cron=cron, task=task, timezone=timezone, name=name))

    async def aupdate(
        self,
        id: str,
        *,
        cron: str | None = None,
        task: str | None = None,
        timezone: str | None = None,
        name: str | None = None,
    ) -> Routine:
        """`update`, for async code."""
        name, task = self._redacted(name), self._redacted(task)
        changes = {"cron": cron, "task": task, "timezone": timezone, "name": name}
        given = {field: value for field, value in changes.items() if value is not None}
        async with self._locked(id) as (tx, old, now):
            unnamed = {} if old.is_named else {"name": ""}
            new = _Definition.read(**_Definition.of(old)._asdict() | unnamed | given)
            columns: dict[str, object] = new._asdict()
            if (new.cron, new.timezone) != (old.cron, old.timezone):
                columns["next_at"] = schedules.next_time(new.cron, new.timezone, now)
            routine = await _set(tx, old, **columns)
        await self._team.storage.db.purge()
        return routine

    def pause(self, id: str) -> Routine:
        """Start no thread until `resume`. Those that it has started go on.

        Args:
            id: The routine's.
        """
        return wait(self.apause(id))

    async def apause(self, id: str) -> Routine:
        """`pause`, for async code."""
        async with self._locked(id) as (tx, routine, _):
            return await _set(tx, routine, paused=1)

    def resume(self, id: str) -> Routine:
        """Go on from its next time. The times that it missed while paused are not made up.

        Args:
            id: The routine's.
        """
        return wait(self.aresume(id))

    async def aresume(self, id: str) -> Routine:
        """`resume`, for async code."""
        async with self._locked(id) as (tx, routine, now):
            if not routine.paused:
                return routine
            next_at = schedules.next_time(routine.cron, routine.timezone, now)
            return await _set(tx, routine, paused=0, next_at=next_at)

    def _redacted(self, text: TextT) -> TextT:
        """What the team's redact hooks keep of it. What is not text is refused later."""
        redact = redactor_of(self._team)
        if redact and text and isinstance(text, str):
            return cast(TextT, redact(text))
        return text

    @asynccontextmanager
    async def _locked(self, id: str) -> AsyncIterator[tuple[Queries, Routine, float]]:
        """A transaction, the routine, and the store's time."""
        db = self._team.storage.db
        sql = f"select {COLUMNS}, {db.now} from routines where team = ? and id = ? {db.for_update}"
        async with db.transaction() as tx:
            rows = await tx.rows(sql, self._team.name, identifier("id", id))
            if not rows:
                raise InvalidInput(f"{self._team.name!r} has no routine {id!r}.")
            yield tx, routine_from(rows[0][:-1]), rows[0][-1]

    def remove(self, id: str) -> None:
        """Delete a routine. The threads that it has started stay.

        Args:
            id: The routine's.
        """
        wait(self.aremove(id))

    async def aremove(self, id: str) -> None:
        """`remove`, for async code."""
        async with self._locked(id) as (tx, routine, _):
            await tx.rows("delete from routines where id = ?", routine.id)
        await self._team.storage.db.purge()

    def fire_due(self, now: datetime | None = None) -> builtins.list[Thread]:
        """Submit a thread for each routine that is due, by the store's clock or at `now`."""
        return wait(self.afire_due(now))

    async def afire_due(self, now: datetime | None = None) -> builtins.list[Thread]:
        """`fire_due`, for async code."""
        teams = {self._team.name: self._team}
        return await fire_due(self._team.storage, teams, now.timestamp() if now else None)


async def _set(tx: Queries, routine: Routine, **columns: object) -> Routine:
    assignments = ", ".join(f"{column} = ?" for column in columns)
    sql = f"update routines set {assignments} where id = ? returning {COLUMNS}"
    [row] = await tx.rows(sql, *columns.values(), routine.id)
    return routine_from(row)
