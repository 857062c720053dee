"""A picture as Graphviz's DOT. The text names its own layout, so `dot -Tsvg` draws it the same."""

import html
from collections import Counter
from collections.abc import Iterator, Mapping

from teamgraph.views.drawing.picture import (
    ARROWS,
    COLOURS,
    MOST_IN_RANKS,
    TONES,
    Arrow,
    Card,
    Picture,
    as_label,
)
from teamgraph.views.drawing.ring import ring

_FONT = "Helvetica,Arial,sans-serif"
_MOST_IN_A_COLUMN = 6
_TITLE_SIZE, _HEADING_SIZE = 17, 13
_LAYOUTS: dict[str, dict[str, object]] = {
    "dot": {"rankdir": "LR", "compound": "true", "nodesep": 0.28, "ranksep": 0.6},
    # Only Graphviz knows the fonts, so it widens the ring until no two cards are within `sep`.
    "neato": {"inputscale": 72, "overlap": "scale", "sep": "+3"},
    "osage": {"pack": 36, "packmode": "array_i"},
}


class Dot:
    """Ranks from left to right; a ring for a large flat team; a grid for a crowded nested one."""

    def __init__(self, picture: Picture) -> None:
        self.root = picture.root
        self.arrows = [*filter(_can_be_drawn, picture.drawn_arrows("faint", "plain"))]
        cards = self.root.inside
        is_flat = not any(card.inside for card in cards)
        self._sent = Counter(arrow.source for arrow in self.arrows if arrow.look != "faint")
        is_tall = max(self._sent.values(), default=0) > _MOST_IN_A_COLUMN
        is_large = picture.is_crowded or is_tall or len(cards) > MOST_IN_RANKS
        self.layout = "dot"
        self.places: dict[Card, tuple[float, float]] = {}
        if is_flat and is_large:
            self.layout = "neato"
            self.places = self._on_a_ring(cards)
        elif picture.is_crowded:
            self.layout = "osage"

    def _on_a_ring(self, cards: list[Card]) -> dict[Card, tuple[float, float]]:
        """Whoever alone hands work to most of the others sits in the middle."""
        hubs = [card for card in cards if self._sent[card] > len(cards) / 3]
        if len(hubs) != 1:
            return ring(cards)
        return ring([card for card in cards if card is not hubs[0]]) | {hubs[0]: (0.0, 0.0)}

    def text(self) -> str:
        graph: dict[str, object] = {"layout": self.layout, "fontname": _FONT, "pad": 0.25}
        graph |= {"labelloc": "t", "labeljust": "l", "outputorder": "edgesfirst"}
        graph |= _LAYOUTS[self.layout]
        node = {"shape": "box", "style": "rounded,filled", "fontname": _FONT, "margin": "0.16,0.09"}
        lines = [
            f"graph [{_listed(graph)}, label={_label(self.root, as_heading=_TITLE_SIZE)}]",
            f"node [{_listed(node | {'height': 0.3, 'width': 0.5})}]",
            f"edge [{_listed({'fontname': _FONT, 'fontsize': 11, 'arrowsize': 0.7})}]",
            *(line for card in self.root.inside for line in self._card(card)),
            *(self._arrow(arrow, number) for number, arrow in enumerate(self.arrows)),
        ]
        return "digraph team {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"

    def labels(self) -> str:
        """A graph of the labels alone, to measure them. Each node is named by its card's id."""
        labels = {self.root.id: _label(self.root, as_heading=_TITLE_SIZE)}
        for card in self.root.walk():
            if card.inside:
                labels.setdefault(card.id, _label(card, as_heading=_HEADING_SIZE))
            else:
                labels.setdefault(card.id, _label(card))
        nodes = "".join(f"{name} [label={label}]\n" for name, label in labels.items())
        return f'graph {{\nnode [fontname="{_FONT}"]\n{nodes}}}'

    def _card(self, card: Card) -> Iterator[str]:
        colours = COLOURS[card.look]
        look: dict[str, object] = {"id": card.id, "class": " ".join([card.kind, *card.states])}
        look |= {"fillcolor": colours.fill, "color": colours.line}
        look["penwidth"] = 1.8 if card.states else 1.2
        if not card.inside:
            if card in self.places:
                x, y = self.places[card]
                look["pos"] = f"{x:.0f},{y:.0f}!"
            yield f"{card.id} [{_listed(look)}, label={_label(card)}]"
            return
        yield f"subgraph cluster_{card.id} {{"
        look |= {"style": "rounded,filled", "margin": 12}
        if self.layout == "osage":  # its arrows cannot end at a box, so they end at the heading
            yield f'  graph [{_listed(look)}, label=""]'
            heading = {"id": f"{card.id}-heading", "shape": "plain", "style": ""}
            yield f"  {card.id} [{_listed(heading)}, label={_label(card, _HEADING_SIZE)}]"
        else:
            yield f"  graph [{_listed(look)}, label={_label(card, as_heading=_HEADING_SIZE)}]"
        inside = card.inside
        if self.layout == "dot":  # it fills a box bottom up
            inside = inside[::-1]
        for inner in inside:
            yield from (f"  {line}" for line in self._card(inner))
        yield "}"

    def _arrow(self, arrow: Arrow, number: int) -> str:
        look: dict[str, object] = {"id": f"e{number}", "class": arrow.look}
        look["color"] = ARROWS[arrow.look]
        look["penwidth"] = {"taken": 2.2, "plain": 1.2, "faint": 0.7}[arrow.look]
        if arrow.taken:
            # Only `dot` makes room for a label. Elsewhere, an `xlabel` looks for a free place.
            look["label" if self.layout == "dot" else "xlabel"] = f" {arrow.taken} "
            look["fontcolor"] = ARROWS["taken"]
        elif arrow.conditional:
            look["style"] = "dashed"
        if arrow.look == "faint":
            look["arrowsize"] = 0.5
        if arrow.both_ways:
            look["dir"] = "both"
        source, target = arrow.source, arrow.target
        if self.layout == "dot":
            if arrow.leads_back:
                look["constraint"] = "false"
            if not arrow.faint:
                look["weight"] = 4
            ends = (("ltail", source), ("lhead", target))
            look |= {end: f"cluster_{card.id}" for end, card in ends if card.inside}
            source = _corner(source, 0 if arrow.leads_back else -1)
            target = _corner(target, 0)
        return f"{source.id} -> {target.id} [{_listed(look)}]"


