"""A database of threads, and what this process keeps beside it."""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, ClassVar

from teamgraph.checkpoints.batches import MOST_THREADS, in_batches
from teamgraph.checkpoints.connect import Location, driver_for, notifier_for
from teamgraph.checkpoints.driver import Driver, Queries
from teamgraph.checkpoints.leases import LeaseKeeper
from teamgraph.checkpoints.rows import ThreadKey, ThreadRow, select_rows
from teamgraph.checkpoints.saver_deletion import delete_team_checkpoints, graph_threads_of
from teamgraph.checkpoints.tables import OF_THREADS
from teamgraph.checkpoints.thread_query import ThreadQuery
from teamgraph.spec.hooks import Hook
from teamgraph.state.tree import ThreadState

UNNAMED_IN_MEMORY = 1000
"""How many ended threads that were given no id `store=None` keeps."""
_MAX_CACHED_STATES = 32
_DEPS_KEPT = 1000
_STORES_KEPT = 8
_FLUSH_EVERY = 1.0


class Store:
    """Teams that name the same place share one, so a team for each request connects only once."""

    _open: ClassVar[weakref.WeakValueDictionary[str, Store]] = weakref.WeakValueDictionary()
    _recent: ClassVar[OrderedDict[str, Store]] = OrderedDict()
    _opening = threading.Lock()

    def __init__(self, db: Driver, *, in_memory: bool = False) -> None:
        self.db = db
        self.in_memory = in_memory
        self.leases = LeaseKeeper(db)
        self.notifier = notifier_for(db)
        self.guests: dict[tuple[int, str], Any] = {}
        """The live agents that were invited in this process, by thread number and name."""
        self.notifies = True
        """False for a scratch store, whose runs nobody is told of."""
        self.webhook: Hook | None = None
        """A `notify` hook for every team that this process runs on this store."""
        self.offers_search = False
        """Whether a worker here indexes the threads' words before anyone has searched them."""
        self.deps_of_messages: OrderedDict[tuple[int, str], Any] = OrderedDict()
        """What the latest messages to busy threads came with, by thread number and message."""
        self._cached_states: OrderedDict[str, tuple[ThreadRow, ThreadState]] = OrderedDict()
        self._flushed_at = 0.0
        weakref.finalize(self, db.close)

    @classmethod
    def at(cls, location: Location | Store) -> Store:
        if isinstance(location, Store):
            return location
        db = driver_for(location)
        if location is None or location == ":memory:":
            return cls(db, in_memory=True)
        address = db.name if db.dialect == "sqlite" else location  # a URL's name lacks its options
        place = f"{os.getpid()} {address}"
        with cls._opening:
            store = cls._open.get(place) or cls(db)
            cls._open[place] = cls._recent[place] = store
            cls._recent.move_to_end(place)
            if len(cls._recent) > _STORES_KEPT:
                cls._recent.popitem(last=False)
        store.db.recheck()
        return store

    def take_cached_state(self, thread_id: str) -> tuple[ThreadRow, ThreadState] | None:
        """The state that the last run here left, so that a long thread is not read again."""
        return self._cached_states.pop(thread_id, None)

    def cache_state(self, row: ThreadRow, thread: ThreadState) -> None:
        """Keep a thread's state, as of `row.seq`, for its next run in this process."""
        with self._opening:
            self._cached_states[row.id] = row, thread
            if len(self._cached_states) > _MAX_CACHED_STATES:
                self._cached_states.popitem(last=False)

    def keep_deps(self, message: tuple[int, str], deps: Any) -> None:
        with self._opening:
            self.deps_of_messages[message] = deps
            if len(self.deps_of_messages) > _DEPS_KEPT:
                self.deps_of_messages.popitem(last=False)

    async def row(self, thread_id: str, locking: Queries | None = None) -> ThreadRow | None:
        """A thread's row. In the transaction `locking`, the row is locked too."""
        sql = f"{select_rows(self.db)} where id = ?"
        if locking:
            sql += self.db.for_update
        rows = await (locking or self.db).rows(sql, thread_id)
        return ThreadRow(*rows[0]) if rows else None

    async def rows(
        self,
        *,
        team: str | None = None,
        user_id: str | None = None,
        status: str | None = None,
        limit: int | None = None,
    ) -> list[ThreadRow]:
        """Threads, the newest first. `views.finding` checks its arguments, and has more filters."""
        query = ThreadQuery(None if team is None else [team], user_id, status)
        depends_on_lease = status in ("running", "interrupted")
        rows = await query.candidates(self.db, None if depends_on_lease else limit)
        return [row for row in rows if status in (None, row.true_status)][:limit]

    async def run_ended(self) -> None:
        """Flush the store. Among many runs that is done once a second, and by the last of them."""
        if self.leases.count <= 1 or time.monotonic() - self._flushed_at > _FLUSH_EVERY:
            self._flushed_at = time.monotonic()
            await self.db.flush()

    async def erase(self, tx: Queries, threads: Sequence[ThreadKey]) -> None:
        """Delete locked threads, and each blob that no other thread uses. Then call `db.purge`."""
        numbers = {number for number, _, _ in threads}
        these = f"({', '.join(map(str, numbers))})"
        graph_threads = await graph_threads_of(
            tx, f"select id from threads where number in {these}"
        )
        statements = [
            "delete from blobs"
            f" where hash in (select hash from thread_blobs where thread in {these})"
            " and not exists (select 1 from thread_blobs other"
            f" where other.hash = blobs.hash and other.thread not in {these})",
            *(f"delete from {table} where thread in {these}" for table in OF_THREADS),
            "delete from web_threads"
            f" where (team, id) in (select team, id from threads where number in {these})",
            f"delete from threads where number in {these}",
        ]
        if self.db.dialect == "postgres":  # or a run could begin to use a blob as it is deleted
            statements.insert(0, "lock table blobs in share row exclusive mode")
        await tx.write([(sql, ()) for sql in statements])
        await delete_team_checkpoints(tx, graph_threads)
        for _, id, _ in threads:
            self._cached_states.pop(id, None)
        for name in [name for name in list(self.guests) if name[0] in numbers]:
            del self.guests[name]

    async def forget_oldest(self, newest: int) -> None:
        """Bound a store in memory. Called with the number of each new thread."""
        if self.in_memory and newest % 20 == 0 and newest > UNNAMED_IN_MEMORY:
            ended = "named = 0 and status in ('completed', 'stopped', 'cancelled', 'failed')"
            await self.erase_batch(f"{ended} and number <= ?", [newest - UNNAMED_IN_MEMORY])

    async def erase_batch(
        self, condition: str, values: Sequence[Any], after: int = 0
    ) -> list[ThreadKey]:
        """`erase` the first few threads that meet a condition, past the number `after`."""
        async with self.db.transaction() as tx:
            # `is true` hides the condition's indexes, by which each batch would sort all the rest.
            found = await tx.rows(
                f"select number, id, user_id, seq from threads where ({condition}) is true"
                f" and number > ? order by number limit {MOST_THREADS} {self.db.for_update}",
                *values,
                after,
            )
            batch = next(in_batches(found, itemgetter(3)), [])
            threads = [(number, id, user_id) for number, id, user_id, _ in batch]
            if threads:
                await self.erase(tx, threads)
        return threads
