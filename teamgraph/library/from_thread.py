"""A new team, made of those who took part in a thread."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from teamgraph.errors import DefinitionError, InvalidInput
from teamgraph.runs.guests import guests_of, with_guests
from teamgraph.spec.handoffs import default_edges, out_of_reach
from teamgraph.spec.mode import HandoffMap
from teamgraph.spec.rules import RECALL_TOOLS
from teamgraph.spec.stop import Stop
from teamgraph.spec.team import TeamSpec
from teamgraph.state.values import USER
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
    gone = sorted(present - whole.handoffs.keys())
    if gone:
        raise DefinitionError(f"{gone[0]!r} took part in {thread.id!r}, but has left the team.")
    return source.replace(name=name or source.name, store=None, **with_only(whole, present))


def with_only(team: TeamSpec, names: Collection[str]) -> dict[str, Any]:
    """The changes to a team's options that leave it only its lead and these members."""
    members = [member for member in team.members if member.name in names]
    known = {USER, *RECALL_TOOLS}
    for part in filter(None, [team.lead, *members]):
        known.add(part.name)
        known.update(tool.name for tool in part.all_tools())
    return {
        "members": members,
        "handoffs": _map_among(team, [member.name for member in members]) or None,
        "rules": team.given["rules"] and team.rules.unchecked(),
        "stop": team.stop and _still_possible(team.stop, known),
    }


def _map_among(team: TeamSpec, members: list[str]) -> HandoffMap:
    """The user's changes to the default map, without those who are left out."""
    everyone = [member.name for member in team.members]
    old_default = default_edges(team.mode, everyone, team.lead_name)
    default = default_edges(team.mode, members, team.lead_name)
    edges = {name: list(targets) for name, targets in default.items()}
    for name in default:
        if set(team.handoffs[name]) != set(old_default[name]):
            edges[name] = [to for to in team.handoffs[name] if to in default or to == USER]
    for name in members:  # a mention can bring in a member whom only those left out could reach
        unreached = out_of_reach(team.mode, edges, members, team.lead_name)
        if name in unreached:
            senders = [s for s in default if name in default[s] and s not in unreached]
            edges[[*senders, *team.starters(members)][0]].append(name)
    return {name: to for name, to in edges.items() if set(to) != set(default[name])}


def _still_possible(stop: Stop, known: Collection[str]) -> Stop | None:
    """A condition without the parts that wait for a member or tool that is left out."""
    if stop.kind in ("on_member", "on_handoff", "on_tool") and stop.value not in known:
        return None
    if stop.kind not in ("any", "all"):
        return stop
    parts = [_still_possible(part, known) for part in stop.value]
    kept = [part for part in parts if part]
    if len(kept) == len(parts):
        return Stop(stop.kind, tuple(kept))
    if kept and stop.kind == "any":
        return kept[0]
    return None
