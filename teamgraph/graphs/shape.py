"""The part of a team that decides its graph. Teams of one shape share one compiled graph."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from teamgraph.nodes.bound import BoundTeam

APPROVAL, OPEN, CLOSE = "approval", "open", "close"
_LOOKALIKES = str.maketrans(":|", "\N{MODIFIER LETTER COLON}\N{DIVIDES}")  # LangGraph reserves them


@dataclass(frozen=True)
class Part:
    name: str
    boxed: bool
    """Whether it is a subgraph. Only what runs beside others, or is a team, needs to be."""
    has_tools: bool
    targets: tuple[str, ...]
    team: Shape | None


@dataclass(frozen=True)
class Shape:
    name: str
    collector: str | None
    """The lead, if results come back to it."""
    starters: tuple[str, ...]
    parts: tuple[Part, ...]

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.name, self.starters, self.parts))

    @cached_property
    def nodes(self) -> dict[tuple[str, str], str]:
        """Each node's name, by member and job."""
        taken = {APPROVAL, OPEN, CLOSE, "__start__", "__end__", "__interrupt__", "__error__"}
        names = {}
        for part in self.parts:
            for job in ["whole"] if part.boxed else ["model", "tools"][: 1 + part.has_tools]:
                name = node_name(part.name, job)
                while name in taken:
                    name += "_"
                taken.add(name)
                names[part.name, job] = name
        return names

    def entry(self, member: str) -> str:
        return self.nodes.get((member, "whole")) or self.nodes[member, "model"]


def node_name(member: str, job: str) -> str:
    return member.translate(_LOOKALIKES) + ("" if job == "whole" else f".{job}")


def shape_of(team: BoundTeam) -> Shape:
    if "shape" not in team.cache:
        spec, parts = team.spec, []
        for name, seat in team.parts.items():
            targets = tuple(to for to in spec.handoffs[name] if to in team.parts)
            if isinstance(seat, BoundTeam):
                parts.append(Part(name, True, False, targets, shape_of(seat)))
            else:
                boxed = spec.mode.parallel and not seat.is_lead
                parts.append(Part(name, boxed, seat.has_tools, targets, None))
        starters = tuple(spec.mode.starters(team.members, team.lead))
        leaves_it = spec.mode.lead_tools == "route" or spec.mode.models_choose
        collector = team.lead if spec.mode.review or not leaves_it else None
        team.cache["shape"] = Shape(spec.name, collector, starters, tuple(parts))
    shape: Shape = team.cache["shape"]
    return shape
