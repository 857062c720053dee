"""Those in a thread whom the definition does not list: guests, and members chosen at run time."""

from collections.abc import Sequence

from teamgraph.checkpoints.journal import Journal
from teamgraph.nodes.bound import BoundTeam
from teamgraph.spec.agent import AgentSpec
from teamgraph.spec.function_member import Member
from teamgraph.spec.handoffs import default_edges
from teamgraph.spec.member import MemberSpec
from teamgraph.spec.names import find_name
from teamgraph.spec.team import TeamSpec
from teamgraph.spec.tool import Tool
from teamgraph.state.values import USER, Path


def with_visitors(team: BoundTeam, journal: Journal) -> BoundTeam:
    """The team with a placeholder for each of them, and the edges that its mode gives one."""
    paths = [(*team.path, guest) for guest in journal.thread.guests]
    paths += [turn.path for turn in journal.thread.turns.values()]
    absent = [path for path in dict.fromkeys(paths) if team.find(path) is None]
    if not absent:
        return team
    return BoundTeam(_with_placeholders(team.spec, team.path, absent, journal))


def _with_placeholders(
    team: TeamSpec, path: Path, absent: Sequence[Path], journal: Journal
) -> TeamSpec:
    members: list[MemberSpec] = list(team.members)
    for index, member in enumerate(members):
        if member.as_team:
            inner_path = (*path, member.name)
            members[index] = _with_placeholders(member.as_team, inner_path, absent, journal)
    names = [visitor[-1] for visitor in absent if visitor[:-1] == path]
    visitors = [name for name in names if not find_name(name, team.handoffs)]
    members += [_placeholder((*path, name), journal) for name in visitors]
    if not members:
        return team
    edges = _edges(team, members, visitors)
    # It is only drawn, so its map, rules and conditions may name members who never came.
    rules = team.rules.unchecked()
    changed = team.with_options(members=members, handoffs=None, rules=rules, stop=None)
    return changed.with_unchecked_handoffs(edges)


def _edges(
    team: TeamSpec, members: Sequence[MemberSpec], visitors: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    """The team's own map among these members, and the mode's default for the rest."""
    default = default_edges(team.mode, [member.name for member in members], team.lead_name)
    given = team.handoffs if team.members else team.given["handoffs"] or {}
    edges = dict(default)
    for sender, targets in given.items():
        if sender not in default:
            continue
        edges[sender] = tuple(to for to in targets if to in default or to == USER)
        if team.members:
            edges[sender] += tuple(to for to in default[sender] if to in visitors)
    return edges


def _placeholder(path: Path, journal: Journal) -> MemberSpec:
    """The guest itself if this process invited it, or else an agent with its name and tools."""
    name, role = path[-1], ""
    tool_names: list[str] = []
    is_in_outermost_team = len(path) == 2
    if is_in_outermost_team and name in journal.thread.guests:
        guest: AgentSpec | None = journal.store.guests.get((journal.row.number, name))
        if guest:
            return guest
        record = journal.thread.guests[name]
        role, tool_names = record.role, list(record.tools)
    steps = journal.thread.steps.values()
    if any(step.kind == "function" and step.path == path for step in steps):
        return Member(lambda: None, name=name, role="")
    tool_names += [step.name for step in steps if step.kind == "tool" and step.path == path]
    tools = [Tool.from_schema(tool, "", {}, print) for tool in dict.fromkeys(tool_names)]
    return AgentSpec(name, role=role, tools=tools)
