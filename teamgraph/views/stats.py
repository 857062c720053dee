"""Runs, failures, time and cost, summed over a store's threads."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Any, Literal

from teamgraph.checkpoints.connect import driver_for
from teamgraph.checkpoints.counts import OnBacklog, count_all
from teamgraph.checkpoints.driver import Driver, Statement
from teamgraph.checkpoints.store import Store
from teamgraph.checkpoints.worker_threads import off_the_loop
from teamgraph.state.labels import label_digest
from teamgraph.state.values import Json, from_json

Kind = Literal["run", "member", "tool"]
ORDERS = {
    "newest": "max(c.started_at)",
    "time": "sum(c.seconds)",
    "tokens": "sum(c.tokens)",
    "cost": "sum(c.cost)",
}
MOST_VALUES, MOST_NAMES = 20, 3
"""How many values of a metadata name are listed, and how many names unless one is asked for."""
_QUARTER_HOUR = 900  # every time zone's days begin at one
_SUMS = (
    "count(*), sum(c.calls), sum(c.failures), sum(c.seconds), sum(c.tokens), sum(c.cost),"
    " sum(c.unpriced)"
)
_COUNTS = "counts c join threads t on t.number = c.thread"
_LABELS = "join run_labels l on l.thread = c.thread and l.run = c.run"


@dataclass(slots=True)
class Figures:
    """Sums over some runs, or over one member's or tool's part in them."""

    runs: int = 0
    calls: int = 0
    """Of a tool."""
    failures: int = 0
    """Runs that failed; a member's turns that failed; a tool's calls that failed."""
    seconds: float = 0
    """At work. A wait for a person does not count."""
    tokens: int = 0
    cost: float = 0
    """In US dollars, of the requests that have a price."""
    unpriced_requests: int = 0

    @classmethod
    def of(cls, sums: Sequence[Any]) -> Figures:
        """From the columns of `_SUMS`. PostgreSQL gives a sum of integers as a `Decimal`."""
        runs, calls, failures, seconds, tokens, cost, unpriced = sums
        return cls(runs, int(calls), int(failures), seconds, int(tokens), cost, int(unpriced))

    def add(self, other: Figures) -> None:
        for name in self.__slots__:
            setattr(self, name, getattr(self, name) + getattr(other, name))

    @property
    def mean_seconds(self) -> float:
        """Of a run or, for a tool, of a call."""
        return self.seconds / (self.calls or self.runs or 1)


@dataclass(frozen=True)
class Selection:
    """Which runs are counted. A run belongs to the moment at which it began."""

    team: str | None = None
    user_id: str | None = None
    since: float | None = None
    until: float | None = None
    metadata: Json = field(default_factory=dict)

    def on(self, day: date) -> Selection:
        """In this machine's time zone."""
        return dataclasses.replace(self, since=start_of(day), until=start_of(day + timedelta(1)))

    @property
    def of_threads(self) -> Statement:
        return _all_of({"t.team = ?": self.team, "t.user_id = ?": self.user_id})

    @property
    def of_counts(self) -> Statement:
        threads, values = self.of_threads
        times, moments = _all_of({"c.started_at >= ?": self.since, "c.started_at < ?": self.until})
        tests, values = [threads, times], [*values, *map(int, moments)]
        for name, value in self.metadata.items():
            tests.append(
                "(c.thread, c.run) in (select thread, run from run_labels where digest = ?)"
            )
            values.append(label_digest(name, value))
        return " and ".join(tests), values


def read_day(text: str) -> date:
    """Raises `ValueError`."""
    with contextlib.suppress(ValueError):
        day = date.fromisoformat(text)
        if 1970 < day.year < 3000:  # others have no timestamp on every system
            return day
    raise ValueError(f"{text!r:.40} is not a day such as 2027-01-31.")


def start_of(day: date) -> float:
    return datetime.combine(day, time()).timestamp()


def _all_of(tests: Mapping[str, object]) -> Statement:
    given = {test: value for test, value in tests.items() if value is not None}
    return " and ".join(given) or "true", list(given.values())


@dataclass
class Stats:
    """Days are in order, and all else has its most runs first."""

    total: Figures = field(default_factory=Figures)
    statuses: dict[str, Figures] = field(default_factory=dict)
    days: dict[date, Figures] = field(default_factory=dict)
    members: dict[str, Figures] = field(default_factory=dict)
    """By path, such as `support/billing`."""
    tools: dict[str, Figures] = field(default_factory=dict)
    metadata: dict[str, dict[str, Figures]] = field(default_factory=dict)
    """By name, and then by the JSON text of each of its commonest values."""
    metadata_names: list[str] = field(default_factory=list)
    """All that these runs have."""

    def to_dict(self) -> Json:
        def rows(key: str, groups: Mapping[Any, Figures], read: Any = str) -> list[Json]:
            return [{key: read(name)} | dataclasses.asdict(one) for name, one in groups.items()]

        metadata = {name: rows("value", of, from_json) for name, of in self.metadata.items()}
        return {
            "total": dataclasses.asdict(self.total),
            "statuses": rows("status", self.statuses),
            "days": rows("day", self.days),
            "members": rows("member", self.members),
            "tools": rows("tool", self.tools),
            "metadata": metadata,
            "metadata_names": self.metadata_names,
        }


