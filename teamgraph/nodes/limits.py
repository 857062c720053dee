"""Whether one more step, or handoff, is within the limits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from teamgraph.nodes.bound import BoundTeam
from teamgraph.spec.limits import Limits
from teamgraph.state.tree import Run, ThreadState
from teamgraph.state.values import Json, Path

NOTHING = -1
"""What is wanted by a step that is not known to spend. Only a limit that is passed stops it."""


@dataclass(frozen=True)
class Overrun:
    """A limit that stands in the way."""

    path: Path
    """Of the team whose limit it is."""
    limits: Limits
    measure: str
    limit: float
    """With any extensions."""
    spent: float

    @property
    def on_limit(self) -> str:
        return self.limits.on_limit

    @property
    def reason(self) -> str:
        if self.measure == "cost":
            return f"{self.path[-1]} reached its limit of ${self.limit:g} in cost."
        unit = self.measure.removesuffix("s") if self.limit == 1 else self.measure
        return f"{self.path[-1]} reached its limit of {self.limit:.0f} {unit}."

    @property
    def figures(self) -> Json:
        """The `arguments` of its requirement. `extension` is what `extend()` adds."""
        given = getattr(self.limits, self.measure)
        half = given / 2 if self.measure == "cost" else max(given // 2, 1)
        figures = {"measure": self.measure, "limit": self.limit, "spent": self.spent}
        return figures | {"per": self.limits.per, "extension": half}


def limits_of(run: Run, root: BoundTeam, path: Path) -> Limits | None:
    """A team's limits. Those given to the run replace the outer team's."""
    if len(path) == 1 and run.limits is not None:
        return Limits(**run.limits)
    team = root.find_team(path)
    return team.limits if team else None


def overrun(
    thread: ThreadState,
    root: BoundTeam,
    team: Path,
    wanted: Mapping[str, int],
    unrecorded: Mapping[str, float] | None = None,
) -> Overrun | None:
    """The first limit of this team, or of one around it, that stands in the way."""
    for depth in range(1, len(team) + 1):
        path = team[:depth]
        limits = limits_of(thread.run, root, path)
        if limits is None:
            continue
        counted = thread if limits.per == "thread" else thread.run
        for measure, more in wanted.items():
            given = getattr(limits, measure)
            if given is None:
                continue
            limit = given + counted.extended[path][measure]
            spent: float = counted.spent[path][measure]
            if unrecorded:
                spent += unrecorded[measure]
            if _is_over(measure, spent, more, limit):
                return Overrun(path, limits, measure, limit, spent)
    return None


def left_of(thread: ThreadState, path: Path, limits: Limits, measure: str) -> float:
    """How much more of a measure one team's limits allow."""
    given: float | None = getattr(limits, measure)
    if given is None:
        return math.inf
    counted = thread if limits.per == "thread" else thread.run
    return given + counted.extended[path][measure] - counted.spent[path][measure]


def _is_over(measure: str, spent: float, more: int, limit: float) -> bool:
    """Steps and handoffs are counted ahead. Tokens and cost cannot be, so must not be used up."""
    if more == NOTHING:
        return spent > limit
    if measure in ("steps", "handoffs"):
        return more > 0 and spent + more > limit
    return spent >= limit
