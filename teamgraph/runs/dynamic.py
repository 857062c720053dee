"""The team for one run: with the members and tools that are chosen at run time, and its guests."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from teamgraph.background import call
from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import TeamGraphError
from teamgraph.nodes.bound import BoundTeam
from teamgraph.runs.guests import with_guests
from teamgraph.spec.agent import AgentSpec
from teamgraph.spec.base import Definition
from teamgraph.spec.context import RunContext
from teamgraph.spec.member import MemberSpec
from teamgraph.spec.mode import HandoffMap
from teamgraph.spec.options import is_factory
from teamgraph.spec.team import TeamSpec, as_member
from teamgraph.spec.tool import Tool
from teamgraph.spec.tool_lists import list_tools
from teamgraph.state.values import USER

MemberT = TypeVar("MemberT", bound=MemberSpec)


def varies_by_run(root: BoundTeam, journal: Journal) -> bool:
    """Whether the team must be bound afresh for each run of this thread."""
    return root.spec.is_dynamic or root.uses_recall or bool(journal.thread.guests)


async def bind_afresh(
    root: BoundTeam, journal: Journal, ctx: RunContext, guests: Iterable[AgentSpec]
) -> BoundTeam:
    """The team with this run's members, tools, guests and memories."""
    try:
        spec = await _resolve(root.spec, ctx)
        spec = with_guests(spec, [await _resolve(guest, ctx) for guest in guests])
    except TeamGraphError:
        raise
    except Exception as error:
        raise TeamGraphError(
            f"The members or tools of {root.spec.name!r} could not be listed: {error!r}",
            thread_id=ctx.thread_id,
        ) from error
    bound = BoundTeam(spec, recall=(journal.store.db, ctx.user_id))
    bound.check_models()
    return bound


async def _resolve(member: MemberT, ctx: RunContext) -> MemberT:
    """A copy in which every member and tool is listed."""
    if not (member.is_dynamic and isinstance(member, Definition)):
        return member
    changes: dict[str, Any] = {}
    if member.as_team:
        changes = await _listed_members(member.as_team, ctx)
    elif member.as_agent:
        changes = {"tools": await _listed_tools(member.as_agent, ctx)}
    if not (member.given["rules"] and _has_factory(member)):
        return member.with_options(**changes)
    # A rule may name a tool that only other runs have.
    resolved = member.with_options(**changes, rules=member.rules.unchecked())
    member.rules.check_names_for_run(member.name, resolved.all_tools())
    return resolved


def _has_factory(member: MemberSpec) -> bool:
    """Whether a function of the `RunContext` lists members or tools anywhere inside."""
    for _, part in member.walk():
        if part.as_team and is_factory(part.as_team.given["members"]):
            return True
        if part.as_agent and is_factory(part.as_agent.given["tools"]):
            return True
    return False


async def _listed_members(team: TeamSpec, ctx: RunContext) -> dict[str, Any]:
    """The options of a team that change once its members are listed."""
    given = team.given["members"]
    members = team.members
    if is_factory(given):
        members = tuple(map(as_member, await call(given, ctx)))
    changes: dict[str, Any] = {"members": [await _resolve(member, ctx) for member in members]}
    if team.lead and team.lead.is_dynamic:
        # The lead already has what the team gave it.
        changes |= dict.fromkeys(("instructions", "tools", "reasoning"))
        changes["lead"] = await _resolve(team.lead, ctx)
    if is_factory(given) and team.given["handoffs"]:
        names = [part.name for part in (*members, *team.parts)]
        changes["handoffs"] = _only_among([USER, team.name, "lead", *names], team.given["handoffs"])
    return changes


def _only_among(names: Sequence[str], handoffs: HandoffMap) -> HandoffMap:
    """The map without the members that this run lacks."""
    kept = {}
    for sender, targets in handoffs.items():
        if sender in names:
            kept[sender] = [to for to in targets if to in names]
    return kept


async def _listed_tools(agent: AgentSpec, ctx: RunContext) -> list[Tool]:
    given = agent.given["tools"]
    sources = await call(given, ctx) if is_factory(given) else given
    return await _tools_of(sources)


async def _tools_of(sources: object) -> list[Tool]:
    tools, listed_later = list_tools([sources or ()])
    for listing in listed_later:
        tools += await _tools_of(await listing())
    return tools
