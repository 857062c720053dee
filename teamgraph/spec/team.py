"""A team's definition, without the means to run it."""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

from typing_extensions import TypeAliasType

from teamgraph.errors import DefinitionError, suggest
from teamgraph.spec.agent import AgentSpec
from teamgraph.spec.base import Definition
from teamgraph.spec.context import RunContext
from teamgraph.spec.function_member import Member
from teamgraph.spec.handoffs import check_reachable, default_edges, with_given
from teamgraph.spec.inferred import AnyDefinition, AnyFunction, MixedList
from teamgraph.spec.limits import History, Limits
from teamgraph.spec.mode import HandoffMap, Mode, ModeName
from teamgraph.spec.names import check_member_names
from teamgraph.spec.options import SharedOptions, is_factory, takes_only_context
from teamgraph.spec.rules import RECALL_TOOLS
from teamgraph.spec.stop import Stop
from teamgraph.spec.tool import Tool
from teamgraph.state.values import USER, Path

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable

    from teamgraph.agent import Agent
    from teamgraph.team import Team

MAX_DEPTH = 32

MemberSource = TypeAliasType(
    "MemberSource", "Agent | Team | Member | Runnable[Any, Any] | Callable[..., object]"
)
MemberList = Sequence[MemberSource | AnyDefinition | AnyFunction] | MixedList
Members = MemberList | Callable[[RunContext], MemberList | Awaitable[MemberList]]

AnyMember: TypeAlias = "AgentSpec | TeamSpec | Member"
"""Every kind of `MemberSpec`. Add one here, and mypy lists each place that must handle it."""


class TeamOptions(SharedOptions, total=False):
    """The arguments of `Team`."""

    members: Members
    mode: ModeName | Mode
    lead: Agent | None
    handoffs: HandoffMap | None
    limits: Limits | None
    stop: Stop | None
    history: History | None


