"""The team view: who is in it, what they may use, and exactly the edges of the handoff map."""

import textwrap
from collections import Counter
from collections.abc import Collection

from teamgraph.nodes.bound import BoundAgent, BoundTeam
from teamgraph.spec.options import is_factory
from teamgraph.spec.rules import ALWAYS_ASK
from teamgraph.spec.team import TeamSpec
from teamgraph.spec.tool import Tool, list_tools
from teamgraph.state.values import USER, Path
from teamgraph.views.drawing.picture import Arrow, Card, Line, Picture, as_label
from teamgraph.views.drawing.trail import Trail

_PLAIN_TOOLS_SHOWN = 6


def team_picture(seats: BoundTeam, trail: Trail, guests: Collection[Path]) -> Picture:
    picture = Picture()
    picture.root = _team(picture, seats, trail, guests)
    arrows = {(a.source.path, a.target.path): a for a in picture.arrows.values()}
    for turn in trail.turns:
        team, member = turn.path[:-1], turn.member
        moves = [(turn.terms.get("sender", ""), member)]
        if trail.has_ended(turn) and turn.ending.get("to") == USER:
            moves.append((member, USER))
        for sender, to in moves:
            if arrow := arrows.get(((*team, sender), (*team, to))):
                arrow.taken += 1
    return picture


def _team(picture: Picture, team: BoundTeam, trail: Trail, guests: Collection[Path]) -> Card:
    spec = team.spec
    box = picture.card(team.path, spec.name, "team")
    box.lines.append(Line(_way_of_working(spec), "role"))
    trail.mark(box, {}, trail.steps[team.path], trail.waits_at(team.path))
    cards = {
        name: _team(picture, seat, trail, guests)
        if isinstance(seat, BoundTeam)
        else _agent(picture, seat, trail, guests)
        for name, seat in team.parts.items()
    }
    starters = spec.mode.starters(team.members, team.lead)
    if len(starters) == 1 and starters[0] != team.lead:
        cards[starters[0]].lines.insert(0, Line("goes first", "first"))
    if any(USER in targets for targets in spec.handoffs.values()):
        cards[USER] = picture.card((*team.path, USER), USER, "user")
    box.inside = list(cards.values())
    place = {name: at for at, name in enumerate(cards)}
    picture.connect(
        [
            Arrow(
                cards[name], cards[to], leads_back=place[to] < place[name] and _has(team, to, name)
            )
            for name, targets in spec.handoffs.items()
            for to in targets
        ]
    )
    return box


def _way_of_working(team: TeamSpec) -> str:
    others = len(team.handoffs) - 1
    is_open = others > 2 and all(len({*to} - {USER}) == others for to in team.handoffs.values())
    notes = {
        "reviewed": team.mode.review,
        "everyone can hand to everyone": is_open,
        "members are chosen at run time": not team.members,
    }
    return " · ".join([team.mode.name, *(note for note, holds in notes.items() if holds)])


def _has(team: BoundTeam, sender: str, to: str) -> bool:
    return to in team.spec.handoffs[sender]


def _agent(picture: Picture, seat: BoundAgent, trail: Trail, guests: Collection[Path]) -> Card:
    kind = "lead" if seat.is_lead else "guest" if seat.path in guests else "member"
    card = picture.card(seat.path, seat.spec.name, kind)
    role = textwrap.wrap(as_label(seat.spec.role[:200]), 30, max_lines=3, placeholder="…")
    label = [kind] if kind not in ("member", seat.spec.name) else []
    steps = trail.steps[seat.path]
    calls = Counter(step.input["name"] for step in steps if step.kind == "tool")
    card.lines = [Line(text, "role") for text in (*label, *role)] + _tools(seat, calls)
    counts = {"turn": len(trail.turns_of[seat.path]), "step": len(steps)}
    trail.mark(card, counts, steps, trail.waits_at(seat.path), trail.failed_turns(seat.path))
    return card


def _tools(seat: BoundAgent, calls: Counter[str]) -> list[Line]:
    """Every tool that is guarded or was called, and the first few of the others."""
    guards = {tool.name: _guard(seat, tool) for tool in seat.spec.tools}
    guards |= dict.fromkeys(calls.keys() - guards.keys(), "")
    plain = [name for name, guard in guards.items() if not (guard or calls[name])]
    hidden = set(plain[_PLAIN_TOOLS_SHOWN - 1 :] if len(plain) > _PLAIN_TOOLS_SHOWN else ())
    lines = []
    for name, guard in guards.items():
        text = name + (f" ({guard})" if guard else "") + (f" ×{calls[name]}" if calls[name] else "")  # noqa: RUF001
        tone = "forbidden" if guard == "never" else "guarded" if guard else "tool"
        if name not in hidden:
            lines.append(Line(text, tone))
    has = {
        f"{len(hidden)} more tools": hidden,
        "memory": seat.remembers,
        "knowledge": seat.knowledge,
    }
    more = [text for text, holds in has.items() if holds]
    return lines + [Line(f"+ {text}", "tool") for text in (*more, *_listed_later(seat))]


def _guard(seat: BoundAgent, tool: Tool) -> str:
    if any(part.rules.forbids(tool) for part in seat.chain):
        return "never"
    ruled = tool.category in ALWAYS_ASK or any(part.rules.asks(tool) for part in seat.chain)
    if ruled or tool.approval is True:
        return "needs approval"
    if tool.approval:
        return "may need approval"
    return "needs input" if tool.user_input else "external" if tool.external else ""


def _listed_later(seat: BoundAgent) -> list[str]:
    given = seat.spec.given["tools"]
    if not seat.spec.is_dynamic:
        return []
    if is_factory(given):
        return ["tools chosen at run time"]
    owners = (getattr(listing, "__self__", listing) for listing in list_tools([given])[1])
    return list(dict.fromkeys(f"tools of {type(owner).__name__}" for owner in owners))
