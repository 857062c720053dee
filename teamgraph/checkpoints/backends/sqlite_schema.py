"""Recognising a SQLite store, and bringing it to today's format.

sqlite-utils is slow to import, so it is loaded only when a file has to be changed.
"""

from __future__ import annotations

import sqlite3
from typing import TYPE_CHECKING, Any

from teamgraph.checkpoints.migrations import FORMAT_VERSION, check_format, scripts_after
from teamgraph.errors import StoreError

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = int.from_bytes(b"team")
_STAMP = f"pragma application_id = {APPLICATION_ID}; pragma user_version = {FORMAT_VERSION};"


def format_of(connection: sqlite3.Connection, name: str) -> int:
    """0 for an empty database. Another program's, or one of a later format, is refused."""
    application, version, tables = connection.execute(
        "select *, (select count(*) from sqlite_master)"
        " from pragma_application_id, pragma_user_version"
    ).fetchone()
    is_empty = not (application or version or tables)
    if application != APPLICATION_ID and not is_empty:
        raise StoreError(
            f"{name} is another program's database. It was left untouched. "
            "Give teamgraph a file of its own."
        )
    check_format(version, name)
    return int(version)


def migrate(connection: sqlite3.Connection, name: str) -> None:
    """Apply all the scripts that a database lacks, or none of them."""
    if format_of(connection, name) == 0:
        _create(connection, name)
    if format_of(connection, name) < FORMAT_VERSION:
        _upgrade(connection, name)


def _create(connection: sqlite3.Connection, name: str) -> None:
    """As one script, which is ten times faster than `Migrations`. Each team in memory pays it."""
    scripts = scripts_after(0, "sqlite").values()
    try:
        connection.executescript("\n".join(["begin immediate;", *scripts, _STAMP, "commit;"]))
    except sqlite3.OperationalError:
        connection.rollback()
        if format_of(connection, name) == 0:  # else another process got here first
            raise


def _upgrade(connection: sqlite3.Connection, name: str) -> None:
    from sqlite_utils import Migrations

    db = database(connection)
    connection.execute("begin immediate")
    with connection:
        version = format_of(connection, name)  # another process may have got here first
        migrations = Migrations("teamgraph")
        for script_name, script in scripts_after(version, "sqlite").items():
            migrations(name=script_name)(_as_migration(script))
        migrations.apply(db)
        db.executescript(_STAMP)


def _as_migration(script: str) -> Any:
    return lambda db: db.executescript(script)


def database(connection: sqlite3.Connection) -> Database:
    """sqlite-utils over a connection, whose settings it leaves alone."""
    from sqlite_utils import Database

    return Database(connection, recursive_triggers=False, execute_plugins=False)
