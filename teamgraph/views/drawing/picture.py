"""A drawing before it has a format: cards, boxes and arrows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from teamgraph.state.values import Path


class Colours(NamedTuple):
    fill: str
    line: str
    text: str = "#1e293b"


COLOURS = {
    "member": Colours("#ffffff", "#94a3b8"),
    "lead": Colours("#eef2ff", "#6366f1"),
    "guest": Colours("#faf5ff", "#a855f7"),
    "user": Colours("#334155", "#334155", "#ffffff"),
    "terminal": Colours("#334155", "#334155", "#ffffff"),
    "function": Colours("#ffffff", "#38bdf8"),
    "tools": Colours("#f0f9ff", "#38bdf8"),
    "gate": Colours("#f1f5f9", "#cbd5e1"),
    "team": Colours("#f8fafc", "#cbd5e1"),
    "visited": Colours("#ecfdf5", "#059669"),
    "current": Colours("#dbeafe", "#2563eb"),
    "failed": Colours("#fef2f2", "#dc2626"),
    "waiting": Colours("#fffbeb", "#d97706"),
}
TONES = {
    "role": "#64748b",
    "first": COLOURS["lead"].line,
    "tool": "#0369a1",
    "guarded": "#b45309",
    "forbidden": "#b91c1c",
    **{state: COLOURS[state].line for state in ("visited", "failed", "waiting")},
}
ARROWS = {"faint": "#cdd5e1", "plain": "#64748b", "taken": COLOURS["visited"].line}
"""From the back to the front."""
MOST_IN_RANKS = 14


class Line(NamedTuple):
    text: str
    tone: str


@dataclass(eq=False)
class Card:
    """A member or a node. One that holds others is drawn as a box around them."""

    id: str
    path: Path
    title: str
    kind: str
    lines: list[Line] = field(default_factory=list)
    states: list[str] = field(default_factory=list)
    """What a thread did here. The last one gives the colour."""
    inside: list[Card] = field(default_factory=list)
    job: str = ""
    """In the graph view: which of its member's nodes it is."""

    @property
    def look(self) -> str:
        return self.states[-1] if self.states else self.kind

    def walk(self) -> Iterator[Card]:
        yield self
        for card in self.inside:
            yield from card.walk()


@dataclass(eq=False)
class Arrow:
    source: Card
    target: Card
    conditional: bool = False
    faint: bool = False
    leads_back: bool = False
    """Whether it has no say in the order from left to right."""
    taken: int = 0
    both_ways: bool = False

    @property
    def look(self) -> str:
        if self.taken:
            return "taken"
        return "faint" if self.faint else "plain"


class Picture:
    """`root` is the outermost team. Ids are made here, so no name ever stands in one."""

    root: Card

    def __init__(self) -> None:
        self.arrows: dict[tuple[Card, Card], Arrow] = {}
        self.is_crowded = False
        """Whether some team has too many arrows to lay out in ranks."""
        self._numbers = itertools.count()

    def card(self, path: Path, title: str, kind: str) -> Card:
        return Card(f"n{next(self._numbers)}", path, title, kind)

    def connect(self, arrows: list[Arrow]) -> None:
        """Add one team's arrows. Where nearly all is joined to all, those fade to the back."""
        self.arrows |= {(arrow.source, arrow.target): arrow for arrow in arrows}
        plain = [arrow for arrow in arrows if not arrow.faint]
        cards = {arrow.source for arrow in plain} | {arrow.target for arrow in plain}
        if len(plain) > 4 * len(cards):
            self.is_crowded = True
            for arrow in plain:
                arrow.faint = arrow.source.path != arrow.target.path and arrow.source.kind != "gate"

    def drawn_arrows(self, *joined: str) -> list[Arrow]:
        """The arrows. Two opposite ones of a look in `joined` become one that has two heads."""
        drawn: dict[tuple[Card, Card], Arrow] = {}
        for ends, arrow in self.arrows.items():
            back = drawn.get(ends[::-1])
            alike = back and (back.look, back.conditional) == (arrow.look, arrow.conditional)
            if back and alike and arrow.look in joined:
                forward = arrow if back.leads_back else back
                drawn[ends[::-1]] = replace(forward, both_ways=True)
            else:
                drawn[ends] = arrow
        return sorted(drawn.values(), key=lambda arrow: list(ARROWS).index(arrow.look))


def job_of(kind: str) -> str:
    """The node of an agent that makes this kind of step."""
    return "tools" if kind == "tool" else "model"


def path_text(path: Path) -> str:
    """As an SVG's `data-path` has it."""
    return "/".join(name if name.isprintable() else as_label(name) for name in path)


def as_label(text: str) -> str:
    """Text on one line, without control characters."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
