"""Places on a ring, for teams that would not be readable in ranks."""

import bisect
import itertools
import math
from collections.abc import Sequence

from teamgraph.views.drawing.picture import Card

_SAMPLES = 720
_FLATNESS = 0.8


def ring(cards: Sequence[Card]) -> dict[Card, tuple[float, float]]:
    """Each card's centre in points, clockwise from the left, spaced for a typical font."""
    width = 40 + max(_width(card) for card in cards)
    height = 40 + 13 * max(len(card.lines) for card in cards)
    angles = (2 * math.pi * step / _SAMPLES for step in range(_SAMPLES + 1))
    points = [(-math.cos(angle), _FLATNESS * math.sin(angle)) for angle in angles]
    # Cards are wider than high, so distance is measured in cards, not in points.
    steps = (
        math.hypot((x2 - x1) / width, (y2 - y1) / height)
        for (x1, y1), (x2, y2) in itertools.pairwise(points)
    )
    along = [0, *itertools.accumulate(steps)]
    radius = max(1.05 * len(cards) / along[-1], 1.2 * width, 1.5 * height)
    places = (
        points[bisect.bisect(along, along[-1] * n / len(cards)) - 1] for n in range(len(cards))
    )
    return {card: (radius * x, radius * y) for card, (x, y) in zip(cards, places, strict=True)}


def _width(card: Card) -> float:
    def size(text: str, points: float) -> float:
        return points * sum(0.56 if ord(letter) < 0x2E80 else 1 for letter in text)

    return max([size(card.title, 13), *(size(line.text, 10) for line in card.lines)])
