"""The geometry of the map on which connections are clicked."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from teamgraph.state.values import USER

_RADIUS = 30
_LABEL = 26
_APART = 120
_UNDER_THE_LABEL = 0.8
"""The sine of the angle from which an arrow would end behind a spot's name."""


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
    one, other = _clear_of(one, bend), _clear_of(other, bend)
    return "M{} Q{} {}".format(*(f"{p.real:.0f},{p.imag:.0f}" for p in (one, bend, other)))


def _clear_of(spot: complex, toward: complex) -> complex:
    """Where an arrow ends: outside the spot, and below its label if it comes from there."""
    direction = (toward - spot) / abs(toward - spot)
    distance = _RADIUS + 8
    if direction.imag > _UNDER_THE_LABEL:
        distance += _LABEL
    return spot + direction * distance
