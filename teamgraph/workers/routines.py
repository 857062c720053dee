"""Tasks that start a new thread on a schedule."""

from __future__ import annotations

import builtins
import dataclasses
import logging
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast
from zoneinfo import ZoneInfo

from teamgraph.background import wait
from teamgraph.checkpoints.driver import Queries, Row, among
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.new_thread import NewThread
from teamgraph.checkpoints.store import Store
from teamgraph.errors import InvalidInput, StoreError
from teamgraph.nodes.redactors import redactor_of
from teamgraph.runs.request import RunRequest, identifier
from teamgraph.runs.start import admit
from teamgraph.state.values import Json
from teamgraph.thread import Thread
from teamgraph.workers import schedules
from teamgraph.workers.jobs import reason_for

if TYPE_CHECKING:
    from teamgraph.team import Team

log = logging.getLogger("teamgraph.workers")

TextT = TypeVar("TextT", bound=str | None)
_TeamOfUser = Callable[[str, str | None], Awaitable["Team"]]


@dataclass(frozen=True)
class Routine:
    """A stored task and its schedule. Its times are in its own time zone."""

    id: str
    """What `update`, `pause`, `resume` and `remove` take."""
    team: str
    """The name of the team that runs it."""
    name: str
    """For lists. By default, the start of its task."""
    cron: str
    """Its schedule, such as `0 9 * * mon-fri`."""
    timezone: str
    """The IANA name of the zone in which `cron` is read."""
    task: str
    """What each of its threads is asked."""
    user_id: str | None
    """The owner of its threads."""
    origin: str | None
    """Where the command line found its team."""
    next_at: datetime | None
    """When it fires next, or `None` while it is paused."""
    last_at: datetime | None = None
    """When it last fired."""
    last_thread: str | None = None
    """The id of the thread that it started then, if it did."""
    error: str | None = None
    """Why its last time started no thread, if it did not."""
    paused: bool = False
    """Whether it starts no threads until it is resumed."""

    @property
    def is_named(self) -> bool:
        """Whether it has a name of its own, and not just the start of its task."""
        return self.name != _default_name(self.task)

    @property
    def schedule(self) -> str:
        """`cron` in words, such as "At 09:00 on Monday through Friday"."""
        return schedules.in_words(self.cron)

    def to_dict(self) -> Json:
        """As JSON, with times in ISO 8601, and without the local paths in `origin`."""
        fields = dataclasses.asdict(self)
        fields["schedule"] = self.schedule
        del fields["origin"]
        for name in _TIMES:
            if fields[name] is not None:
                fields[name] = fields[name].isoformat()
        return fields


_FIELDS = [field.name for field in dataclasses.fields(Routine)]
_TIMES = ("next_at", "last_at")
_COLUMNS = ", ".join(_FIELDS)


def _routine_from(row: Row) -> Routine:
    fields = dict(zip(_FIELDS, row, strict=True))
    fields["paused"] = bool(fields["paused"])
    if fields["paused"]:
        fields["next_at"] = None
    for name in _TIMES:
        if fields[name] is not None:
            fields[name] = datetime.fromtimestamp(fields[name], ZoneInfo(fields["timezone"]))
    return Routine(**fields)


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
        name = identifier("name", name or None) or _default_name(task)
        return cls(team, name, cron, timezone, task, request.user_id)

    @classmethod
    def of(cls, routine: Routine) -> _Definition:
        return cls(*(getattr(routine, name) for name in cls._fields))


def _default_name(task: str) -> str:
    return " ".join(task[:60].split())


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
            f"insert into routines ({_COLUMNS}) values ({'?, ' * 9}null, null, null, 0)"
            " on conflict (id) do update set origin = coalesce(excluded.origin, routines.origin)"
            f" returning {_COLUMNS}",
            routine_id,
            *definition,
            origin,
            schedules.next_time(definition.cron, definition.timezone, now),
        )
        return _routine_from(row)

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
            f"select {_COLUMNS} from routines where team = ? and ? in ('', user_id)"
            " order by paused, next_at, name",
            *(self._team.name, user_id or ""),
        )
        return [_routine_from(row) for row in rows]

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
        sql = f"select {_COLUMNS}, {db.now} from routines where team = ? and id = ? {db.for_update}"
        async with db.transaction() as tx:
            rows = await tx.rows(sql, self._team.name, identifier("id", id))
            if not rows:
                raise InvalidInput(f"{self._team.name!r} has no routine {id!r}.")
            yield tx, _routine_from(rows[0][:-1]), rows[0][-1]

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
    sql = f"update routines set {assignments} where id = ? returning {_COLUMNS}"
    [row] = await tx.rows(sql, *columns.values(), routine.id)
    return _routine_from(row)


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
        f"select {_COLUMNS}, {clock} from routines"
        f" where next_at <= (select {clock}) and paused = 0 and team in {among(teams)}"
        " order by next_at",
        *teams,
    )
    threads = []
    for row in due:
        routine = _routine_from(row[:-1])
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
