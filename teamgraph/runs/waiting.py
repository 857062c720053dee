"""What waits for a decision, over all the threads of a store."""

import contextlib
import logging
from collections.abc import Collection
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from teamgraph.checkpoints.derived_rows import UNREAD, waiting_rows
from teamgraph.checkpoints.driver import Row, Statement
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import COLUMNS, ThreadRow
from teamgraph.checkpoints.store import Store
from teamgraph.checkpoints.thread_query import ThreadQuery, all_of, owned_by
from teamgraph.errors import StoreError, ThreadNotFound
from teamgraph.runs.cut_off_calls import cut_off_calls
from teamgraph.state.codec import read_record
from teamgraph.state.records import RequirementOpened
from teamgraph.state.reducer import requirement_of
from teamgraph.state.requirements import Requirement

_MOST_CACHED = 2000
_CutOff = list[tuple[Requirement, float]]
_cut_off_cache: WeakKeyDictionary[Store, dict[tuple[str, int], _CutOff]] = WeakKeyDictionary()
"""Pages poll, so an interrupted thread is read again only once it has changed."""

log = logging.getLogger("teamgraph")


@dataclass(frozen=True)
class Waiting:
    store: Store
    row: ThreadRow
    requirement: Requirement
    asked_at: float

    @property
    def place(self) -> tuple[float, str]:
        return self.asked_at, self.requirement.id

    @property
    def cursor(self) -> str:
        return f"{self.asked_at!r}~{self.requirement.id}"


@dataclass(frozen=True)
class WaitingQuery:
    """A field that is `None` lets any requirement through."""

    teams: Collection[str] | None = None
    user_id: str | None = None
    kind: str | None = None
    requirement_id: str | None = None
    after: tuple[float, str] | None = None

    async def find(self, store: Store, limit: int | None) -> list[Waiting]:
        """In no order, and at least the oldest `limit`."""
        await _read_old_threads(store)
        found = await self._recorded(store, limit)
        if self.kind in (None, "uncertain"):
            found += filter(self._is_wanted, await self._cut_off(store))
        return found

    async def _recorded(self, store: Store, limit: int | None) -> list[Waiting]:
        db = store.db
        conditions: list[Statement] = [
            (f"t.number = w.thread and w.id != '{UNREAD}'", ()),
            (f"(w.expires_at is null or w.expires_at > (select {db.now}))", ()),
            *owned_by(self.teams, self.user_id),
        ]
        if self.kind:
            conditions.append(("w.kind = ?", [self.kind]))
        if self.requirement_id:
            conditions.append(("w.id = ?", [self.requirement_id]))
        if self.after:
            conditions.append(("(w.asked_at, w.id) > (?, ?)", self.after))
        where, values = all_of(conditions)
        columns = ", ".join(f"t.{column}" for column in COLUMNS)
        sql = (
            f"select w.asked_at, w.body, {columns}, {db.now}"
            f" from waiting w cross join threads t where {where} order by w.asked_at, w.id"
        )
        if limit is not None:
            sql += f" limit {limit:d}"
        return [_waiting(store, row) for row in await db.rows(sql, *values)]

    async def _cut_off(self, store: Store) -> list[Waiting]:
        running = ThreadQuery(self.teams, self.user_id, status="interrupted")
        found = []
        for row in await running.candidates(store.db, None):
            if not row.is_leased:
                found += [Waiting(store, row, *call) for call in await cut_off_in(store, row)]
        return found

    def _is_wanted(self, waiting: Waiting) -> bool:
        if self.after and waiting.place <= self.after:
            return False
        return self.requirement_id in (None, waiting.requirement.id)


def _waiting(store: Store, columns: Row) -> Waiting:
    asked_at, text, *thread = columns
    row = ThreadRow(*thread)
    opened = read_record(0, asked_at, "", "requirement", text).body
    assert isinstance(opened, RequirementOpened)
    return Waiting(store, row, requirement_of(opened, row.id, row.user_id), asked_at)


async def cut_off_in(store: Store, row: ThreadRow) -> _CutOff:
    """The requirement and the start of each call that a crash cut off."""
    cache, version = _cut_off_cache.setdefault(store, {}), (row.cursor, row.fence)
    calls = cache.get(version)
    if calls is None:
        journal = await _read(store, row.id)
        if journal is None:
            return []
        calls = [(call.requirement, call.step.started_at) for call in cut_off_calls(journal)]
        if len(cache) > _MOST_CACHED:
            cache.clear()
        cache[version] = calls
    return calls


async def _read_old_threads(store: Store) -> None:
    """List the requirements of the threads that were unfinished when format 1 was upgraded."""
    unread = "select t.id from waiting w join threads t on t.number = w.thread where w.id = ?"
    for (thread_id,) in await store.db.rows(unread, UNREAD):
        journal = await _read(store, thread_id)
        if journal is None:
            continue
        with contextlib.suppress(ThreadNotFound):
            async with journal.locked() as tx:
                row = journal.row
                records = await journal.read(0, journal.seq, tx)
                await tx.write(list(waiting_rows(row, journal.thread, records)))
                await tx.rows("delete from waiting where thread = ? and id = ?", row.number, UNREAD)


async def _read(store: Store, thread_id: str) -> Journal | None:
    """`None` if the thread is gone or corrupt, which must not hide what waits in the others."""
    journal = Journal(store, thread_id)
    try:
        await journal.refresh()
    except ThreadNotFound:
        return None
    except StoreError as error:
        if error.thread_id is None:
            raise
        log.warning("%s", error)
        return None
    return journal if journal.exists else None
