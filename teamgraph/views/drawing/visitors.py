"""Those in a thread whom the definition does not list: guests, and members chosen at run time."""

from collections.abc import Sequence
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.nodes.bound import BoundTeam
from teamgraph.spec.agent import Agent
from teamgraph.spec.base import Definition
from teamgraph.spec.handoffs import default_edges
from teamgraph.spec.names import find_name
from teamgraph.spec.team import TeamSpec
from teamgraph.spec.tool import Tool
from teamgraph.state.values import USER, Path


def with_visitors(team: BoundTeam, journal: Journal) -> BoundTeam:
    """The team with a stand-in for each of them, and the edges that its mode gives one."""
    paths = [(*team.path, guest) for guest in journal.thread.guests]
    paths += dict.fromkeys(turn.path for turn in journal.thread.turns.values())
    absent = [path for path in dict.fromkeys(paths) if team.find(path) is None]
    return BoundTeam(_joined(team.spec, team.path, absent, journal)) if absent else team


def _joined(team: TeamSpec, path: Path, absent: Sequence[Path], journal: Journal) -> TeamSpec:
    members: list[Any] = [
        _joined(m, (*path, m.name), absent, journal) if isinstance(m, TeamSpec) else m
        for m in team.members
    ]
    new = [p[-1] for p in absent if p[:-1] == path and not find_name(p[-1], team.handoffs)]
    members += [_stand_in((*path, name), journal) for name in new]
    if not members:
        return team
    default = default_edges(team.mode, [m.name for m in members], team.lead and team.lead.name)  # type: ignore[arg-type]
    given = team.handoffs if team.members else team.given["handoffs"] or {}
    edges = default | {
        name: tuple(to for to in targets if to in default or to == USER)
        + tuple(to for to in default[name] if to in new and team.members)
        for name, targets in given.items()
        if name in default
    }
    # It is only drawn, so its map, rules and conditions may speak of members who never came.
    rules = team.rules.unchecked()
    joined = Definition.replace(team, members=members, handoffs=None, rules=rules, stop=None)
    joined._set(handoffs=edges)
    return joined


def _stand_in(path: Path, journal: Journal) -> Agent:
    record = journal.thread.guests.get(path[-1]) if len(path) == 2 else None
    if record and (guest := journal.store.guests.get((journal.row.number, path[-1]))):
        assert isinstance(guest, Agent)
        return guest
    steps = journal.thread.steps.values()
    used = [step.name for step in steps if step.kind == "tool" and step.path == path]
    names = dict.fromkeys([*(record.tools if record else ()), *used])
    tools = [Tool.from_schema(name, "", {}, print) for name in names]
    return Agent(path[-1], role=record.role if record else "", tools=tools)
