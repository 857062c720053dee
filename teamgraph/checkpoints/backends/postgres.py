"""PostgreSQL. Each call runs on a worker thread, so connections belong to no event loop."""

from __future__ import annotations

import os
import re
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import Any, TypeVar

import psycopg
from psycopg.pq import TransactionStatus

from teamgraph.checkpoints.backends.postgres_pool import Address, Connection, Pool, local_settings
from teamgraph.checkpoints.driver import Driver, Queries, Row, Statement
from teamgraph.checkpoints.worker_threads import raise_pending_cancel, run_to_end
from teamgraph.errors import StoreError

T = TypeVar("T")

REWRITTEN_UP_TO = 64 * 2**20
"""Bytes. A table is locked while it is rewritten, so a larger one would hold up the runs."""
_QUOTED_OR_PLACEHOLDER = re.compile(r"""('[^']*'|"[^"]*"|--.*)|\?""")


class PostgresDriver(Driver):
    """A pool of connections to one database. Our tables have a schema of their own.

    Every commit survives a power cut, with or without `sync`.
    """

    dialect = "postgres"
    now = "(extract(epoch from clock_timestamp())::float8)"
    for_update = " for update"

    def __init__(self, url: str) -> None:
        self.address = Address(url)
        self.name = self.address.name
        self._pool: Pool | None = None
        self._lock = threading.Lock()

    async def rows(self, sql: str, *values: Any) -> list[Row]:
        return await self.batch([(sql, values)])

    async def batch(self, statements: Sequence[Statement], *, sync: bool = False) -> list[Row]:
        only_reads = all(sql.startswith("select") for sql, _ in statements)
        if only_reads:
            retries = self.address.pool_size  # a shutdown may have yet to reach each connection
        else:
            retries = 0  # a write that loses its connection may have been committed
            await raise_pending_cancel()
        return await self._run_in_thread(self._commit, statements, retries)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Queries]:
        await raise_pending_cancel()
        pool = self._current_pool()
        connection = await self._run_in_thread(pool.take)
        queries = _Transaction(self._run_in_thread, connection)
        try:
            yield queries
            # PostgreSQL would answer the commit of a failed transaction with a silent rollback.
            if connection.info.transaction_status == TransactionStatus.INERROR:
                raise self._failure("a statement failed, so its transaction was undone")
            await queries.rows("commit")
        except Exception:
            with suppress(StoreError):
                await self._run_in_thread(connection.rollback)
            raise
        finally:
            pool.give_back(connection)

    async def rewrite(self) -> None:
        tables = await self.rows(
            "select format('%I.%I', current_schema(), relname), pg_total_relation_size(oid)"
            " from pg_class where relkind = 'r' and relnamespace = current_schema()::regnamespace"
        )
        for table, size in tables:
            if size <= REWRITTEN_UP_TO:
                await self._run_in_thread(self._vacuum, "full, skip_locked", table)
            # The planner's statistics hold samples of the rows.
            await self._run_in_thread(self._vacuum, "analyze", table)

    def _vacuum(self, options: str, table: str) -> None:
        """It cannot be part of a transaction."""
        pool = self._current_pool()
        connection = pool.take()
        try:
            connection.execute(f"vacuum ({options}) {table}")
        finally:
            pool.give_back(connection)

    def close(self) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
        if pool:
            pool.close()

    def __repr__(self) -> str:
        return f"PostgresDriver({self.name!r})"

    def _current_pool(self) -> Pool:
        with self._lock:
            if self._pool is None or self._pool.pid != os.getpid():
                self._pool = Pool(self.address)
                weakref.finalize(self, self._pool.close)
            return self._pool

    def _commit(self, statements: Sequence[Statement], retries: int) -> list[Row]:
        pool, settings = self._current_pool(), _settings()
        while True:
            connection = pool.take()
            try:
                return _execute(connection, [*settings, *statements], len(settings))
            except psycopg.Error:
                if not (retries and connection.broken):
                    raise
                retries -= 1
            finally:
                pool.give_back(connection)

    async def _run_in_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        try:
            return await run_to_end(work, *arguments)
        except psycopg.Error as error:
            cause = error.diag.message_primary or str(error).partition("\n")[0]
        except UnicodeError as error:
            cause = str(error)
        # Raised out here, it is not chained to psycopg's error, which carries the password.
        raise self._failure(" ".join(cause.split()).rstrip("."))

    def _failure(self, cause: str) -> StoreError:
        return StoreError(f"Cannot use the store {self.name}: {cause}.")


class _Transaction:
    """Its `begin`, and each `write`, travel with the next statement, which spares round trips."""

    def __init__(
        self, run_in_thread: Callable[..., Awaitable[Any]], connection: Connection
    ) -> None:
        self._run_in_thread, self._connection = run_in_thread, connection
        self._unsent: list[Statement] = [("begin", ()), *_settings()]

    async def rows(self, sql: str, *values: Any) -> list[Row]:
        statements, self._unsent = [*self._unsent, (sql, values)], []
        rows: list[Row] = await self._run_in_thread(_execute, self._connection, statements, -1)
        return rows

    async def write(self, statements: Sequence[Statement]) -> None:
        self._unsent += statements


def _settings() -> list[Statement]:
    return [(sql, ()) for sql in local_settings()]


def _execute(connection: Connection, statements: Sequence[Statement], wanted: int) -> list[Row]:
    """Send statements as one message, and return the rows of one of them.

    The server reads the whole message, and then runs it as a transaction. In pipeline mode, a
    client that froze between two statements would hold their locks, with no timeout to end it.
    """
    with psycopg.ClientCursor(connection) as cursor:
        script = "\n;".join(cursor.mogrify(_format(sql), values) for sql, values in statements)
        cursor.execute(script, prepare=False).set_result(wanted)
        return cursor.fetchall() if cursor.description else []


@lru_cache(maxsize=512)
def _format(sql: str) -> str:
    """From `?` placeholders to psycopg's."""
    return _QUOTED_OR_PLACEHOLDER.sub(lambda match: match[1] or "%s", sql.replace("%", "%%"))
