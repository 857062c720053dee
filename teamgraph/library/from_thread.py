"""Keeping those who took part in a thread as a team of their own."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from teamgraph.errors import DefinitionError, InvalidInput
from teamgraph.runs.guests import guests_of, with_guests
from teamgraph.spec.agent import Agent
from teamgraph.spec.handoffs import default_edges
from teamgraph.spec.rules import RECALL_TOOLS
from teamgraph.spec.stop import Stop
from teamgraph.spec.team import TeamSpec
from teamgraph.state.values import USER, Json
from teamgraph.team import Team
from teamgraph.thread import Thread


def team_from_thread(thread: Thread, team: Team | None = None, *, name: str | None = None) -> Team:
    """A team of the members and guests that took part in a thread. It takes two or more agents.

    It has the mode, lead, map, rules and limits of the thread's team, and no store.

    Args:
        team: The thread's team. By default, the one through which the thread was opened.
        name: By default, that team's.
    """
    source = team or thread.team
    if not isinstance(source, Team) or source.name != thread.row.team:
        raise InvalidInput(
            f"The thread {thread.id!r} belongs to {thread.row.team!r}. Give that team too: a "
            "thread does not record its agents' tools and hooks."
        )
    if not source.members:
        raise InvalidInput(f"The members of {source.name!r} are chosen afresh for each run.")
    journal = thread.read()
    turns = journal.thread.turns.values()
    agents = {turn.path for turn in turns if not turn.is_team and turn.started_at is not None}
    if len(agents) < 2:
        raise InvalidInput(
            f"A team takes two or more agents, and {len(agents)} took part in {thread.id!r}."
        )
    present = {path[1] for path in agents}
    whole = with_guests(source, [g for g in guests_of(journal, source) if g.name in present])
    if gone := sorted(present - whole.handoffs.keys()):
        raise DefinitionError(f"{gone[0]!r} took part in {thread.id!r}, but has left the team.")
    members = [member for member in whole.members if member.name in present]
    known = {USER, *RECALL_TOOLS, *present, *_tool_names([whole.lead, *members])}
    if whole.lead:
        known.add(whole.lead.name)
    changes: Json = {
        "name": name or source.name,
        "members": members,
        "handoffs": _map_among(whole, [member.name for member in members]),
        "rules": source.given["rules"] and source.rules.unchecked(),
        "stop": source.stop and _still_possible(source.stop, known),
        "store": None,
    }
    return source.replace(**changes)


def _tool_names(parts: Sequence[Agent | TeamSpec | None]) -> set[str]:
    lists = (p.tools if isinstance(p, Agent) else p.all_tools() for p in parts if p)
    return {tool.name for tools in lists for tool in tools}


def _map_among(team: TeamSpec, members: list[str]) -> Json | None:
    """The user's changes to the default map, without those who are left out."""
    lead = team.lead.name if team.lead else None
    before = default_edges(team.mode, [member.name for member in team.members], lead)
    default = default_edges(team.mode, members, lead)
    edges = {
        name: [to for to in team.handoffs[name] if to in default or to == USER]
        if {*team.handoffs[name]} != {*before[name]}
        else list(targets)
        for name, targets in default.items()
    }
    starters = [lead] if lead and team.mode.has_lead else team.mode.starters(members, lead)
    for name in members:  # a mention can bring in a member whom only those left out could reach
        if name not in _reached(edges, starters):
            edges[starters[0]].append(name)
    return {name: to for name, to in edges.items() if {*to} != {*default[name]}} or None


def _reached(edges: Json, starters: Sequence[str]) -> set[str]:
    reached = set(starters)
    while new := {to for name in reached for to in edges.get(name, ())} - reached:
        reached |= new
    return reached


def _still_possible(stop: Stop, known: Collection[str]) -> Stop | None:
    """A condition without the parts that wait for a member or tool that is left out."""
    if stop.kind not in ("any", "all"):
        names_one = stop.kind in ("on_member", "on_handoff", "on_tool")
        return None if names_one and stop.value not in known else stop
    parts = [kept for part in stop.value if (kept := _still_possible(part, known))]
    if len(parts) == len(stop.value):
        return Stop(stop.kind, tuple(parts))
    return parts[0] if parts and stop.kind == "any" else None
