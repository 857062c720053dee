"""The small async interface over which all SQL is written once."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, Protocol

Row = tuple[Any, ...]
Statement = tuple[str, Sequence[Any]]
"""SQL with `?` placeholders, and their values."""


def among(values: Collection[object]) -> str:
    """Placeholders for SQL's `in`."""
    return f"({', '.join('?' * len(values)) or 'null'})"


class Queries(Protocol):
    async def rows(self, sql: str, *values: Any) -> list[Row]:
        """Run one statement, and return its rows."""

    async def write(self, statements: Sequence[Statement]) -> None:
        """Run statements whose rows are not needed. They may be sent, and fail, with the next."""


class Driver(ABC):
    """A database. It connects and migrates on first use, and serves any thread or event loop.

    Every failure is raised as `StoreError`. A write is never left in doubt by a cancel: once it
    has begun it is finished, and the cancel is raised at the caller's next `await`.
    """

    dialect: Literal["sqlite", "postgres"]
    name: str
    """For messages. It never holds a password."""
    now: str
    """SQL for the store's clock, in seconds since 1970."""
    for_update: str
    """What to append to a `select` in a transaction to lock its rows."""

    @abstractmethod
    async def rows(self, sql: str, *values: Any) -> list[Row]:
        """Run one statement on its own, and return its rows."""

    async def write(self, statements: Sequence[Statement]) -> None:
        """As `Queries.write`, for a driver that is its own transaction."""
        for sql, values in statements:
            await self.rows(sql, *values)

    @abstractmethod
    async def batch(self, statements: Sequence[Statement], *, sync: bool = False) -> list[Row]:
        """Commit statements together, in one round trip, and return the rows of the first.

        With `sync`, the commit survives a power cut.
        """

    @abstractmethod
    def transaction(self) -> AbstractAsyncContextManager[Queries]:
        """A transaction that writes. Inside it, await nothing but its own `rows`."""

    async def flush(self) -> None:  # noqa: B027
        """Try to bring a store's main file up to date, so that a copy of it alone is not stale.

        It never waits for others, and never raises.
        """

    async def purge(self) -> None:  # noqa: B027
        """Take what has been deleted off the disk, where that is up to us and not to a server."""

    async def rewrite(self) -> None:  # noqa: B027
        """As `purge`, but as thoroughly as the database allows, however long that takes."""

    def recheck(self) -> None:  # noqa: B027
        """Make sure, before the next use, that the database is still the one that was opened."""

    @abstractmethod
    def close(self) -> None:
        """Give up all connections. The next use opens new ones."""
