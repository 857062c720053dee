"""Notices: events that are still to be delivered. Each is committed with its record."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import IntFlag

from teamgraph.checkpoints.derived_rows import FENCED
from teamgraph.checkpoints.driver import Driver, Statement, among
from teamgraph.checkpoints.owners import is_alive, this_process
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.state import records
from teamgraph.state.records import Body, Record
from teamgraph.state.values import from_json, to_json

HELD_SECONDS = 90.0
"""For how long others leave a notice to the process that is delivering it, unless that dies."""
_SAME_TRY = "thread = ? and seq = ? and receiver = ? and tries = ?"


class Receiver(IntFlag):
    """Each has its own notices, since a process may have one and not the other."""

    HOOKS = 1
    WEBHOOK = 2


@dataclass
class Notice:
    team: str
    thread_id: str
    thread: int
    seq: int
    receiver: int
    tries: int = 0

    @property
    def same_try(self) -> tuple[int, int, int, int]:
        return self.thread, self.seq, int(self.receiver), self.tries


def is_notable(body: Body) -> bool:
    """Whether a record is a requirement, an expiry or the end of a run."""
    match body:
        case records.RequirementDecided():
            return body.action == "expire"
        case records.RunEnded():
            return body.status != "paused"
    return isinstance(body, records.RequirementOpened)


def new_notices(
    row: ThreadRow, added: Sequence[Record], now: float, held: int
) -> Iterator[Statement]:
    """To follow the records' own statements. This process delivers to the `held` receivers."""
    sql = (
        "insert into notices (thread, seq, receiver, due_at, owner)"
        f" select number, seq - ?, ?, ?, ? {FENCED}"
    )
    notable = [place for place, record in enumerate(added, 1) if is_notable(record.body)]
    for receiver in Receiver(row.notifies):
        due_at, owner = now, None
        if receiver & held:
            due_at, owner = now + HELD_SECONDS, this_process()
        for place in notable:
            yield sql, (len(added) - place, int(receiver), due_at, owner, row.number, row.fence)


async def free_abandoned(db: Driver) -> None:
    """Make the notices of dead processes due at once."""
    for (owner,) in await db.rows("select distinct owner from notices where owner is not null"):
        if not is_alive(owner):
            await db.rows("update notices set owner = null, due_at = 0 where owner = ?", owner)


async def due(db: Driver, receiver: Receiver, teams: Collection[str], limit: int) -> list[Notice]:
    rows = await db.rows(
        "select t.team, t.id, n.thread, n.seq, n.receiver, n.tries"
        " from notices n cross join threads t"  # so that SQLite starts from the few notices
        f" where t.number = n.thread and n.due_at <= (select {db.now}) and n.receiver = ?"
        f" and t.team in {among(teams)} order by n.due_at limit ?",
        int(receiver),
        *teams,
        limit,
    )
    return [Notice(*row) for row in rows]


async def take(db: Driver, notice: Notice) -> set[str] | None:
    """Begin a try, and give the hooks that have had it. `None` if it is gone, or another's."""
    rows = await db.rows(
        f"update notices set tries = tries + 1, owner = ?, due_at = {db.now} + {HELD_SECONDS}"
        f" where {_SAME_TRY} returning done",
        this_process(),
        *notice.same_try,
    )
    if not rows:
        return None
    notice.tries += 1
    return set(from_json(rows[0][0]))


async def put_back(db: Driver, notice: Notice, done: Collection[str], seconds: float) -> None:
    await db.rows(
        f"update notices set owner = null, done = ?, due_at = {db.now} + ? where {_SAME_TRY}",
        to_json(sorted(done)),
        seconds,
        *notice.same_try,
    )


async def remove(db: Driver, notice: Notice) -> None:
    await db.rows(f"delete from notices where {_SAME_TRY}", *notice.same_try)
