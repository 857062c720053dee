"""A picture as Mermaid text."""

import re
from collections import defaultdict
from collections.abc import Iterator

from teamgraph.views.drawing.picture import ARROWS, COLOURS, Arrow, Card, Picture, as_label

# Signs are markup, and so are `_` at a word's edge and "direction TB" anywhere on a line.
_MARKUP = re.compile(
    r"[^\w ,.+()\x80-\U0010ffff-]|[¶°ß\ufb02]|(?<![^\W_])_|_(?![^\W_])|(?<=direction) "
)
_MARKS = {"guarded": "b", "forbidden": "s", "role": "i", "failed": "b", "waiting": "b"}


def to_mermaid(picture: Picture) -> str:
    arrows = picture.drawn_arrows("faint")  # Mermaid refuses more than 500
    lines = [*_card(picture.root), *map(_arrow, arrows)]
    cards, links = defaultdict(list), defaultdict(list)
    for card in picture.root.walk():
        cards[card.look].append(card.id)
    for number, arrow in enumerate(arrows):
        links[arrow.look].append(str(number))
    for look, ids in cards.items():
        fill, line, text = COLOURS[look]
        lines.append(f"classDef {look} fill:{fill},stroke:{line},color:{text}")
        lines.append(f"class {','.join(ids)} {look}")
    for look, numbers in links.items():
        width = 3 if look == "taken" else 1
        lines.append(f"linkStyle {','.join(numbers)} stroke:{ARROWS[look]},stroke-width:{width}px")
    return "flowchart LR\n" + "".join(f"  {line}\n" for line in lines)


def _card(card: Card) -> Iterator[str]:
    parts = [f"<b>{_escaped(card.title)}</b>"]
    for text, tone in card.lines:
        markup = _escaped(text)
        if tone in _MARKS:
            markup = f"<{_MARKS[tone]}>{markup}</{_MARKS[tone]}>"
        parts.append(markup)
    if card.inside:
        yield f'subgraph {card.id}["{" ".join(parts)}"]'
        yield "  direction LR"
        yield from (f"  {line}" for inner in card.inside for line in _card(inner))
        yield "end"
    else:
        label = f'"{"<br>".join(parts)}"'
        if card.kind in ("user", "terminal"):
            label = f"[{label}]"
        yield f"{card.id}({label})"


def _arrow(arrow: Arrow) -> str:
    line = "-.->" if arrow.conditional else "-->"
    if arrow.both_ways:
        line = f"<{line}"
    if arrow.taken:
        line += f"|{arrow.taken}|"
    return f"{arrow.source.id} {line} {arrow.target.id}"


def _escaped(text: str) -> str:
    return _MARKUP.sub(lambda sign: f"#{ord(sign[0])};", as_label(text))
