"""SQLite, on the caller's event loop. It never blocks that loop to wait for another process.

Under `off_the_loop`, the same calls are made on worker threads.
"""

from __future__ import annotations

import asyncio
import logging
import os
import random
import sqlite3
import threading
import time
import weakref
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    ExitStack,
    asynccontextmanager,
    closing,
    suppress,
)
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from teamgraph.checkpoints.backends import sqlite_schema as schema
from teamgraph.checkpoints.backends.sqlite_locks import Busy, Locks, locks_for
from teamgraph.checkpoints.driver import Driver, Queries, Row, Statement
from teamgraph.checkpoints.migrations import FORMAT_VERSION
from teamgraph.checkpoints.worker_threads import (
    must_leave_loop,
    off_the_loop,
    raise_pending_cancel,
    run_to_end,
)
from teamgraph.errors import StoreError

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]

LOCK_TIMEOUT = 10.0
PURGE_TIMEOUT = 2.0
FORK_TIMEOUT = 1.0
LONGEST_RETRY = 0.01
REWRITTEN_UP_TO = 64 * 2**20
"""Bytes. To rewrite a larger store after each delete would hold up the runs for too long."""
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another program is holding it. End that program's transaction.",
    sqlite3.SQLITE_FULL: "Make room on its disk.",
    sqlite3.SQLITE_IOERR: "Its disk may be full or failing.",
    sqlite3.SQLITE_READONLY: "It, its folder and its -wal and -shm files must all be writable.",
    sqlite3.SQLITE_CANTOPEN: "It must be a file, in a folder that can be written to.",
    sqlite3.SQLITE_CORRUPT: "It is corrupt. Restore a backup, or try sqlite3's .recover.",
    sqlite3.SQLITE_NOTADB: "It is corrupt, or another kind of file. It was left untouched.",
}
_drivers: weakref.WeakSet[SqliteDriver] = weakref.WeakSet()
_forking = ExitStack()

logger = logging.getLogger("teamgraph")


class _Purging(Exception):
    """The connection is in use, to take deleted text off the disk."""


