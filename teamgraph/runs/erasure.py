"""Removing threads from a store: one, the old ones, or a user's with all else that is theirs."""

import asyncio
import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from teamgraph.background import call
from teamgraph.checkpoints.driver import Driver
from teamgraph.checkpoints.rows import AT_ONCE, ThreadKey, ThreadRow
from teamgraph.checkpoints.store import Store
from teamgraph.checkpoints.tables import OF_USERS
from teamgraph.checkpoints.thread_query import ThreadQuery
from teamgraph.checkpoints.worker_threads import off_the_loop
from teamgraph.errors import InvalidInput, StoreError, ThreadBusy
from teamgraph.runs.request import identifier
from teamgraph.spec.team import TeamSpec
from teamgraph.state.serialization import Serializable
from teamgraph.tools import resources

STOP_SECONDS = 5.0
"""For how long the user's runs get to stop. A slower one can no longer write its thread."""
_POLL_SECONDS = 0.05
_BETWEEN_BATCHES = 0.01
"""Seconds. The runs that wait for the store's lock ask again within that time."""
_working: set[asyncio.Task["Erased"]] = set()  # a loop holds its tasks only weakly


@dataclass(frozen=True, slots=True)
class Erased(Serializable):
    """What `erase` removed of a user."""

    threads: int
    """How many threads, with their forks."""
    memories: int
    """How many remembered facts."""
    routines: int
    """How many routines."""
    teams: int
    """How many teams that the user had made in the browser."""


async def delete(store: Store, threads: Iterable[tuple[ThreadRow, TeamSpec | None]]) -> None:
    """Delete threads, unless one is running. A team only tells where its `Files` folders are."""
    try:
        for thread, team in threads:
            await _delete_unless_running(store, thread.id)
            await _clean_up(store, team, [thread.key])
    finally:
        await store.db.purge()


async def _delete_unless_running(store: Store, thread_id: str) -> None:
    async with store.db.transaction() as tx:
        row = await store.row(thread_id, tx)
        if row and row.is_leased:
            message = f"The thread {thread_id!r} is running. Cancel it first."
            raise ThreadBusy(message, thread_id=thread_id)
        if row:
            await store.erase(tx, [row.key])


async def prune(store: Store, team: TeamSpec | str | None, older_than: timedelta) -> int:
    """Delete the completed threads that have not changed for so long. Returns how many.

    A team that is only named keeps its threads' `Files` folders. `None` is every team.
    """
    old = f"status = 'completed' and updated_at <= {store.db.now} - ?"
    values: list[object] = [older_than.total_seconds()]
    spec = team if isinstance(team, TeamSpec) else None
    if team is not None:
        old += " and team = ?"
        values.append(spec.name if spec else team)
    with off_the_loop():
        deleted = await _delete_where(store, spec, old, values)
    if deleted:
        await store.db.purge()
    return deleted


async def _delete_where(
    store: Store, team: TeamSpec | None, condition: str, values: Sequence[object]
) -> int:
    deleted = after = 0
    while batch := await store.erase_batch(condition, values, after):
        await _clean_up(store, team, batch)
        deleted += len(batch)
        after, _, _ = batch[-1]
        await asyncio.sleep(_BETWEEN_BATCHES)
    return deleted


async def _clean_up(store: Store, team: TeamSpec | None, deleted: Sequence[ThreadKey]) -> None:
    """Remove what threads had outside the store."""
    for _, id, _ in deleted:
        await resources.release((store, id), paused=False)
    if team:
        from teamgraph.tools.files import delete_thread_files

        threads = [(user_id, id) for _, id, user_id in deleted]
        await call(delete_thread_files, team.all_tools(), threads)


async def erase(
    store: Store, teams: TeamSpec | Iterable[TeamSpec] | None, user_id: object
) -> Erased:
    """Whichever team it is of: `teams` only tells where their `Files` folders are.

    If it is cut off, calling it again finishes the work.
    """
    user = identifier("user_id", user_id)
    if user is None:
        raise InvalidInput("Name the user to erase.")
    known = [teams] if isinstance(teams, TeamSpec) else list(teams or ())
    # A task of its own, since the caller may be a tool in one of the runs that it cancels.
    with off_the_loop():
        work = asyncio.create_task(_erase(store, known, user))
    _working.add(work)
    work.add_done_callback(_working.discard)
    return await asyncio.shield(work)


async def _erase(store: Store, teams: list[TeamSpec], user: str) -> Erased:
    db = store.db
    # Routines go first, so that none starts a thread meanwhile.
    routines = await db.rows("delete from routines where user_id = ? returning id", user)
    await _stop_runs(store, user)
    await _forget_jobs(db, user)
    threads = await _delete_where(store, None, "user_id = ?", [user])
    made_teams = await db.rows("select distinct name from web_teams where owner = ?", user)
    deleted = await _delete_own_rows(db, user)
    await _erase_files(db, teams, user)
    try:
        await db.rewrite()
    except StoreError as error:
        raise StoreError(
            f"The user's data is deleted, but may still be on the disk. Erase again. {error}"
        ) from error
    return Erased(threads, deleted["memories"], len(routines), len(made_teams))


async def _stop_runs(store: Store, user: str) -> None:
    """A tool that still ran after the erasure could remember a fact, or write a file."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(STOP_SECONDS):
            while await _cancel_running(store, user):
                await asyncio.sleep(_POLL_SECONDS)


async def _cancel_running(store: Store, user: str) -> bool:
    rows = await ThreadQuery(user_id=user, status="running").candidates(store.db, None)
    running = [row for row in rows if row.is_leased]
    for row in running:
        if row.cancel != AT_ONCE:
            sql = "update threads set cancel = ?, notifies = 0 where number = ? and fence = ?"
            await store.db.rows(sql, AT_ONCE, row.number, row.fence)
            store.leases.signal(row.number, AT_ONCE)
    return bool(running)


async def _erase_files(db: Driver, teams: Iterable[TeamSpec], user: str) -> None:
    from teamgraph.recall.uploads import drop_unused_passages
    from teamgraph.tools.files import erase_files

    await drop_unused_passages(db)
    await call(erase_files, [tool for team in teams for tool in team.all_tools()], user)


async def _forget_jobs(db: Driver, user: str) -> None:
    """PostgreSQL's queue, which the first worker installs, names threads by their ids."""
    if db.dialect != "postgres":
        return
    [(has_queue,)] = await db.rows("select to_regclass('procrastinate_jobs') is not null")
    if has_queue:
        await db.rows(
            "delete from procrastinate_jobs"
            " where args ->> 'thread_id' in (select id from threads where user_id = ?)",
            user,
        )


async def _delete_own_rows(db: Driver, user: str) -> dict[str, int]:
    deleted = {}
    async with db.transaction() as tx:
        for rows in OF_USERS:
            sql = f"delete from {rows.table} where {rows.condition} returning 1"
            deleted[rows.table] = len(await tx.rows(sql, rows.key(user)))
    return deleted
