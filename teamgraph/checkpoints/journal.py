"""One thread's append-only records, and the tree that is kept in step with them."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from types import CoroutineType
from typing import Any, Protocol, TypeVar, overload

from teamgraph.background import wait
from teamgraph.checkpoints.counts import count_neighbours
from teamgraph.checkpoints.derived_rows import derived_rows
from teamgraph.checkpoints.driver import Queries, Statement
from teamgraph.checkpoints.leases import LEASE_SECONDS
from teamgraph.checkpoints.new_thread import NewThread
from teamgraph.checkpoints.outbox import new_notices
from teamgraph.checkpoints.owners import this_process
from teamgraph.checkpoints.rows import GRACEFUL, ThreadRow
from teamgraph.checkpoints.snapshots import read_snapshot
from teamgraph.checkpoints.store import Store
from teamgraph.errors import StoreError, ThreadBusy, ThreadNotFound
from teamgraph.state.codec import new_record, read_record
from teamgraph.state.keys import Key
from teamgraph.state.past import UNLOADED, NotLoaded, Past
from teamgraph.state.records import Body, FileRef, Record
from teamgraph.state.redaction import Redact, redact_record
from teamgraph.state.reducer import reduce
from teamgraph.state.snapshot import add_old_runs, reduced_after
from teamgraph.state.stored_files import StoredFile
from teamgraph.state.tree import ThreadState
from teamgraph.state.values import Json, digest

_Result = TypeVar("_Result")
_TICK = 2e-6
_SHORT = 32
"""A journal of so few records is read without looking for a snapshot."""
_UNREADABLE = (LookupError, AttributeError, TypeError, AssertionError)
"""What the reducer raises for a record that does not fit those before it."""
# Every write names the fencing number, so a runner that has been replaced writes nothing.
_MINE = "where number = ? and fence = ?"
_ADVANCE = f"update threads set seq = seq + ?, updated_at = ? {_MINE} returning seq, cancel"
_APPEND = f"insert into journal select number, seq - ?, ?, ?, ?, ? from threads {_MINE}"
_PUT_BLOB = f"insert into blobs select ?, ? from threads {_MINE} on conflict do nothing"
_USE_BLOB = f"insert into thread_blobs select ?, number from threads {_MINE} on conflict do nothing"


class Observer(Protocol):
    def added(self, record: Record) -> None:
        """A record has just been reduced. It may not be committed yet."""

    def committed(self) -> None:
        """All records so far are committed, and have their `seq`."""


class Journal:
    """Records are reduced when they are added, and are durable once committed."""

    def __init__(self, store: Store, thread_id: str, *, uses_snapshots: bool = False) -> None:
        self.store = store
        self.uses_snapshots = uses_snapshots
        """If so, the tree may lack old runs, and observers are not told of all that is read."""
        self.runs_read = 0
        """How many it has had to read that a new snapshot might have spared it."""
        self.thread = ThreadState(thread_id)
        self.seq = 0
        """Of the last record that is both committed and reduced."""
        self.blobs: dict[str, bytes] = {}
        self.observers: list[Observer] = []
        self.on_cancel: Callable[[int], None] | None = None
        self.redact: Redact | None = None
        """Applied to each record that is added."""
        self.delivers_to = 0
        """The `Receiver`s whose notices this process delivers as they are committed."""
        self.failure: StoreError | None = None
        """Of a commit. It may have landed, so only `locked`, which looks first, writes again."""
        self._row: ThreadRow | None = None
        self._skew = 0.0
        self._fence: int | None = None
        self._last_at = 0.0
        self._records: list[Record] = []
        self._new_blobs: list[str] = []
        self._linked: set[str] = set()
        self._columns: Json = {}
        self._writing = asyncio.Lock()
        self._must_sync = False
        self._has_frozen = False
        """Whether a commit took so long that the lease may be lost, until that is checked."""

    @classmethod
    async def resumed(cls, store: Store, thread_id: str) -> Journal:
        """A journal that starts from the tree that `set_aside` kept, or else from a snapshot."""
        journal = cls(store, thread_id, uses_snapshots=True)
        kept = store.take_cached_state(thread_id)
        if kept and await _is_stored(store, *kept):
            journal._row, journal.thread = kept
            journal.seq, journal._last_at = journal._row.seq, journal.thread.last_at
        return journal

    def set_aside(self) -> None:
        """Keep the tree if the thread is likely to go on. Do not use this journal afterwards."""
        is_likely_to_go_on = len(self.thread.runs) > 1 or (
            self._row and self._row.status == "paused"
        )
        if self._row and is_likely_to_go_on and not self._records:
            self._row.seq = self.seq
            self.store.cache_state(self._row, self.thread)

    @property
    def exists(self) -> bool:
        return self._row is not None

    @property
    def row(self) -> ThreadRow:
        if self._row is None:
            raise self._not_found()
        return self._row

    @property
    def has_uncommitted(self) -> bool:
        return bool(self._records)

    @property
    def is_writer(self) -> bool:
        """Whether it has claimed the thread and not let go, even if it has since been replaced."""
        return self._fence is not None

    def now(self) -> float:
        """The time by the store's clock."""
        return time.time() + self._skew

    async def refresh(self, locking: Queries | None = None) -> None:
        """Read the row, and reduce what others have written."""
        old, row = self._row, await self.store.row(self.thread.id, locking)
        if self._fence is not None and not (old and row and _holds(row, old.number, self._fence)):
            raise self._replaced()
        if old and not (row and (row.number, row.created_at) == (old.number, old.created_at)):
            self.thread, self.seq = ThreadState(self.thread.id), 0  # it was deleted
        self._row = row
        if row:
            self.thread.user_id = row.user_id
            self._skew = row.now - time.time()
            if self.seq == 0 and self.uses_snapshots and row.seq > _SHORT:
                await self._start_from_snapshot(locking)
            known = len(self.thread.runs)
            await self.catch_up(row.seq, locking)
            self.runs_read += len(self.thread.runs) - known

    async def catch_up(self, seq: int, tx: Queries | None = None) -> None:
        if seq <= self.seq:
            return
        for record in await self.read(self.seq, seq, tx):
            if self._records and record.identity == self._records[0].identity:
                self._committed(1, 0)  # its commit landed, though we never heard so
            elif record.seq > self.seq:
                try:
                    self._reduce_stored(record)
                except NotLoaded:
                    await self.load_old_runs(tx=tx)
                    self._reduce_stored(record)
        if not self._records:
            for observer in self.observers:
                observer.committed()

    def _reduce_stored(self, record: Record) -> None:
        try:
            self._reduce(record)
        except _UNREADABLE as error:
            raise self._corrupt(record.seq) from error
        self.seq = record.seq

    async def _start_from_snapshot(self, tx: Queries | None) -> None:
        snapshot = await read_snapshot(tx or self.store.db, self.row)
        if snapshot is None:
            return
        records = await self.read(snapshot.past.boundary.seq, snapshot.seq, tx)
        with contextlib.suppress(*_UNREADABLE):  # reading it whole tells which record is at fault
            self.thread = snapshot.tree(ThreadState(self.thread.id, self.row.user_id), records)
            self.seq, self._last_at = snapshot.seq, records[-1].at

    @overload
    async def with_old_runs(self, work: Callable[[], Coroutine[Any, Any, _Result]]) -> _Result: ...
    @overload
    async def with_old_runs(self, work: Callable[[], _Result]) -> _Result: ...
    async def with_old_runs(self, work: Callable[[], Any]) -> Any:
        """Do something that may look at old runs. It is begun again when it finds one missing."""
        while True:
            was_whole = self.thread.past is None
            try:
                result = work()
                return await result if isinstance(result, CoroutineType) else result
            except NotLoaded:
                if was_whole:
                    raise
                await self.load_old_runs(only_a_few=True)

    async def load_old_runs(self, *, only_a_few: bool = False, tx: Queries | None = None) -> None:
        """Add to the tree the runs that it lacks. Each few are more than the last."""
        thread, past = self.thread, self.thread.past
        if past is None:
            return
        choices = past.earlier_boundaries if only_a_few else ()
        start = next((one for one in choices if thread.runs[one.runs] is UNLOADED), None)
        records = await self.read(start.seq if start else 0, past.boundary.seq, tx)
        if thread.past is None or (start and thread.runs[start.runs] is not UNLOADED):
            return  # another member has loaded them meanwhile
        old = ThreadState(thread.id, thread.user_id)
        try:
            reduced_after(old, Past(start) if start else None, records)
        except _UNREADABLE as error:
            raise self._corrupt(old.seq + 1) from error
        add_old_runs(thread, old)
        self.runs_read += len(old.recent_runs)

    async def read(self, after: int, until: int, tx: Queries | None = None) -> list[Record]:
        number = self.row.number
        rows = await (tx or self.store.db).rows(
            "select seq, at, key, kind, body from journal"
            " where thread = ? and seq > ? and seq <= ? order by seq",
            number,
            after,
            until,
        )
        records: list[Record] = []
        with contextlib.suppress(ValueError):
            for seq, at, key, kind, body in rows:
                if seq == after + len(records) + 1:
                    records.append(read_record(seq, at, key, kind, body))
        if len(records) < until - after:
            if not tx and (
                (row := await self.store.row(self.thread.id)) is None or row.number != number
            ):
                raise self._not_found()
            raise self._corrupt(after + len(records) + 1)
        return records

    def add(self, key: Key, body: Body, *, at: float | None = None) -> None:
        if self.redact:
            redact_record(body, self.redact)
        # No two have the same time, so that a record can be known again in a LangGraph state.
        at = at or max(self.now(), self._last_at + _TICK)
        self.add_record(new_record(at, key, body))

    def add_record(self, record: Record) -> None:
        """Add one that is already made, such as a copy of another thread's."""
        self._reduce(record)
        self._records.append(record)

    def _reduce(self, record: Record) -> None:
        reduce(self.thread, record)
        self._last_at = max(self._last_at, record.at)
        for observer in self.observers:
            observer.added(record)

    def keep(self, data: bytes, name: str | None = None) -> str:
        """Store bytes once, under their hash."""
        if (name := name or digest(data)) not in self._linked:
            self.blobs[name] = data
            self._linked.add(name)
            self._new_blobs.append(name)
        return name

    async def load(self, names: Iterable[str] | None = None) -> None:
        """Read these blobs, or all of the thread's, into `blobs`."""
        if names is None:
            used = "select hash from thread_blobs where thread = ?"
            names = [name for (name,) in await self.store.db.rows(used, self.row.number)]
        for name in set(names) - self.blobs.keys():
            self.blobs[name] = await _blob(self.store, name)

    def open_file(self, ref: FileRef) -> StoredFile:
        """One of the thread's files. If its blob is not loaded, it is read when it is used."""
        store, held = self.store, self.blobs.get(ref.get("hash", ""))
        return StoredFile.at(ref, held, lambda name: wait(_blob(store, name)))

    async def load_files(self, refs: Sequence[FileRef]) -> list[StoredFile]:
        await self.load(ref["hash"] for ref in refs if "hash" in ref)
        return [*map(self.open_file, refs)]

    async def commit(self, *, sync: bool = False) -> None:
        """Write what was added, in one round trip, and pass on a cancel if one has come."""
        self._must_sync |= sync  # a commit that is already waiting may carry these records
        async with self._writing:
            cancel = await self._write() if self._records else 0
            if self._has_frozen:  # perhaps in another member's commit, which carried these records
                await self.refresh()
                self._has_frozen = False
        if cancel and self.on_cancel:
            self.on_cancel(cancel)

    async def _write(self) -> int:
        """Returns the row's cancel flag."""
        sync, self._must_sync = self._must_sync, False
        if self.failure:
            raise self.failure
        count, blobs = len(self._records), len(self._new_blobs)
        began = time.time()
        try:
            rows = await self.store.db.batch(self._statements(), sync=sync)
            if not rows:
                raise self._replaced()
            seq, cancel = rows[0]
            await self.catch_up(seq - count)
        except StoreError as error:
            self.failure = error
            raise
        self._committed(count, blobs)
        self._has_frozen |= time.time() - began > LEASE_SECONDS / 3
        return int(cancel)

    async def announce_cancel(self) -> None:
        """Mark this writer's own run as ending, and never a later one."""
        sql = f"update threads set cancel = {GRACEFUL} {_MINE} and cancel = 0"
        await self.store.db.batch([(f"{sql} returning 1", (self.row.number, self._fence))])

    async def exchange(self) -> None:
        """Commit, and hear of decisions even if there is nothing to write."""
        await self.commit()
        async with self._writing:
            await self.refresh()

    @contextlib.asynccontextmanager
    async def locked(self, create: NewThread | None = None) -> AsyncIterator[Queries]:
        """Lock the row and catch up. What is added or `set` inside is committed at the end.

        `create` gives the columns of the thread, in case it does not exist yet.
        """
        db = self.store.db
        async with self._writing:
            async with db.transaction() as tx:
                if create:
                    await tx.write([self._creation(create)])
                await self.refresh(tx)
                yield tx
                count, blobs = len(self._records), len(self._new_blobs)
                await tx.write(self._statements() if count else ())
                if columns := self._columns:
                    changes = ", ".join(f"{column} = ?" for column in columns)
                    sql = f"update threads set {changes} where number = ?"
                    await tx.write([(sql, (*columns.values(), self.row.number))])
            self._columns = {}
            for column, value in columns.items():
                setattr(self.row, column, value)
            if "fence" in columns:
                self._fence = columns["fence"] if columns["status"] == "running" else None
            self._committed(count, blobs)
            if columns.get("status") not in (None, "running", "queued"):
                await count_neighbours(db, self.row.number)
                await self.store.run_ended()

    def set(self, **columns: Any) -> None:
        """Change the row. Only inside `locked`."""
        self._columns |= columns

    def claim(self, *, lease: bool = True) -> None:
        """Become the thread's one writer. Only inside `locked`."""
        owner, until = (this_process(), self.now() + LEASE_SECONDS) if lease else (None, 0)
        self.set(
            status="running", fence=self.row.fence + 1, owner=owner, lease_until=until, cancel=0
        )

    def release(self, status: str, expires_at: float | None = None) -> None:
        """Leave the thread with no writer. Only inside `locked`."""
        self.set(status=status, fence=self.row.fence + 1, owner=None, lease_until=0, cancel=0)
        self.set(tries=0 if status == "queued" else None, expires_at=expires_at)

    def _creation(self, columns: NewThread) -> Statement:
        now = self.store.db.now
        return (
            f"insert into threads ({', '.join(columns)}, id, status, created_at, updated_at)"
            f" values ({'?, ' * len(columns)}?, 'running', {now}, {now}) on conflict do nothing",
            (*columns.values(), self.thread.id),
        )

    def _statements(self) -> list[Statement]:
        mine = (self.row.number, self.row.fence)
        count = len(self._records)
        statements: list[Statement] = [(_ADVANCE, (count, self.now(), *mine))]
        for place, record in enumerate(self._records, 1):
            values = (count - place, record.at, record.key, record.kind, record.text, *mine)
            statements.append((_APPEND, values))
        for name in self._new_blobs:
            statements += (_PUT_BLOB, (name, self.blobs[name], *mine)), (_USE_BLOB, (name, *mine))
        statements += derived_rows(self.row, self.thread, self._records)
        if self.row.notifies:
            statements += new_notices(self.row, self._records, self.now(), self.delivers_to)
        return statements

    def _committed(self, count: int, blobs: int) -> None:
        if not count:
            return
        for record in self._records[:count]:
            record.seq = self.seq = self.seq + 1
        del self._records[:count], self._new_blobs[:blobs]
        for observer in self.observers:
            observer.committed()
        self.store.notifier.publish(self.row.number, self.seq)

    def _not_found(self) -> ThreadNotFound:
        return ThreadNotFound(f"There is no thread {self.thread.id!r}.", thread_id=self.thread.id)

    def _corrupt(self, seq: int) -> StoreError:
        return StoreError(
            f"The store {self.store.db.name} is corrupt: record {seq} of the thread "
            f"{self.thread.id!r} is missing or cannot be read.",
            thread_id=self.thread.id,
        )

    def _replaced(self) -> ThreadBusy:
        return ThreadBusy(
            f"This run lost its hold on the thread {self.thread.id!r}, which was taken over, "
            "cancelled or deleted meanwhile.",
            thread_id=self.thread.id,
        )


async def _blob(store: Store, name: str) -> bytes:
    rows = await store.db.rows("select data from blobs where hash = ?", name)
    if not rows:
        raise StoreError(f"The store {store.db.name} has lost the blob {name}.")
    data: bytes = rows[0][0]
    return data


async def _is_stored(store: Store, row: ThreadRow, thread: ThreadState) -> bool:
    """Whether the store still has a tree's last record. A restore or a failover may lose it."""
    sql = "select at from journal where thread = ? and seq = ?"
    rows = await store.db.rows(sql, row.number, row.seq)
    return bool(rows) and rows[0][0] == thread.last_at


def _holds(row: ThreadRow, number: int, fence: int) -> bool:
    return (row.number, row.fence) == (number, fence)
