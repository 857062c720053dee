"""The geometry of the map on which connections are clicked."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from teamgraph.state.values import USER

_RADIUS = 30
_LABEL = 26
_APART = 120


@dataclass(frozen=True)
class Spot:
    name: str
    x: float
    y: float


class HandoffMap:
    """Everyone on a circle, the user too, with a bent arrow for each edge."""

    def __init__(self, edges: Mapping[str, Sequence[str]], lead: str | None) -> None:
        self.edges, self.lead = edges, lead
        names = [*edges, USER]
        ring = max(125, len(names) * _APART / math.tau)
        self.size = round(2 * (ring + _RADIUS + _LABEL))
        turns = (math.tau * place / len(names) for place in range(len(names)))
        middle = self.size / 2
        self.spots = {
            name: Spot(name, round(middle + ring * math.sin(a)), round(middle - ring * math.cos(a)))
            for name, a in zip(names, turns, strict=True)
        }

    def arrows(self) -> list[tuple[str, str]]:
        """Each edge's sender, and its SVG path."""
        return [
            (sender, _arc(self.spots[sender], self.spots[to]))
            for sender, targets in self.edges.items()
            for to in targets
        ]


def _arc(start: Spot, end: Spot) -> str:
    """Bent to one side, so that the edges there and back do not cover each other."""
    one, other = complex(start.x, start.y), complex(end.x, end.y)
    bend = (one + other) / 2 + (other - one) * 0.09j
    one, other = (p + (bend - p) / abs(bend - p) * (_RADIUS + 8) for p in (one, other))
    return "M{} Q{} {}".format(*(f"{p.real:.0f},{p.imag:.0f}" for p in (one, bend, other)))
