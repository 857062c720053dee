"""The team view: who is in it, what they may use, and exactly the edges of the handoff map."""

import textwrap
from collections import Counter
from collections.abc import Collection

from teamgraph.graphs.modes import Branch, Loop, Map
from teamgraph.nodes.bound import BoundAgent, BoundTeam
from teamgraph.spec.function_member import Member
from teamgraph.spec.options import is_factory
from teamgraph.spec.rules import ALWAYS_ASK
from teamgraph.spec.team import TeamSpec
from teamgraph.spec.tool import Tool
from teamgraph.spec.tool_lists import list_tools
from teamgraph.spec.toolbox import BoxedTool
from teamgraph.state.values import USER, Path
from teamgraph.views.drawing.picture import Arrow, Card, Line, Picture, as_label
from teamgraph.views.drawing.trail import Trail
from teamgraph.views.terminal_text import counted

_PLAIN_TOOLS_SHOWN = 6


def team_picture(team: BoundTeam, trail: Trail, guests: Collection[Path]) -> Picture:
    picture = Picture()
    picture.root = _team(picture, team, trail, guests)
    arrows = {(a.source.path, a.target.path): a for a in picture.arrows.values()}
    for turn in trail.turns:
        around, member = turn.path[:-1], turn.member
        moves = [(turn.opened.sender or "", member)]
        if trail.has_ended(turn) and turn.ending.to == USER:
            moves.append((member, USER))
        for sender, to in moves:
            arrow = arrows.get(((*around, sender), (*around, to)))
            if arrow:
                arrow.taken += 1
    return picture


def _team(picture: Picture, team: BoundTeam, trail: Trail, guests: Collection[Path]) -> Card:
    spec = team.spec
    box = picture.card(team.path, spec.name, "team")
    box.lines.append(Line(_way_of_working(spec), "role"))
    trail.mark(box, {}, trail.steps[team.path], trail.waits_at(team.path))
    cards = {}
    for name, part in team.parts.items():
        if part.as_team:
            cards[name] = _team(picture, part.as_team, trail, guests)
        elif part.as_agent:
            cards[name] = _agent(picture, part.as_agent, trail, guests)
        elif part.spec.as_function:
            cards[name] = _function(picture, part.path, part.spec.as_function, trail)
    starters = spec.mode.starters(team.members, team.lead)
    if isinstance(spec.mode, Map):
        cards[starters[0]].lines.insert(0, Line("takes each item", "first"))
    elif len(starters) == 1 and starters[0] != team.lead:
        cards[starters[0]].lines.insert(0, Line("goes first", "first"))
    if any(USER in targets for targets in spec.handoffs.values()):
        cards[USER] = picture.card((*team.path, USER), USER, "user")
    box.inside = list(cards.values())
    place = {name: at for at, name in enumerate(cards)}
    arrows = []
    for name, targets in spec.handoffs.items():
        for to in targets:
            returns = name in spec.handoffs.get(to, ())
            leads_back = place[to] < place[name] and (returns or isinstance(spec.mode, Loop))
            arrows.append(Arrow(cards[name], cards[to], leads_back=leads_back))
    picture.connect(arrows)
    return box


def _way_of_working(team: TeamSpec) -> str:
    others = len(team.handoffs) - 1
    is_open = others > 2 and all(len({*to} - {USER}) == others for to in team.handoffs.values())
    notes = {
        "reviewed": team.mode.review,
        "everyone can hand to everyone": is_open,
        "members are chosen at run time": not team.members,
        "code picks one": isinstance(team.mode, Branch),
    }
    if isinstance(team.mode, Loop):
        notes[f"up to {counted(team.mode.max_rounds, 'round')}"] = True
    return " · ".join([team.mode.name, *(note for note, holds in notes.items() if holds)])


