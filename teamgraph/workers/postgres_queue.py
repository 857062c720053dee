"""Procrastinate, as the queue on PostgreSQL.

We call its job manager, and not its worker, whose queues and concurrency are fixed at the start
and which stops for good when the database restarts.
"""

import asyncio
import contextlib
import hashlib
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import psycopg
from procrastinate import PsycopgConnector
from procrastinate import jobs as procrastinate_jobs
from procrastinate.exceptions import ConnectorException
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager
from psycopg_pool import AsyncConnectionPool

from teamgraph.background import end_tasks
from teamgraph.checkpoints.backends.postgres import PostgresDriver
from teamgraph.checkpoints.backends.postgres_pool import (
    Connection,
    Pool,
    local_settings,
    transaction,
)
from teamgraph.checkpoints.driver import Driver
from teamgraph.checkpoints.leases import LEASE_SECONDS
from teamgraph.errors import StoreError
from teamgraph.workers.jobs import Job

_HEARTBEAT_EVERY = 4.0
_CONNECT_TIMEOUT = 5.0
"""Seconds to wait for a connection. The pool's own retries would back off for minutes."""
_FORGOTTEN_AFTER = 3600.0
_INSTALL_LOCK = int.from_bytes(b"teamjobs")


class PostgresQueue:
    """A job lasts until its thread is reserved. From then on, the thread's lease covers it."""

    poll_every = 1.0

    def __init__(self, db: Driver) -> None:
        assert isinstance(db, PostgresDriver)
        self._db = db
        self._connector = PsycopgConnector(
            # Its check would double the round trips, and a failed call is tried again anyway.
            pool_factory=lambda check, **settings: _Connections(**settings),
            # A prepared statement would stay behind on a pooler's connection.
            kwargs=db.address.settings | {"prepare_threshold": None},
            configure=_configure,
            min_size=0,
            max_size=1,
            timeout=_CONNECT_TIMEOUT,
            reconnect_timeout=_CONNECT_TIMEOUT,
        )
        self._jobs = JobManager(self._connector)
        self._worker_id: int | None = None
        self._fetched: procrastinate_jobs.Job | None = None
        self._listening: asyncio.Task[None] | None = None
        self._heartbeat_at = 0.0

    async def open(self, on_job: Callable[[], None]) -> None:
        await self._db.rows("select 1")  # our own driver says best why a database is out of reach
        with self._as_store_errors():
            can_listen = await asyncio.to_thread(self._set_up)
            await self._connector.open_async()
            await self._jobs.prune_stalled_workers(_FORGOTTEN_AFTER)
        if can_listen:
            self._listening = asyncio.create_task(self._listen(on_job))

    def _set_up(self) -> bool:
        """Install the queue, and say whether it can be listened to."""
        with contextlib.closing(Pool(self._db.address).take()) as connection:
            _install(connection)
            return self._db.address.can_listen(connection)

    async def fetch(self, teams: Collection[str]) -> Job | None:
        queues = [hashlib.md5(team.encode(), usedforsecurity=False).hexdigest() for team in teams]
        with self._as_store_errors():
            if self._fetched:  # it was never acknowledged
                await self._jobs.retry_job(self._pop_fetched())
            if self._worker_id is None:
                self._worker_id = await self._jobs.register_worker()
            self._fetched = await self._jobs.fetch_job(queues, self._worker_id)
        if self._fetched is None:
            return None
        arguments: Any = self._fetched.task_kwargs
        return Job(**arguments)

    async def acknowledge(self) -> None:
        # If this fails, the job comes round again as a stalled one, and is void by then.
        with contextlib.suppress(StoreError), self._as_store_errors():
            done = procrastinate_jobs.Status.SUCCEEDED
            await self._jobs.finish_job(self._pop_fetched(), done, delete_job=True)

    def _pop_fetched(self) -> procrastinate_jobs.Job:
        job, self._fetched = self._fetched, None
        assert job
        return job

    async def maintain(self) -> None:
        """Show that this worker lives, and free the jobs of any that do not."""
        if time.monotonic() - self._heartbeat_at < _HEARTBEAT_EVERY:
            return
        self._heartbeat_at = time.monotonic()
        with self._as_store_errors():
            if self._worker_id is not None:
                await self._jobs.update_heartbeat(self._worker_id)
            for job in await self._jobs.get_stalled_jobs(seconds_since_heartbeat=LEASE_SECONDS):
                with contextlib.suppress(ConnectorException):  # another worker got there first
                    await self._jobs.retry_job(job)

    async def close(self) -> None:
        if self._listening:
            await end_tasks(self._listening)
        with contextlib.suppress(ConnectorException):
            if self._worker_id is not None:
                await self._jobs.unregister_worker(self._worker_id)
        await self._connector.close_async()

    async def _listen(self, on_job: Callable[[], None]) -> None:
        async def on_notification(*, channel: str, notification: object) -> None:
            on_job()

        while True:
            with contextlib.suppress(ConnectorException):
                await self._jobs.listen_for_jobs(on_notification=on_notification)
            await asyncio.sleep(self.poll_every)

    @contextlib.contextmanager
    def _as_store_errors(self) -> Iterator[None]:
        try:
            yield
        except (ConnectorException, psycopg.Error) as error:
            # We may hold a job without knowing it. Under an abandoned id, that job stalls.
            self._worker_id = None
            cause = " ".join(str(error.__cause__ or error).split()).rstrip(".")
            raise StoreError(f"Cannot use the queue in {self._db.name}: {cause}.") from None


class _Connections(AsyncConnectionPool[Any]):
    """Each use of a connection is one transaction, with our settings."""

    @contextlib.asynccontextmanager
    async def connection(self, timeout: float | None = None) -> AsyncIterator[Any]:
        async with super().connection(timeout) as connection:  # it commits at the end
            await connection.execute(";".join(["begin", *local_settings()]))
            yield connection


async def _configure(connection: psycopg.AsyncConnection[Any]) -> None:
    await connection.set_autocommit(True)  # so that `begin` travels with the settings


def _install(connection: Connection) -> None:
    """Make Procrastinate's tables beside ours, or apply the migrations of a newer release."""
    migrations = sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))
    with transaction(connection):
        connection.execute(f"select pg_advisory_xact_lock({_INSTALL_LOCK})")
        [(applied,)] = connection.execute(
            "select obj_description(to_regclass('procrastinate_jobs'), 'pg_class')"
        )
        if applied is None:
            ours = Path(__file__).with_suffix(".sql").read_text("utf-8")
            scripts = [SchemaManager.get_schema(), ours]
        else:
            scripts = [path.read_text("utf-8") for path in migrations if path.name > applied]
        for script in scripts:
            connection.execute(script)
        if scripts:
            connection.execute("comment on table procrastinate_jobs is %s", [migrations[-1].name])
