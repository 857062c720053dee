"""Copying a whole SQLite store into an empty one, which is how a team moves to PostgreSQL."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator

from teamgraph.background import wait
from teamgraph.checkpoints.backends.sqlite import SqliteDriver
from teamgraph.checkpoints.backends.sqlite_schema import database
from teamgraph.checkpoints.connect import Location, driver_for
from teamgraph.checkpoints.driver import Driver, Queries, Row, among
from teamgraph.checkpoints.rows import ThreadRow, select_rows
from teamgraph.errors import InvalidInput, StoreError

Progress = Callable[[str, int, int], object]
"""Gets the table being copied, the rows copied so far, and the rows in all tables."""

_MAX_ROWS, _MAX_BYTES = 500, 2**22
"""In one statement."""


def copy_store(
    source: Location, target: Location, *, progress: Progress | None = None
) -> dict[str, int]:
    """Copy every table of a SQLite store to an empty store: all of it, or none.

    Args:
        source: The SQLite file. It keeps its rows.
        target: A `postgresql://` URL, or another file.
        progress: Called as rows are copied, with `(table, done, total)`.

    Returns:
        The rows of each table, or `{}` if the source, as it is now, has been copied there before.

    Raises:
        InvalidInput: The source is no SQLite store, or the target holds something else.
    """
    with (
        contextlib.closing(driver_for(source)) as old,
        contextlib.closing(driver_for(target)) as new,
    ):
        if not (isinstance(old, SqliteDriver) and old.path and old.path.is_file()):
            raise InvalidInput(f"The source must be a SQLite store's file, and {old.name} is not.")
        if new.name == old.name or (isinstance(new, SqliteDriver) and new.path is None):
            raise InvalidInput("The target must be a postgresql:// URL, or another file.")
        wait(_check_nothing_runs(old))
        with _Snapshot.of(old) as snapshot:
            return wait(_copy(snapshot, new, progress))


async def _check_nothing_runs(db: Driver) -> None:
    for columns in await db.rows(f"{select_rows(db)} where status = 'running'"):
        row = ThreadRow(*columns)
        if row.is_leased:
            raise InvalidInput(
                f"The thread {row.id!r} is running in {db.name}, so its copy would do the same "
                "work again. Stop all that use that store, and then copy it."
            )


class _Snapshot:
    """A SQLite store as it was at one moment."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        connection.execute("begin")
        self._db = database(connection)
        # Search indexes and the record of migrations are left out: a target makes its own.
        tables = self._db.execute(
            "select name from sqlite_master m join pragma_table_list t using (name)"
            " where t.type = 'table' and name not like 'sqlite%'"
            " and name not in ('copies', '_sqlite_migrations') order by m.rowid"
        ).fetchall()
        self.sizes = {name: self._db.table(name).count for (name,) in tables}
        """The number of rows in each table, in the order in which the tables were made."""

    @classmethod
    @contextlib.contextmanager
    def of(cls, source: Driver) -> Iterator["_Snapshot"]:
        try:
            with contextlib.closing(sqlite3.connect(source.name, check_same_thread=False)) as db:
                yield cls(db)
        except sqlite3.Error as error:
            raise StoreError(f"Cannot read the store {source.name}: {error}.") from error

    def columns(self, table: str) -> str:
        return ", ".join(_quoted(column.name) for column in self._db.table(table).columns)

    def batches(self, table: str) -> Iterator[list[Row]]:
        batch, size = [], 0
        for row in self._db.execute(f"select {self.columns(table)} from {_quoted(table)}"):
            batch.append(row)
            size += sum(len(value) for value in row if isinstance(value, str | bytes))
            if len(batch) == _MAX_ROWS or size > _MAX_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def digest(self) -> str:
        digest = hashlib.blake2b(digest_size=16)
        for table in self.sizes:
            for batch in self.batches(table):
                digest.update(ascii((table, batch)).encode())
        return digest.hexdigest()


async def _copy(source: _Snapshot, target: Driver, progress: Progress | None) -> dict[str, int]:
    done, total, digest = 0, sum(source.sizes.values()), source.digest()
    async with target.transaction() as tx:
        if target.dialect == "postgres":
            await _lock(tx, list(source.sizes))
        used = await _tables_with_rows(tx, source.sizes)
        if used:
            if await tx.rows("select 1 from copies where digest = ?", digest):
                return {}
            raise InvalidInput(
                f"{target.name} already has other data, in: {', '.join(used)}. Nothing was copied. "
                "Give an empty database."
            )
        for table in source.sizes:
            insert = f"insert into {_quoted(table)} ({source.columns(table)}) values "
            for batch in source.batches(table):
                values = [value for row in batch for value in row]
                await tx.rows(insert + ", ".join(map(among, batch)), *values)
                done += len(batch)
                if progress:
                    progress(table, done, total)
        if target.dialect == "postgres":
            await _advance_sequences(tx)
        await tx.rows("delete from copies")
        await tx.rows("insert into copies values (?)", digest)
    return source.sizes


async def _tables_with_rows(tx: Queries, tables: Iterable[str]) -> list[str]:
    return [table for table in tables if await tx.rows(f"select 1 from {_quoted(table)} limit 1")]


async def _lock(tx: Queries, tables: list[str]) -> None:
    await tx.rows("set local idle_in_transaction_session_timeout = '5min'")  # for a slow disk
    await tx.rows(f"lock table {', '.join(map(_quoted, tables))} in exclusive mode")


async def _advance_sequences(tx: Queries) -> None:
    """PostgreSQL's sequences do not notice rows that bring their own numbers."""
    for table, column in await tx.rows(
        "select quote_ident(table_name), column_name::text from information_schema.columns"
        " where table_schema = current_schema() and is_identity = 'YES'"
    ):
        await tx.rows(
            "select setval(name, greatest(nextval(name), highest))"
            " from pg_get_serial_sequence(?, ?) as name,"
            f" (select max({_quoted(column)}) as highest from {table}) as copied",
            table,
            column,
        )


def _quoted(name: str) -> str:
    from sqlite_utils.db import quote_identifier

    return quote_identifier(name)