class TeamSpec(Definition):
    """Members, a mode, a handoff map, rules and limits, all checked."""

    given: TeamOptions
    members: tuple[AnyMember, ...]
    """Empty while they are a function of the `RunContext`."""
    mode: Mode
    """How its members work together."""
    lead: AgentSpec | None
    handoffs: Mapping[str, tuple[str, ...]]
    """The whole handoff map, defaults included, with a key for the lead and for each member."""
    choices: Mapping[str, tuple[str, ...]]
    """The part of the map that each agent's model may choose from."""
    limits: Limits
    """Its budget: the one given, or the default."""
    stop: Stop | None
    """The condition that ends a run early, if it has one."""
    history: History
    """How much of the thread goes with a handoff."""
    lead_class: ClassVar[type[AgentSpec]] = AgentSpec
    """Of the lead that it makes if it is given none."""

    def __init__(self, options: TeamOptions, mode: Mode) -> None:
        super().__init__(options)
        self.mode = mode
        self.limits = self._checked("limits", options["limits"], Limits) or Limits()
        self.stop = self._checked("stop", options["stop"], Stop)
        self.history = self._checked("history", options["history"], History) or History()
        self.lead = self._make_lead()
        self.members = self._read_members()
        self.is_dynamic = not self.members or any(part.is_dynamic for part in self.parts)
        self.depth = 1 + max((member.depth for member in self.members), default=0)
        if self.depth > MAX_DEPTH:
            raise DefinitionError(f"{self.name!r} nests teams more than {MAX_DEPTH} deep.")
        self._make_handoff_map()
        if not self.is_dynamic:
            self.rules.check_names(self.name, self.all_tools())
            self._check_stop()

    @property
    def as_team(self) -> TeamSpec:
        return self

    @property
    def lead_name(self) -> str | None:
        return self.lead.name if self.lead else None

    @property
    def parts(self) -> tuple[AnyMember, ...]:
        """The lead, if there is one, and then the members."""
        return (self.lead, *self.members) if self.lead else self.members

    def walk(self, above: Path = ()) -> Iterator[tuple[Path, AnyMember]]:
        path = (*above, self.name)
        yield path, self
        for part in self.parts:
            if part.as_team:
                yield from part.as_team.walk(path)
            else:
                yield (*path, part.name), part

    def all_tools(self) -> Iterator[Tool]:
        for part in self.parts:
            yield from part.all_tools()

    def starters(self, members: Sequence[str]) -> Sequence[str]:
        """Who may have the first turn, if the team has these members."""
        if self.lead and self.mode.has_lead:
            return [self.lead.name]
        return self.mode.starters(members, self.lead_name)

    def with_unchecked_handoffs(self, handoffs: Mapping[str, tuple[str, ...]]) -> Self:
        """A copy that has exactly this map, even if some member is out of reach. For drawings."""
        changed = copy.copy(self)
        vars(changed)["handoffs"] = MappingProxyType(dict(handoffs))
        return changed

    def _make_lead(self) -> AgentSpec | None:
        given = self.given
        lead = self._checked("lead", given["lead"], AgentSpec)
        if not (self.mode.has_lead or self.mode.review):
            self._refuse_lead_options()
            return None
        for_lead = _lead_options(given)
        if lead is None:
            return self.lead_class("lead", **for_lead)
        for option in _lead_options(lead.given):
            if option in for_lead:
                raise DefinitionError(
                    f"Both {self.name!r} and its lead {lead.name!r} have `{option}`. Keep one."
                )
        if for_lead:
            return lead.with_options(**for_lead)
        return lead

    def _refuse_lead_options(self) -> None:
        # Instructions still have a use: every member is given them.
        for option in ("lead", "tools", "reasoning"):
            if self.given[option]:
                raise DefinitionError(
                    f"{self.name!r} is a {self.mode.name}, which has no lead to take "
                    f"`{option}`. Give it to a member."
                )

    def _read_members(self) -> tuple[AnyMember, ...]:
        given = self.given["members"]
        if is_factory(given):
            _check_lists_members(self.name, given)
            return ()
        if not isinstance(given, Sequence) or isinstance(given, str):
            raise DefinitionError(f"`members` of {self.name!r} must be a list, not {given!r}.")
        lead = self.given["lead"]
        members = tuple(as_member(one) for one in given if lead is None or one is not lead)
        if not members:
            raise DefinitionError(f"The team {self.name!r} is empty. Give it a member.")
        self.mode.check_members(self.name, [member.name for member in members])
        check_member_names(self.name, [part.name for part in (self.lead, *members) if part])
        return members

    def _make_handoff_map(self) -> None:
        names = [member.name for member in self.members]
        lead = self.lead_name
        # The map of members that are chosen at run time is checked then.
        given = self.given["handoffs"] if names else None
        default = default_edges(self.mode, names, lead)
        edges = with_given(self.name, lead, default, given)
        if given:
            check_reachable(self.name, self.mode, edges, names, lead)
        choices = dict(edges)
        for name, targets in edges.items():
            has_added_edge = not set(targets) <= set(default[name])
            if not (self.mode.models_choose or name == lead or has_added_edge):
                choices[name] = ()
        self.handoffs = MappingProxyType(edges)
        self.choices = MappingProxyType(choices)

    def _check_stop(self) -> None:
        if self.stop is None:
            return
        known_by_kind = {
            "on_member": {*self.handoffs},
            "on_handoff": {*self.handoffs, USER},
            "on_tool": {tool.name for tool in self.all_tools()} | RECALL_TOOLS,
        }
        for leaf in self.stop.leaves():
            known = known_by_kind.get(leaf.kind)
            if known is not None and leaf.value not in known:
                raise DefinitionError(
                    f"Stop.{leaf.kind} names {leaf.value!r}, which {self.name!r} does not have. "
                    + suggest(str(leaf.value), known)
                )


def as_member(thing: Any) -> AnyMember:
    """Raises `DefinitionError`, which says what would do, for what cannot be one."""
    if isinstance(thing, AgentSpec | TeamSpec):
        return thing
    member = thing if isinstance(thing, Member) else Member(thing)
    if isinstance(member.thing, AgentSpec | TeamSpec):
        return member.thing.with_options(name=member.name, role=member.role)
    return member


def _lead_options(given: SharedOptions) -> dict[str, Any]:
    """Of the options that a team passes on to its lead, those that were given."""
    options = {
        "instructions": given["instructions"],
        "tools": given["tools"],
        "reasoning": given["reasoning"],
    }
    return {option: value for option, value in options.items() if value}


def _check_lists_members(team: str, function: Callable[..., Any]) -> None:
    if not takes_only_context(function):
        raise DefinitionError(
            f"`members` of {team!r} must be a list, or a function of the RunContext that gives one."
        )
