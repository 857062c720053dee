"""From a `store=` value to its driver and its notifier."""

import os

from teamgraph.checkpoints.backends.sqlite import SqliteDriver
from teamgraph.checkpoints.driver import Driver
from teamgraph.checkpoints.notifications import Notifier
from teamgraph.errors import DefinitionError, import_extra

Location = str | os.PathLike[str] | None
"""A path for SQLite, a `postgresql://` URL, or `None` for memory."""


def driver_for(location: Location) -> Driver:
    """A new driver. It does not connect until it is used."""
    if location is None or location == ":memory:":
        return SqliteDriver(None)
    if not isinstance(location, str | os.PathLike) or location == "":
        raise DefinitionError(f"store={location!r} is not a path, a postgresql:// URL or None.")
    scheme, is_url, _ = str(location).partition("://")
    if not is_url:
        return SqliteDriver(location)
    if scheme not in ("postgresql", "postgres"):
        raise DefinitionError(
            f"A store cannot be a {scheme}:// URL. Give a file's path or a postgresql:// URL."
        )
    import_extra("psycopg_pool", "postgres")
    from teamgraph.checkpoints.backends.postgres import PostgresDriver

    return PostgresDriver(str(location))


def notifier_for(db: Driver) -> Notifier:
    """On SQLite it reaches this process only. On PostgreSQL it reaches others too."""
    if db.dialect == "sqlite":
        return Notifier()
    from teamgraph.checkpoints.backends.postgres_notifications import PostgresNotifier

    return PostgresNotifier(db)
