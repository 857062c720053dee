"""A team's definition, without the means to run it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

from teamgraph.background import call
from teamgraph.errors import DefinitionError, refuse_unknown, suggest
from teamgraph.spec.agent import Agent
from teamgraph.spec.definition import Definition, ModelSource, check_member_names, is_factory
from teamgraph.spec.handoffs import check_reachable, default_edges, with_given
from teamgraph.spec.limits import History, Limits
from teamgraph.spec.mode import Mode
from teamgraph.spec.rules import RECALL_TOOLS
from teamgraph.spec.stop import Stop
from teamgraph.spec.tool import Tool
from teamgraph.state.values import USER, Path

MAX_DEPTH = 32
_LEAD_OPTIONS = ("instructions", "tools", "reasoning")


class TeamSpec(Definition):
    """Members, a mode, a handoff map, rules and limits, all checked."""

    members: tuple[Agent | TeamSpec, ...]
    """Empty while they are a function of the `RunContext`."""
    mode: Mode
    lead: Agent | None
    handoffs: Mapping[str, tuple[str, ...]]
    """The whole map, defaults included, with a key for the lead and for each member."""
    choices: Mapping[str, tuple[str, ...]]
    """The part of the map that each agent's model may choose from."""
    limits: Limits
    stop: Stop | None
    history: History
    depth: int

    def _define_team(self, given: dict[str, Any], mode: Mode) -> None:
        self._define(given)
        self._set(
            mode=mode,
            limits=self._option("limits", Limits, Limits()),
            stop=self._option("stop", Stop, None),
            history=self._option("history", History, History()),
        )
        self._set(lead=self._make_lead())
        open_cast = is_factory(given["members"])
        self._set(members=() if open_cast else self._read_members())
        self._set(
            is_dynamic=open_cast or any(part.is_dynamic for part in self.parts),
            depth=1 + max((m.depth for m in self.members if isinstance(m, TeamSpec)), default=0),
        )
        if self.depth > MAX_DEPTH:
            raise DefinitionError(f"{self.name!r} nests teams more than {MAX_DEPTH} deep.")
        self._draw_map(None if open_cast else given["handoffs"])
        if not self.is_dynamic:
            self.rules.check_names(self.name, self.all_tools())
            if self.stop:
                self._check_stop(self.stop)

    @property
    def parts(self) -> tuple[Agent | TeamSpec, ...]:
        """The lead, if there is one, and then the members."""
        return (self.lead, *self.members) if self.lead else self.members

    def walk(self, above: Path = ()) -> Iterator[tuple[Path, Agent | TeamSpec]]:
        """This team and all that is inside it, each with its path."""
        yield (path := (*above, self.name)), self
        for part in self.parts:
            if isinstance(part, TeamSpec):
                yield from part.walk(path)
            else:
                yield (*path, part.name), part

    def all_tools(self) -> Iterator[Tool]:
        return (t for _, part in self.walk() if isinstance(part, Agent) for t in part.tools)

    def _make_lead(self) -> Agent | None:
        lead: Agent | None = self._option("lead", Agent, None)
        made = {option: self.given[option] for option in _LEAD_OPTIONS if self.given[option]}
        if not (self.mode.has_lead or self.mode.review):
            # Instructions still have a use: every member is given them.
            for option in ("lead", "tools", "reasoning"):
                if self.given[option]:
                    raise DefinitionError(
                        f"{self.name!r} is a {self.mode.name}, which has no lead to take "
                        f"`{option}`. Give it to a member."
                    )
            return None
        if lead and (both := [option for option in made if lead.given[option]]):
            raise DefinitionError(
                f"Both {self.name!r} and its lead {lead.name!r} have `{both[0]}`. Keep one."
            )
        if lead is None or made:
            lead = lead.replace(**made) if lead else Agent("lead", **made)
        return lead

    def _read_members(self) -> tuple[Agent | TeamSpec, ...]:
        given = self.given["members"]
        if not isinstance(given, Sequence) or isinstance(given, str):
            raise DefinitionError(f"`members` of {self.name!r} must be a list, not {given!r}.")
        members = tuple(member for member in given if member is not self.given["lead"])
        if not members:
            raise DefinitionError(f"The team {self.name!r} is empty. Give it a member.")
        for member in members:
            if not isinstance(member, Agent | TeamSpec):
                raise DefinitionError(f"A member is an Agent or a Team, not {member!r}.")
        check_member_names(self.name, [part.name for part in (self.lead, *members) if part])
        return members

    def _draw_map(self, given: Mapping[str, Sequence[str]] | None) -> None:
        names = [member.name for member in self.members]
        lead = self.lead.name if self.lead else None
        default = default_edges(self.mode, names, lead)
        edges = with_given(self.name, lead, default, given)
        if given:
            starters = [lead] if lead and self.mode.has_lead else self.mode.starters(names, lead)
            check_reachable(self.name, edges, starters, names)
        choices = {
            name: targets
            if self.mode.models_choose or name == lead or set(targets) - set(default[name])
            else ()
            for name, targets in edges.items()
        }
        self._set(handoffs=MappingProxyType(edges), choices=MappingProxyType(choices))

    def _check_stop(self, stop: Stop) -> None:
        for leaf in stop.leaves():
            known = {
                "on_member": {*self.handoffs},
                "on_handoff": {*self.handoffs, USER},
                "on_tool": {tool.name for tool in self.all_tools()} | RECALL_TOOLS,
            }.get(leaf.kind)
            if known is not None and leaf.value not in known:
                raise DefinitionError(
                    f"Stop.{leaf.kind} names {leaf.value!r}, which {self.name!r} does not have. "
                    + suggest(str(leaf.value), known)
                )

    def replace(self, **changes: Any) -> Self:
        """A changed copy. `model=` reaches every agent inside, or takes `{name: model}`.

        A name may be an agent's, a path such as `"research/lead"`, or a team's, which stands for
        every agent in it that is not named.
        """
        if "model" not in changes:
            return super().replace(**changes)
        model = changes.pop("model")
        team = super().replace(**changes) if changes else self
        models = model if isinstance(model, Mapping) else {team.name: model}
        known = {name for path, _ in team.walk() for name in _names_of(path)}
        if not team.is_dynamic:
            refuse_unknown(models, known, DefinitionError, f"Nobody in {team.name!r} is named")
        changed: Self = _with_models(team, (), models, None)
        return changed


def _names_of(path: Path) -> list[str]:
    return ["/".join(path[start:]) for start in range(len(path))]


def _with_models(part: Any, above: Path, models: Mapping[str, Any], model: ModelSource) -> Any:
    path = (*above, part.name)
    model = next((models[name] for name in _names_of(path) if name in models), model)
    changes: dict[str, Any] = {}
    if model is not None:
        changes = {"model": model, "reasoning": bool(part.given["reasoning"])}
    if isinstance(part, TeamSpec):
        own_lead = part.given["lead"]

        def inside(members: Any) -> list[Any]:
            return [_with_models(m, path, models, model) for m in members if m is not own_lead]

        async def chosen_later(ctx: Any) -> list[Any]:
            return inside(await call(part.given["members"], ctx))

        changes["members"] = inside(part.members) if part.members else chosen_later
        if part.lead:
            lead = _with_models(own_lead or Agent("lead"), path, models, model)
            if own_lead or lead.model is not model:
                changes["lead"] = lead
            if lead.model is not None:  # a planner of its own gives way too
                changes["reasoning"] = bool(part.given["reasoning"])
    return Definition.replace(part, **changes)
