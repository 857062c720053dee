"""Whether one more step, or handoff, is within the limits."""

from collections.abc import Mapping
from dataclasses import dataclass

from teamgraph.nodes.bound import BoundTeam
from teamgraph.spec.limits import Limits
from teamgraph.state.reducer import ThreadState
from teamgraph.state.tree import Run
from teamgraph.state.values import Json, Path


@dataclass(frozen=True)
class Overrun:
    path: Path
    on_limit: str
    figures: Json

    @property
    def reason(self) -> str:
        measure, limit = self.figures["measure"], self.figures["limit"]
        amount = f"${limit:g} in cost" if measure == "cost" else f"{limit:.0f} {measure}"
        return f"{self.path[-1]} reached its limit of {amount}."


def limits_of(run: Run, root: BoundTeam, path: Path) -> Limits | None:
    """A team's limits. Those given to the run replace the outer team's."""
    if len(path) == 1 and run.limits is not None:
        return Limits(**run.limits)
    seat = root.find(path)
    return seat.limits if isinstance(seat, BoundTeam) else None


def overrun(
    thread: ThreadState, root: BoundTeam, path: Path, wanted: Mapping[str, int]
) -> Overrun | None:
    """The first limit of a team above `path` that stands in the way.

    Steps and handoffs are counted ahead. Tokens and cost cannot be, so must only not be used up.
    """
    run = thread.run
    for team in (path[:depth] for depth in range(1, len(path))):
        if (limits := limits_of(run, root, team)) is None:
            continue
        book = thread if limits.per == "thread" else run
        for measure, more in wanted.items():
            if (base := getattr(limits, measure)) is None:
                continue
            limit, spent = base + book.extended[team][measure], book.spent[team][measure]
            counted_ahead = measure in ("steps", "handoffs")
            if (more and spent + more > limit) if counted_ahead else spent >= limit:
                half = base / 2 if measure == "cost" else max(base // 2, 1)
                figures = {"measure": measure, "limit": limit, "spent": spent, "per": limits.per}
                return Overrun(team, limits.on_limit, figures | {"extension": half})
    return None
