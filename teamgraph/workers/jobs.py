"""What workers do to a thread's row, in SQL that both databases share.

A submitted thread is `queued`. A worker reserves it, which counts a try, and its run then claims
it. Any run that releases the thread clears the count, so only tries that were cut off add up.
A thread that is submitted or put back for later is `queued` with no tries, until its `lease_until`.
"""

import logging
from collections.abc import Collection
from dataclasses import dataclass

from teamgraph.checkpoints.driver import among
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.leases import LEASE_SECONDS
from teamgraph.checkpoints.owners import this_process
from teamgraph.checkpoints.rows import ThreadRow, select_rows
from teamgraph.checkpoints.store import Store
from teamgraph.errors import TeamGraphError
from teamgraph.runs.ending import CANCELLED, MOST_TRIES
from teamgraph.runs.inbox import release_or_open_next
from teamgraph.state.records import RunEnded
from teamgraph.state.values import storable

CRASHED = f"The run crashed its worker {MOST_TRIES} times. run(None) tries it again."
LEFT_FOR_SECONDS = 30.0
_STILL_QUEUED = "id = ? and fence = ? and status = 'queued'"

log = logging.getLogger("teamgraph.workers")


@dataclass(frozen=True)
class Job:
    """A pointer to a queued thread. It is void once the thread has another fencing number."""

    team: str
    thread_id: str
    fence: int
    tries: int


def reason_for(error: BaseException) -> str:
    reason = str(error)
    if not isinstance(error, TeamGraphError):
        reason = f"{type(error).__name__}: {reason}"
    return str(storable(reason.replace("\0", "")))


async def reserve(store: Store, job: Job, receivers: int = 0) -> bool:
    """Take a job, unless it is void or taken. The team's own code runs only after this.

    The `receivers` are then told how its run ends, even if that never begins.
    """
    return bool(
        await store.db.rows(
            f"update threads set tries = tries + 1, lease_until = {store.db.now} + {LEASE_SECONDS}"
            f", notifies = notifies | ? where {_STILL_QUEUED} and lease_until = 0 returning id",
            receivers,
            job.thread_id,
            job.fence,
        )
    )


async def stay_reserved(store: Store, job: Job) -> None:
    sql = f"update threads set lease_until = {store.db.now} + {LEASE_SECONDS} where {_STILL_QUEUED}"
    await store.db.rows(sql, job.thread_id, job.fence)


async def leave(store: Store, job: Job) -> None:
    """Put back a job that this worker cannot do, and another may."""
    until = f"{store.db.now} + {LEFT_FOR_SECONDS}"
    sql = f"update threads set tries = 0, lease_until = {until} where {_STILL_QUEUED}"
    await store.db.rows(sql, job.thread_id, job.fence)


async def fail(store: Store, job: Job, reason: str) -> None:
    """End the run of a job that could not begin."""
    journal = Journal(store, job.thread_id, uses_snapshots=True)
    await journal.refresh()
    async with journal.locked():
        if (journal.row.status, journal.row.fence) == ("queued", job.fence):
            _end(journal, RunEnded(status="failed", reason=reason))


def _end(journal: Journal, ending: RunEnded) -> None:
    journal.add(journal.thread.run.key, ending)
    release_or_open_next(journal, ending.status)


async def queue_expired(store: Store, teams: Collection[str]) -> None:
    """Queue each thread with an approval that has expired. Its run then records that."""
    db = store.db
    due = f"expires_at <= (select {db.now}) and status = 'paused'"
    sql = f"select number from threads where {due} and team in {among(teams)}"
    for (number,) in await db.rows(sql, *teams):
        await db.rows(
            "update threads set status = 'queued', fence = fence + 1, tries = 0, expires_at = null"
            f" where number = ? and {due}",
            number,
        )


async def abandoned(store: Store, teams: Collection[str]) -> list[ThreadRow]:
    """Submitted threads whose runner has died, frozen or lost the database, or that are due."""
    return await unleased(store, teams, "tries is not null and lease_until > 0")


async def unleased(store: Store, teams: Collection[str], condition: str) -> list[ThreadRow]:
    """The threads that meet a condition, and whose lease has ended or whose runner has died."""
    machine = this_process().rsplit(" ", 2)[0]  # here, a death shows before the lease ends
    rows = await store.db.rows(
        f"{select_rows(store.db)} where {condition}"
        f" and (lease_until < {store.db.now} or substr(owner, 1, ?) = ?)"
        f" and team in {among(teams)} order by number",
        len(machine),
        machine,
        *teams,
    )
    threads = [ThreadRow(*columns) for columns in rows]
    return [thread for thread in threads if not thread.is_leased]


async def recover(store: Store, row: ThreadRow) -> None:
    """Queue an abandoned thread again, or end its run. Either way, its old runner is fenced out."""
    if not row.cancel and (row.tries or 0) < MOST_TRIES:
        is_queued = await store.db.rows(
            "update threads set status = 'queued', fence = fence + 1, owner = null, lease_until = 0"
            " where number = ? and fence = ? and lease_until < ? and cancel = 0 returning id",
            row.number,
            row.fence,
            row.lease_until + 1,  # unless it has just been renewed
        )
        was_put_back = row.status == "queued" and not row.tries
        if is_queued and not was_put_back:
            log.warning("The thread %r lost its worker, and is queued again.", row.id)
        return
    journal = Journal(store, row.id, uses_snapshots=True)
    await journal.refresh()
    async with journal.locked():
        if journal.row.fence == row.fence and not journal.row.is_leased:
            if row.cancel:
                _end(journal, CANCELLED)
            else:
                _end(journal, RunEnded(status="failed", reason=CRASHED))
            log.warning("The thread %r lost its worker, and will not be tried again.", row.id)