class SqliteDriver(Driver):
    """One connection to a file, or to memory when there is no path."""

    dialect = "sqlite"
    now = "((julianday('now') - 2440587.5) * 86400.0)"
    for_update = ""  # `begin immediate` has locked the whole database

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path = None if path is None else Path(path).expanduser().absolute()
        self.name = str(self.path or "in memory")
        self._connection: sqlite3.Connection | None = None
        self._file_locks = Locks()
        self._has_deleted_text = False
        self._is_purging = False
        """Whether a worker thread has the connection for what may take seconds."""
        self._inode = 0
        self._checked = True
        self._lock = threading.RLock()  # never held across a real suspension
        self._transaction_task: asyncio.Task[Any] | None = None
        """The task whose transaction is open on worker threads. It alone may use the connection."""
        self._transaction_lock = threading.Lock()
        """Held for as long, so that a fork can wait."""
        self._queues: weakref.WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock]
        self._queues = weakref.WeakValueDictionary()
        _drivers.add(self)

    async def rows(self, sql: str, *values: Any) -> list[Row]:
        writes = not sql.startswith("select")
        return await self._when_free(lambda db: db.execute(sql, values).fetchall(), writes=writes)

    async def batch(self, statements: Sequence[Statement], *, sync: bool = False) -> list[Row]:
        def commit(db: sqlite3.Connection) -> list[Row]:
            if sync:
                db.execute("pragma synchronous = full")
            try:
                db.execute("begin immediate")
                with db:
                    first = db.execute(*statements[0]).fetchall()
                    for statement in statements[1:]:
                        db.execute(*statement)
                return first
            finally:
                if sync:
                    db.execute("pragma synchronous = normal")

        rows = await self._when_free(commit)
        if sync:
            await self.flush()
        return rows

    def transaction(self) -> AbstractAsyncContextManager[Queries]:
        if must_leave_loop.get():
            return self._transaction_on_threads()
        return self._transaction_on_loop()

    @asynccontextmanager
    async def _transaction_on_loop(self) -> AsyncIterator[Queries]:
        def begin(db: sqlite3.Connection) -> sqlite3.Connection:
            db.execute("begin immediate")
            self._lock.acquire()
            return db

        db = await self._when_free(begin)
        is_complete = False
        try:
            yield self
            is_complete = True
        finally:
            try:
                self._end_transaction(db, is_complete)
            finally:
                self._lock.release()

    @asynccontextmanager
    async def _transaction_on_threads(self) -> AsyncIterator[Queries]:
        task = asyncio.current_task()

        def begin(db: sqlite3.Connection) -> sqlite3.Connection:
            db.execute("begin immediate")
            if not self._transaction_lock.acquire(blocking=False):
                db.rollback()
                raise Busy
            self._transaction_task = task
            return db

        def end(db: sqlite3.Connection, is_complete: bool) -> None:
            with self._lock:
                try:
                    self._end_transaction(db, is_complete)
                finally:
                    self._transaction_task = None
                    self._transaction_lock.release()

        deadline = time.monotonic() + LOCK_TIMEOUT
        await raise_pending_cancel()
        async with self._queue():
            db = await self._retry(begin, True, deadline)
            is_complete = False
            try:
                yield self
                is_complete = True
            finally:
                await run_to_end(end, db, is_complete)

    async def flush(self) -> None:
        if self.path:
            with suppress(StoreError):  # the log still has it all
                await self._when_free(self._checkpoint, timeout=0)

    async def purge(self) -> None:
        try:
            await self._purge(_rewrite_if_small, PURGE_TIMEOUT)
        except StoreError as error:
            logger.warning("What was deleted stays on the disk until a later run ends. %s", error)

    async def rewrite(self) -> None:
        await self._purge(lambda db: db.execute("vacuum"), LOCK_TIMEOUT)

    async def _purge(self, rewrite: Work[object], timeout: float) -> None:
        if not self.path:
            return

        def purging(work: Work[object], db: sqlite3.Connection) -> None:
            self._is_purging = True
            try:
                work(db)
            finally:
                self._is_purging = False

        self._has_deleted_text = True
        with off_the_loop():
            for work in rewrite, self._checkpoint:
                await self._when_free(partial(purging, work), timeout=timeout)

    def recheck(self) -> None:
        self._checked = False

    def close(self) -> None:
        with self._lock:
            connection, self._connection = self._connection, None
            locks, self._file_locks = self._file_locks, Locks()
            if connection is not None:
                with locks.closing():
                    connection.close()

    def _checkpoint(self, db: sqlite3.Connection) -> None:
        """Move the log into the database file. Raises `Busy` if others keep some of it back."""
        mode = "truncate" if self._has_deleted_text else "passive"
        [(blocked, pages, moved)] = db.execute(f"pragma wal_checkpoint({mode})")
        if blocked or moved < pages:
            raise Busy
        self._has_deleted_text = False

    def _end_transaction(self, db: sqlite3.Connection, is_complete: bool) -> None:
        try:
            with db:  # it commits, and rolls back if it cannot
                if not is_complete:
                    db.rollback()
        except sqlite3.Error as error:
            raise self._failure(error) from error
        finally:
            self._file_locks.end()

    def _queue(self) -> asyncio.Lock:
        """Where this loop's tasks wait for their turn on a worker thread, so that none starves."""
        return self._queues.setdefault(asyncio.get_running_loop(), asyncio.Lock())

    async def _when_free(
        self, work: Work[T], *, writes: bool = True, timeout: float | None = None
    ) -> T:
        if timeout is None:
            timeout = LOCK_TIMEOUT
        deadline = time.monotonic() + timeout
        if not must_leave_loop.get() or self._transaction_task is asyncio.current_task():
            return await self._retry(work, writes, deadline)
        await raise_pending_cancel()
        async with self._queue():
            return await self._retry(work, writes, deadline)

    async def _retry(self, work: Work[T], writes: bool, deadline: float) -> T:
        while True:
            try:
                if must_leave_loop.get():
                    return await run_to_end(self._attempt, work, writes, asyncio.current_task())
                return self._attempt(work, writes, None)
            except _Purging:
                deadline += await self._wait_for_purge()
            except (sqlite3.Error, OSError) as error:
                if _code(error) not in _BUSY or time.monotonic() >= deadline:
                    raise self._failure(error) from error
                await asyncio.sleep(random.uniform(0.001, LONGEST_RETRY))

    async def _wait_for_purge(self) -> float:
        """Returns how long it took. It is this process's own work, so it has no time limit."""
        began = time.monotonic()
        while self._is_purging:
            await asyncio.sleep(LONGEST_RETRY)
        return time.monotonic() - began

    def _attempt(self, work: Work[T], writes: bool, task: asyncio.Task[Any] | None) -> T:
        self._check_is_free(task)
        while not self._lock.acquire(timeout=LONGEST_RETRY):
            self._check_is_free(task)
        try:
            self._check_is_free(task)
            if self._transaction_task and self._connection is None:
                raise sqlite3.OperationalError("it was closed during a transaction")
            return self._under_file_locks(work, writes)
        finally:
            self._lock.release()

    def _check_is_free(self, task: asyncio.Task[Any] | None) -> None:
        """A loop may block for another thread's statement, but for nothing longer."""
        if self._is_purging:
            raise _Purging
        if self._transaction_task not in (None, task):
            raise Busy

    def _under_file_locks(self, work: Work[T], writes: bool) -> T:
        db = self._connected()
        if db.in_transaction:
            return work(db)
        self._file_locks.begin(writes=writes)
        try:
            return work(db)
        finally:
            if not db.in_transaction:  # else `transaction` has begun one, and ends it
                self._file_locks.end()

    def _connected(self) -> sqlite3.Connection:
        if not self._checked:
            self._close_if_replaced()
        if self._connection is None:
            self._connection = self._connect()
            if self.path:
                self._inode = self.path.stat().st_ino
        return self._connection

    def _close_if_replaced(self) -> None:
        """The file may have been deleted, or restored from a backup, since it was opened."""
        if not self.path or not self._connection or self._connection.in_transaction:
            return
        is_same_file = self.path.exists() and self.path.stat().st_ino == self._inode
        if not is_same_file or self._is_outdated(self._connection):
            self.close()
        self._checked = True

    def _failure(self, error: Exception) -> StoreError:
        if _code(error) == sqlite3.SQLITE_READONLY:
            self._inode, self._checked = 0, False  # this connection would stay so: open another
        advice = _ADVICE.get(_code(error), "")
        return StoreError(f"Cannot use the store {self.name}: {error}. {advice}".strip())

    def _connect(self) -> sqlite3.Connection:
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(
            self.path or ":memory:", timeout=0, isolation_level=None, check_same_thread=False
        )
        locks = Locks()
        try:
            locks = locks_for(self.path)
            with locks.opening():
                self._set_up(connection, locks)
        except BaseException:
            with locks.closing():
                connection.close()
            raise
        self._file_locks = locks
        return connection

    def _set_up(self, db: sqlite3.Connection, locks: Locks) -> None:
        if self.path:
            self._set_up_file(db, self.path, locks)
        else:
            schema.migrate(db, self.name)

    def _set_up_file(self, db: sqlite3.Connection, path: Path, locks: Locks) -> None:
        self._check_read_only(path)
        is_outdated = self._is_outdated(db)  # refuses before anything is written
        if db.execute("pragma journal_mode").fetchone() != ("wal",):
            database = schema.database(db)
            with locks.changing_mode():
                database.enable_wal()
            db.execute("pragma schema_version").fetchall()  # a read makes the -shm file
        db.execute("pragma synchronous = normal")
        db.execute("pragma fullfsync = on")  # macOS's plain fsync stops at the cache
        db.execute("pragma secure_delete = on")
        if is_outdated:
            locks.begin(writes=True)
            schema.migrate(db, self.name)
            locks.end()

    def _check_read_only(self, path: Path) -> None:
        """A connection that can write would move a leftover log into a file that we refuse."""
        if path.exists() and Path(f"{path}-wal").exists():
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", timeout=0, uri=True)) as db:
                schema.format_of(db, self.name)

    def _is_outdated(self, db: sqlite3.Connection) -> bool:
        return schema.format_of(db, self.name) < FORMAT_VERSION


def _rewrite_if_small(db: sqlite3.Connection) -> None:
    """`secure_delete` zeroes a row, but not the copies that SQLite left when it moved that row."""
    [(size,)] = db.execute(
        "select (page_count - freelist_count) * page_size"
        " from pragma_page_count, pragma_freelist_count, pragma_page_size"
    )
    if size <= REWRITTEN_UP_TO:
        db.execute("vacuum")


def _code(error: Exception) -> int:
    if isinstance(error, Busy):
        return sqlite3.SQLITE_BUSY
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _close_files_for_fork() -> None:
    """A child would inherit SQLite's record of its locks but not the locks, and lose commits."""
    for driver in list(_drivers):
        # The thread that forks may be the very one whose loop has a transaction to finish.
        if driver._transaction_lock.acquire(timeout=FORK_TIMEOUT):
            _forking.callback(driver._transaction_lock.release)
    for driver in list(_drivers):
        _forking.enter_context(driver._lock)
        if driver.path:
            driver.close()


def _after_fork() -> None:
    _forking.pop_all().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_files_for_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