def _agent(picture: Picture, agent: BoundAgent, trail: Trail, guests: Collection[Path]) -> Card:
    kind = "member"
    if agent.is_lead:
        kind = "lead"
    elif agent.path in guests:
        kind = "guest"
    card = picture.card(agent.path, agent.spec.name, kind)
    role = _wrapped(agent.spec.role)
    if kind not in ("member", agent.spec.name):
        role.insert(0, kind)
    steps = trail.steps[agent.path]
    calls = Counter(step.name for step in steps if step.kind == "tool")
    card.lines = [Line(text, "role") for text in role] + _tools(agent, calls)
    _mark(card, trail)
    return card


def _function(picture: Picture, path: Path, member: Member, trail: Trail) -> Card:
    card = picture.card(path, member.name, "function")
    kind = "function"
    if member.is_runnable:
        kind = "runnable"
    elif type(member.thing).__name__ == "RemoteAgent":  # its module needs an extra
        kind = "remote agent"
    card.lines = [Line(kind, "tool"), *(Line(text, "role") for text in _wrapped(member.role))]
    _mark(card, trail)
    return card


def _wrapped(role: str) -> list[str]:
    return textwrap.wrap(as_label(role[:200]), 30, max_lines=3, placeholder="…")


def _mark(card: Card, trail: Trail) -> None:
    path, steps = card.path, trail.steps[card.path]
    counts = {"turn": len(trail.turns_of[path]), "step": len(steps)}
    trail.mark(card, counts, steps, trail.waits_at(path), trail.failed_turns(path))


def _tools(agent: BoundAgent, calls: Counter[str]) -> list[Line]:
    """Every tool that is guarded or was called, and the first few of the others."""
    guards = {tool.name: _guard(agent, tool) for tool in agent.spec.tools}
    guards |= dict.fromkeys(calls.keys() - guards.keys(), "")
    plain = [name for name, guard in guards.items() if not (guard or calls[name])]
    in_boxes = {tool.name for tool in agent.spec.tools if isinstance(tool, BoxedTool)}
    boxed = in_boxes.intersection(plain)
    plain = [name for name in plain if name not in boxed]
    hidden = set()
    if len(plain) > _PLAIN_TOOLS_SHOWN:
        hidden = set(plain[_PLAIN_TOOLS_SHOWN - 1 :])
    shown = [name for name in guards if name not in hidden and name not in boxed]
    lines = [_tool_line(name, guards[name], calls[name]) for name in shown]
    has = {
        f"{len(hidden)} more tools": hidden,
        f"{counted(len(boxed), 'tool')} in a toolbox": boxed,
        "memory": agent.remembers,
        "knowledge": agent.knowledge,
    }
    more = [text for text, holds in has.items() if holds]
    return lines + [Line(f"+ {text}", "tool") for text in (*more, *_listed_later(agent))]


def _tool_line(name: str, guard: str, calls: int) -> Line:
    text, tone = name, "tool"
    if guard:
        text += f" ({guard})"
        tone = "forbidden" if guard == "never" else "guarded"
    if calls:
        text += f" ×{calls}"  # noqa: RUF001
    return Line(text, tone)


def _guard(agent: BoundAgent, tool: Tool) -> str:
    if any(part.rules.forbids(tool) for part in agent.chain):
        return "never"
    ruled = tool.category in ALWAYS_ASK or any(part.rules.asks(tool) for part in agent.chain)
    if ruled or tool.approval is True:
        return "needs approval"
    if tool.approval:
        return "may need approval"
    if tool.user_input:
        return "needs input"
    if tool.external:
        return "external"
    return ""


def _listed_later(agent: BoundAgent) -> list[str]:
    given = agent.spec.given["tools"]
    if not agent.spec.is_dynamic:
        return []
    if is_factory(given):
        return ["tools chosen at run time"]
    owners = (getattr(listing, "__self__", listing) for listing in list_tools([given])[1])
    return list(dict.fromkeys(f"tools of {type(owner).__name__}" for owner in owners))
