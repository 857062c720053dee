"""Recognising a PostgreSQL store, and bringing it to today's format."""

import psycopg

from teamgraph.checkpoints.driver import Row
from teamgraph.checkpoints.migrations import FORMAT_VERSION, check_format, scripts_after
from teamgraph.errors import StoreError

SCHEMA = "teamgraph_store"
"""Not "teamgraph": for a role of that name, our tables would hide the application's."""
_MIGRATION_LOCK = int.from_bytes(b"teamgrph")


def migrate(connection: psycopg.Connection[Row], name: str) -> None:
    """Apply the scripts that a store lacks, if any, in the caller's transaction."""
    if _format_of(connection, name) == FORMAT_VERSION:
        return
    connection.execute(f"select pg_advisory_xact_lock({_MIGRATION_LOCK})")
    version = _format_of(connection, name)  # another process may have got here first
    # `if not exists` would ask for a right that the owner of a ready-made schema can lack.
    if not connection.execute("select from pg_namespace where nspname = %s", [SCHEMA]).rowcount:
        connection.execute(f"create schema {SCHEMA}")
    for script in scripts_after(version, "postgres").values():
        connection.execute(script)
    connection.execute(f"update teamgraph_format set version = {FORMAT_VERSION}")


def _format_of(connection: psycopg.Connection[Row], name: str) -> int:
    """0 for an empty schema. Another program's, or one of a later format, is refused."""
    relations = connection.execute(
        "select relname from pg_class c join pg_namespace n on n.oid = c.relnamespace"
        " where nspname = %s",
        [SCHEMA],
    ).fetchall()
    if not relations:
        return 0
    if ("teamgraph_format",) not in relations:
        raise StoreError(
            f"The schema {SCHEMA} in {name} holds another program's tables. "
            "It was left untouched. Give teamgraph another database."
        )
    [(version,)] = connection.execute("select version from teamgraph_format")
    check_format(version, name)
    return int(version)