@dataclass(frozen=True)
class ThreadFigures:
    """One thread's part in a figure."""

    id: str
    team: str
    title: str
    started_at: float
    figures: Figures


async def read_stats(
    store: Store,
    selection: Selection,
    metadata_name: str | None = None,
    on_backlog: OnBacklog = None,
) -> Stats:
    stats = Stats()
    async with _counted(store, selection, on_backlog) as db:
        await asyncio.gather(
            _add_days(stats, db, selection),
            _add_members_and_tools(stats, db, selection),
            _add_metadata(stats, db, selection, metadata_name),
        )
    return stats


async def threads_behind(
    store: Store,
    selection: Selection,
    kind: Kind = "run",
    name: str | None = None,
    *,
    failed: bool = False,
    order: str = "newest",
    limit: int,
    offset: int = 0,
) -> list[ThreadFigures]:
    """The threads that make up a figure. `name` is a run's status, a member's path or a tool."""
    where, values = selection.of_counts
    part, names = _all_of({"c.kind = ?": kind, "c.name = ?": name})
    if failed:
        part += " and c.failures > 0"
    async with _counted(store, selection) as db:
        rows = await db.rows(
            f"select t.id, t.team, t.title, max(c.started_at), {_SUMS} from {_COUNTS}"
            f" where {where} and {part} group by t.number"
            f" order by {ORDERS[order]} desc, t.number desc limit ? offset ?",
            *(*values, *names, limit, offset),
        )
    return [ThreadFigures(id, team, title, at, Figures.of(of)) for id, team, title, at, *of in rows]


@contextlib.asynccontextmanager
async def _counted(
    store: Store, selection: Selection, on_backlog: OnBacklog = None
) -> AsyncIterator[Driver]:
    """The database, with its counts up to date. A long query on it holds up no run."""
    with contextlib.ExitStack() as stack:
        db = store.db
        if db.dialect == "sqlite" and not store.in_memory:
            db = stack.enter_context(contextlib.closing(driver_for(db.name)))
        stack.enter_context(off_the_loop())
        await count_all(db, *selection.of_threads, on_backlog)
        yield db


async def _add_days(stats: Stats, db: Driver, selection: Selection) -> None:
    where, values = selection.of_counts
    rows = await db.rows(
        f"select c.started_at / {_QUARTER_HOUR}, c.name, {_SUMS} from {_COUNTS}"
        f" where c.kind = 'run' and {where} group by 1, 2 order by 1, 2",
        *values,
    )
    for quarter, status, *sums in rows:
        day, figures = date.fromtimestamp(quarter * _QUARTER_HOUR), Figures.of(sums)
        stats.days.setdefault(day, Figures()).add(figures)
        stats.statuses.setdefault(status, Figures()).add(figures)
    stats.statuses = dict(sorted(stats.statuses.items(), key=lambda item: -item[1].runs))
    for figures in stats.statuses.values():
        stats.total.add(figures)


async def _add_members_and_tools(stats: Stats, db: Driver, selection: Selection) -> None:
    where, values = selection.of_counts
    rows = await db.rows(
        f"select c.kind, c.name, {_SUMS} from {_COUNTS}"
        f" where c.kind != 'run' and {where} group by 1, 2 order by 3 desc, 2",
        *values,
    )
    for kind, name, *sums in rows:
        groups = stats.tools if kind == "tool" else stats.members
        groups[name] = Figures.of(sums)


async def _add_metadata(stats: Stats, db: Driver, selection: Selection, name: str | None) -> None:
    stats.metadata_names = await _metadata_names(db, selection)
    names = stats.metadata_names[:MOST_NAMES] if name is None else [name]
    values = await asyncio.gather(*(_by_metadata(db, selection, name) for name in names))
    stats.metadata = dict(zip(names, values, strict=True))


async def _metadata_names(db: Driver, selection: Selection) -> list[str]:
    """Each is looked for only until one run is found that has it."""
    where, values = selection.of_counts
    rows = await db.rows(
        "select name from (select distinct name from run_labels) names where exists"
        f" (select 1 from {_COUNTS} {_LABELS} where l.name = names.name and {where}) order by 1",
        *values,
    )
    return [name for (name,) in rows]


async def _by_metadata(db: Driver, selection: Selection, name: str) -> dict[str, Figures]:
    where, values = selection.of_counts
    rows = await db.rows(
        f"select l.value, {_SUMS} from {_COUNTS} {_LABELS} where c.kind = 'run' and l.name = ?"
        f" and {where} group by 1 order by 2 desc, 1 limit {MOST_VALUES}",
        *(name, *values),
    )
    return {value: Figures.of(sums) for value, *sums in rows}
