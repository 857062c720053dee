"""What a person is shown of a team: its members, rules and models."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from teamgraph.models.base import Model
from teamgraph.nodes.bound import BoundMember, BoundTeam
from teamgraph.runs.setup import describe as describe
from teamgraph.spec.function_member import Member
from teamgraph.spec.rules import ALWAYS_ASK
from teamgraph.spec.team import TeamSpec
from teamgraph.state.requirements import Requirement
from teamgraph.state.values import Path

if TYPE_CHECKING:
    from teamgraph.team import Team

CodeKind = Literal["function", "runnable", "remote agent"]


@dataclass(frozen=True)
class MemberOutline:
    """A member of any kind."""

    path: Path
    role: str
    is_lead: bool = False
    mode: str | None = None
    """Only a team has one."""
    tools: tuple[str, ...] = ()
    code: CodeKind | None = None
    """What it is, if it is neither an agent nor a team."""

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def depth(self) -> int:
        """How many nested teams it is inside."""
        return len(self.path) - 2


@dataclass(frozen=True)
class RuleSummary:
    """Names of tools and of categories."""

    ask: list[str]
    never: list[str]


def members_of(team: TeamSpec) -> list[MemberOutline]:
    """Everyone inside a team, at any depth. Each nested team comes before its own members."""
    members = []
    leads = set()
    for path, part in team.walk():
        if part.as_team:
            members.append(MemberOutline(path, part.role, mode=part.as_team.mode.name))
            if part.as_team.lead:
                leads.add((*path, part.as_team.lead.name))
        elif part.as_agent:
            tools = tuple(tool.name for tool in part.as_agent.tools)
            members.append(MemberOutline(path, part.role, path in leads, tools=tools))
        elif part.as_function:
            members.append(MemberOutline(path, part.role, code=_code_kind(part.as_function)))
    return members[1:]


def _code_kind(member: Member) -> CodeKind:
    from teamgraph.tools.remote_agent import RemoteAgent

    if isinstance(member.thing, RemoteAgent):
        return "remote agent"
    return "runnable" if member.is_runnable else "function"


def rules_of(team: TeamSpec) -> RuleSummary:
    """What must ask first, and what never runs, anywhere inside a team."""
    ask: set[str] = set()
    never: set[str] = set()
    for _, part in team.walk():
        ask.update(part.rules.ask)
        never.update(part.rules.never)
    for tool in team.all_tools():
        asks_by_itself = tool.approval or tool.category in ALWAYS_ASK
        if asks_by_itself and tool.category not in never:
            ask.add(tool.name)
    return RuleSummary(sorted(ask - never), sorted(never))


def recipients_of(team: TeamSpec, requirement: Requirement) -> list[str]:
    """The members to whom a question's answer may go. Only a swarm gives a choice."""
    around = dict(team.walk()).get(requirement.path[:-1])
    inner = around.as_team if around else None
    if requirement.tool or inner is None or inner.mode.name != "swarm":
        return []
    return [member.name for member in inner.members]


def check_models(team: Team) -> None:
    """Raise `DefinitionError` if some agent has no model, or one that does not suit the limits."""
    team.bound.check_models()


def model_names(team: Team) -> dict[Path, str]:
    """Each agent's model, whether it is its own or a team's."""
    agents = [part.as_agent for part in _walk(team.bound) if part.as_agent]
    return {agent.path: agent.model.name for agent in agents}


def given_models(team: Team) -> list[Model]:
    """Every model that the team may call, planners too. One may come more than once."""
    models: list[Model | None] = []
    for part in _walk(team.bound):
        if part.as_agent:
            models += [part.as_agent.model, part.as_agent.planner]
        elif part.as_team and not part.as_team.members:  # those chosen at run time take its model
            models.append(part.as_team.model)
    return [model for model in models if model is not None]


def _walk(team: BoundTeam) -> Iterator[BoundMember]:
    yield team
    for part in team.parts.values():
        if part.as_team:
            yield from _walk(part.as_team)
        else:
            yield part
