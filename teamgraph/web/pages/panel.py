"""The facts of a thread's side panel."""

from collections.abc import Iterator
from dataclasses import dataclass

from teamgraph.checkpoints.journal import Journal
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.limits import limits_of
from teamgraph.spec.rules import ALWAYS_ASK
from teamgraph.state.requirements import MEASURES
from teamgraph.state.tree import Turn
from teamgraph.state.usage import Usage
from teamgraph.state.values import Path


@dataclass(frozen=True)
class Member:
    name: str
    role: str
    depth: int
    badge: str
    status: str


@dataclass(frozen=True)
class Meter:
    measure: str
    spent: float
    limit: float | None
    per: str


def members(seats: BoundTeam, journal: Journal) -> Iterator[Member]:
    """Each member, as it stands in the latest run. One with several turns shows an open one."""
    run = journal.thread.run
    turns: dict[Path, Turn] = {}
    for turn in run.root.downward():
        if turn.path not in turns or turns[turn.path].outcome:
            turns[turn.path] = turn
    asking = {requirement.path for requirement in run.requirements}
    for path, part in list(seats.spec.walk())[1:]:
        is_lead = getattr(seats.find(path), "is_lead", False)
        is_guest = len(path) == 2 and part.name in journal.thread.guests
        badge = "guest" if is_guest else "lead" if is_lead and part.name != "lead" else ""
        status = "needs_user" if path in asking else _status(turns.get(path), journal)
        yield Member(part.name, part.role, min(len(path) - 2, 3), badge, status)


def _status(turn: Turn | None, journal: Journal) -> str:
    if turn is None or turn.outcome:
        return turn.outcome.status if turn and turn.outcome else "idle"
    if (status := journal.row.true_status) != "running":
        return {"paused": "waiting", "queued": "waiting", "stopped": "cancelled"}.get(
            status, status
        )
    calls = turn.replies[-1].calls if turn.replies else ()
    has_delegated = any(not slot.outcome for call in calls for slot in call.slots)
    return "running" if turn.started_at and not has_delegated else "waiting"


def meters(seats: BoundTeam, journal: Journal) -> list[Meter]:
    run, path = journal.thread.run, seats.path
    limits = limits_of(run, seats, path)
    assert limits
    book = journal.thread if limits.per == "thread" else run
    found = []
    for measure in MEASURES:
        base, spent = getattr(limits, measure), book.spent[path][measure]
        if measure != "cost" or spent or base is not None:
            limit = None if base is None else base + book.extended[path][measure]
            found.append(Meter(measure, spent, limit, limits.per))
    return found


def spenders(usage: Usage) -> list[tuple[str, Usage]]:
    """The dearest first: by cost where every price is known, and else by tokens."""
    named = [(path.partition("/")[2], spent) for path, spent in usage.by_member.items()]
    is_priced = usage.cost is not None
    return sorted(
        named, key=lambda pair: (-((is_priced and pair[1].cost) or 0), -pair[1].total_tokens)
    )


def rules(seats: BoundTeam) -> dict[str, list[str]]:
    """The names of the tools and categories that must ask, and of those that never run."""
    parts = [part for _, part in seats.spec.walk()]
    never = {name for part in parts for name in part.rules.never}
    ask = {name for part in parts for name in part.rules.ask}
    for tool in seats.spec.all_tools():
        if (tool.approval or tool.category in ALWAYS_ASK) and tool.category not in never:
            ask.add(tool.name)
    return {"Asks first": sorted(ask - never), "Never": sorted(never)}
