"""Where a worker finds its next job."""

from collections.abc import Callable, Collection
from typing import Protocol

from teamgraph.checkpoints.driver import among
from teamgraph.checkpoints.store import Store
from teamgraph.errors import import_extra
from teamgraph.workers.jobs import Job


class Queue(Protocol):
    """Each method may raise `StoreError`, and works again once the database is back."""

    poll_every: float

    async def open(self, on_job: Callable[[], None]) -> None:
        """`on_job` may be called when a job comes, which spares the wait for the next poll."""

    async def fetch(self, teams: Collection[str]) -> Job | None:
        """The next job: of those that were cut off most often, the oldest."""

    async def acknowledge(self) -> None:
        """The job just fetched is reserved or void, so the queue can forget it."""

    async def maintain(self) -> None:
        """Called every second."""

    async def close(self) -> None: ...


def queue_for(store: Store) -> Queue:
    if store.db.dialect == "sqlite":
        return _PollingQueue(store)
    import_extra("procrastinate", "postgres")
    from teamgraph.workers.postgres_queue import PostgresQueue

    return PostgresQueue(store.db)


class _PollingQueue:
    """SQLite has no server to queue anything, so the threads' own rows are read."""

    poll_every = 0.1

    def __init__(self, store: Store) -> None:
        self._db = store.db

    async def open(self, on_job: Callable[[], None]) -> None:
        await self._db.rows("select 1")

    async def fetch(self, teams: Collection[str]) -> Job | None:
        rows = await self._db.rows(
            "select team, id, fence, tries from threads indexed by threads_in_line"
            f" where status = 'queued' and lease_until = 0 and team in {among(teams)}"
            " order by tries desc, updated_at limit 1",
            *teams,
        )
        if not rows:
            return None
        return Job(*rows[0])

    async def acknowledge(self) -> None:
        pass

    async def maintain(self) -> None:
        pass

    async def close(self) -> None:
        pass
