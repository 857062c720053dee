"""Keeping the table `counts` in step with the journal, so that stats read no records.

A run writes nothing for it. Threads are counted in batches: now and then as runs end, and
whatever is left when stats are read.
"""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter

from teamgraph.checkpoints.batches import in_batches
from teamgraph.checkpoints.driver import Driver, Row, Statement
from teamgraph.checkpoints.run_counter import CountedRun, RunCounter
from teamgraph.errors import StoreError
from teamgraph.state.values import to_json

OnBacklog = Callable[[int], object] | None
"""Told how many threads are to be counted, if they are so many that there will be a wait."""
_BACKLOG = 10_000
_LARGEST = 10**11
_EVERY, _NEIGHBOURS = 50, 200
_ROWS_IN_A_STATEMENT = 500
_THREADS = "threads t left join counted_threads c on c.thread = t.number"
_COLUMNS = (
    *("thread", "opened", "kind", "name", "run", "started_at"),
    *("calls", "failures", "seconds", "tokens", "cost", "unpriced"),
)
_KINDS = ", ".join(f"'{kind}'" for kind in RunCounter.KINDS)


@dataclass(slots=True)
class _CountedThread:
    number: int
    seq: int
    first_run: int
    """The `seq` from which it was counted."""
    last_run: int
    runs: list[CountedRun]


async def count_neighbours(db: Driver, number: int) -> None:
    """Called as a run of this thread ends. One thread in fifty counts those just before it."""
    if number % _EVERY:
        return
    with contextlib.suppress(StoreError):  # the run has ended well, and stats will count them
        changed = await _changed(db, "t.number between ? and ?", number - _NEIGHBOURS, number)
        for batch in itertools.islice(_batches(changed), 1):
            await _count(db, batch)


async def count_all(
    db: Driver, condition: str, values: Sequence[object], on_backlog: OnBacklog = None
) -> None:
    """Count what has changed in the threads `t` that meet a condition."""
    changed = await _changed(db, condition, *values)
    if on_backlog and len(changed) > _BACKLOG:
        on_backlog(len(changed))
    for batch in _batches(changed):
        await _count(db, batch)
        await asyncio.sleep(0)


async def _changed(db: Driver, condition: str, *values: object) -> list[Row]:
    """The number of each such thread, and how many of its records are to be read."""
    return await db.rows(
        f"select t.number, t.seq - coalesce(c.last_run, 0) from {_THREADS}"
        f" where {condition} and t.seq > coalesce(c.seq, 0) order by t.number",
        *values,
    )


def _batches(changed: Sequence[Row]) -> Iterator[list[int]]:
    for batch in in_batches(changed, itemgetter(1)):
        yield [number for number, _ in batch]


async def _count(db: Driver, numbers: list[int]) -> None:
    threads = await _read(db, numbers)
    if not threads:
        return
    async with db.transaction() as tx:
        # A thread that was deleted meanwhile is left out, and so is one that another has counted.
        marks = ", ".join(f"({t.number}, {t.seq}, {t.last_run})" for t in threads)
        claimed = await tx.rows(
            f"insert into counted_threads select * from (values {marks}) marks"
            " where exists (select 1 from threads where number = marks.column1) order by 1"
            " on conflict (thread) do update set seq = excluded.seq, last_run = excluded.last_run"
            " where counted_threads.seq < excluded.seq returning thread"
        )
        ours = {number for (number,) in claimed}
        threads = [thread for thread in threads if thread.number in ours]
        await tx.write([*_deletions(threads), *_insertions(db, threads)])


async def _read(db: Driver, numbers: list[int]) -> list[_CountedThread]:
    rows = await db.rows(
        f"select t.number, t.seq, j.seq, j.at, j.key, j.kind, j.body from {_THREADS}"
        " join journal j on j.thread = t.number and j.seq >= coalesce(c.last_run, 0)"
        f" where t.number in ({', '.join(map(str, numbers))}) and j.kind in ({_KINDS})"
        " and j.thread between ? and ?"  # or PostgreSQL may scan the journal for each batch
        " order by t.number, j.seq",
        *(numbers[0], numbers[-1]),
    )
    threads = []
    for (number, seq), own in itertools.groupby(rows, itemgetter(0, 1)):
        records, counter = list(own), RunCounter()
        for _, _, record_seq, at, key, kind, body in records:
            counter.add(record_seq, at, key, kind, body)
        first_run = records[0][2]
        last_run = counter.runs[-1].opened if counter.runs else first_run
        threads.append(_CountedThread(number, seq, first_run, last_run, counter.finish()))
    return threads


def _deletions(threads: list[_CountedThread]) -> Iterator[Statement]:
    by_start = sorted(threads, key=lambda thread: thread.first_run)
    for first_run, alike in itertools.groupby(by_start, lambda thread: thread.first_run):
        numbers = ", ".join(str(thread.number) for thread in alike)
        yield f"delete from counts where thread in ({numbers}) and opened >= ?", [first_run]


def _insertions(db: Driver, threads: list[_CountedThread]) -> Iterator[Statement]:
    rows = [row for thread in threads for run in thread.runs for row in _rows(thread.number, run)]
    if db.dialect == "postgres":  # psycopg takes ten times as long to fill in placeholders
        records = to_json([dict(zip(_COLUMNS, row, strict=True)) for row in rows])
        yield "insert into counts select * from json_populate_recordset(null::counts, ?)", [records]
        return
    for start in range(0, len(rows), _ROWS_IN_A_STATEMENT):
        some = rows[start : start + _ROWS_IN_A_STATEMENT]
        places = ", ".join([f"({', '.join('?' * len(_COLUMNS))})"] * len(some))
        yield f"insert into counts values {places}", list(itertools.chain(*some))


def _rows(thread: int, run: CountedRun) -> Iterator[Row]:
    kinds = {"run": {run.status: run.total}, "member": run.members, "tool": run.tools}
    number, started_at = _in_range(run.number), _in_range(run.started_at)
    for kind, counts in kinds.items():
        for name, count in counts.items():
            yield (
                *(thread, run.opened, kind, name.replace("\0", ""), number, started_at),
                *(count.calls, count.failures, count.seconds),
                *(_in_range(count.tokens), count.cost, _in_range(count.unpriced)),
            )


def _in_range(number: float) -> int:
    """A user's own model, or an imported thread, may give any number. Sums must not overflow."""
    return int(number) if 0 <= number <= _LARGEST else 0