def _can_be_drawn(arrow: Arrow) -> bool:
    """Graphviz has no arrow from a box to itself."""
    return arrow.source is not arrow.target or not arrow.source.inside


def _corner(card: Card, place: int) -> Card:
    """The first or last card in a box. An arrow is aimed at it, and cut off at the box."""
    while card.inside:
        card = card.inside[place]
    return card


def _listed(attributes: Mapping[str, object]) -> str:
    return ", ".join(f'{name}="{value}"' for name, value in attributes.items())


def _label(card: Card, as_heading: int = 0) -> str:
    def font(markup: str, colour: str, size: int) -> str:
        return f'<font color="{colour}" point-size="{size}">{markup}</font>'

    size = as_heading or (10 if card.kind == "terminal" else 13)
    cells = [font(f"<b>{_escaped(card.title)}</b>", COLOURS[card.look].text, size)]
    for text, tone in card.lines:
        markup = _escaped(text)
        if tone in ("guarded", "waiting", "failed"):
            markup = f"<b>{markup}</b>"
        cells.append(font(markup, TONES[tone], 10))
    cells = [f"<td>{cell}</td>" for cell in cells]
    if as_heading:
        rows, spacing = f"<tr>{''.join(cells)}</tr>", 3
    else:
        rows, spacing = "".join(f"<tr>{cell}</tr>" for cell in cells), 1
    return f'<<table border="0" cellspacing="0" cellpadding="{spacing}">{rows}</table>>'


def _escaped(text: str) -> str:
    r"""Graphviz also reads `\N` and the like as references."""
    return html.escape(as_label(text)).replace("\\", "\\\\") or " "
