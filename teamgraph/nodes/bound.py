"""Each agent in its place: with the model, rules, hooks and tools that its teams give it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from teamgraph.checkpoints.driver import Driver
from teamgraph.errors import DefinitionError
from teamgraph.models.base import Model
from teamgraph.models.default import default_model
from teamgraph.models.resolve import resolve_model
from teamgraph.prompts import templates
from teamgraph.prompts.system import Profile, Prompt
from teamgraph.spec.agent import Agent
from teamgraph.spec.limits import Limits
from teamgraph.spec.names import first_clash
from teamgraph.spec.options import instructions_text
from teamgraph.spec.team import TeamSpec
from teamgraph.spec.tool import Tool
from teamgraph.state.values import USER, Json, Path

Recall = tuple[Driver, str | None]
"""The store and the user that memory and knowledge tools work for."""


class BoundTeam:
    def __init__(
        self, spec: TeamSpec, outer: BoundTeam | None = None, recall: Recall | None = None
    ) -> None:
        self.spec = spec
        self.recall = recall
        self.outermost: BoundTeam = outer.outermost if outer else self
        self.path: Path = (*(outer.path if outer else ()), spec.name)
        self.chain: tuple[TeamSpec, ...] = (*(outer.chain if outer else ()), spec)
        """The teams from the outermost down to this one."""
        self.limits: Limits | None = spec.limits if outer is None else spec.given["limits"]
        self.model: Model | None = outer.model if outer else None
        if spec.model is not None:
            self.model = resolve_model(spec.model)
        self.lead = spec.lead.name if spec.lead else None
        self.members = tuple(member.name for member in spec.members)
        self.parts: dict[str, BoundAgent | BoundTeam] = {
            part.name: BoundAgent(part, self)
            if isinstance(part, Agent)
            else BoundTeam(part, self, recall)
            for part in spec.parts
        }
        self.cache: dict[str, Any] = {}

    @cached_property
    def default_model(self) -> Model:
        return resolve_model(default_model())

    @cached_property
    def reviewer(self) -> BoundAgent:
        assert self.spec.lead
        return BoundAgent(self.spec.lead, self, reviewing=True)

    def agents(self) -> Iterator[BoundAgent]:
        for seat in self.parts.values():
            yield from seat.agents() if isinstance(seat, BoundTeam) else (seat,)

    def find(self, path: Path) -> BoundAgent | BoundTeam | None:
        seat: BoundAgent | BoundTeam | None = self
        for name in path[len(self.path) :]:
            seat = seat.parts.get(name) if isinstance(seat, BoundTeam) else None
        return seat

    @cached_property
    def uses_recall(self) -> bool:
        return any(part.memory or part.knowledge for _, part in self.spec.walk())

    def check_models(self, limits: Limits | None = None) -> None:
        """Every agent has a model, and a price wherever a limit counts cost."""
        for seat in self.agents():
            given = [limits, *(team.given["limits"] for team in seat.team.chain)]
            priced = any(limits and limits.cost is not None for limits in given)
            for model in (seat.model, seat.planner):
                if priced and model and not model.has_price():
                    raise DefinitionError(
                        f"A cost limit needs the price of {model.name}, which is not known. "
                        "Give the model `price=`, or limit tokens instead."
                    )


class BoundAgent:
    def __init__(self, agent: Agent, team: BoundTeam, *, reviewing: bool = False) -> None:
        self.spec = agent
        self.team = team
        self.path = (*team.path, agent.name)
        self.is_lead = agent.name == team.lead
        self.reviewing = reviewing
        self.targets = team.spec.choices[agent.name]
        self.member_targets = [target for target in self.targets if target != USER]
        self.control = self._control()
        """How it passes work on: `delegate`, `route`, `plan`, `handoff`, or not at all."""
        self._model = team.model if agent.model is None else resolve_model(agent.model)
        self._planner = (
            None if agent.reasoning in (None, False, True) else resolve_model(agent.reasoning)
        )
        self._check_tool_names()
        if sources := self.knowledge:
            from teamgraph.recall.knowledge import check_knowledge

            for source in sources:
                check_knowledge(source)

    @property
    def model(self) -> Model:
        if self._model is None:
            try:
                self._model = self.team.outermost.default_model
            except DefinitionError as error:
                raise DefinitionError(f"{self.spec.name!r} has no model. {error}") from None
        return self._model

    @property
    def planner(self) -> Model | None:
        return self.model if self.spec.reasoning is True else self._planner

    @cached_property
    def chain(self) -> Sequence[Agent | TeamSpec]:
        """Its teams, the outermost first, and then itself. Rules and tool hooks come from all."""
        return (*self.team.chain, self.spec)

    def _control(self) -> str | None:
        mode = self.team.spec.mode
        if not self.targets:
            return None
        if self.reviewing:
            return "route"
        return mode.lead_tools if self.is_lead and not mode.models_choose else "handoff"

    @cached_property
    def controls(self) -> dict[str, Json]:
        """The definitions of the tools that the team itself answers."""
        members = self.member_targets
        definitions = []
        if self.control == "delegate":
            definitions = [templates.delegate_tool(members)]
        elif self.control == "route":
            definitions = [templates.route_tool(members)]
        elif self.control == "plan":
            definitions = templates.board_tools(members)
        if self.control == "handoff":
            definitions = [templates.handoff_tool(self.targets)]
        elif self.control and USER in self.targets:
            definitions.append(templates.handoff_tool([USER]))
        if not self.is_lead:
            definitions.append(templates.REPORT_TOOL)
        return {definition["function"]["name"]: definition for definition in definitions}

    @property
    def remembers(self) -> bool:
        return any(part.memory for part in self.chain)

    @cached_property
    def screens_context(self) -> bool:
        """Whether it, or a nested team around it, has pre-hooks."""
        return not self.reviewing and any(part.hooks.pre for part in self.chain[1:])

    @property
    def knowledge(self) -> list[Any]:
        return [source for part in self.chain for source in part.knowledge]

    @property
    def has_tools(self) -> bool:
        return bool(self.spec.tools or self.remembers or self.knowledge)

    def memory_scope(self) -> Json:
        assert self.team.recall
        agent = self.spec.name if self.spec.memory else None
        return {"team": self.path[0], "agent": agent, "user_id": self.team.recall[1]}

    @cached_property
    def tools(self) -> dict[str, Tool]:
        tools = list(self.spec.tools)
        if recall := self.team.recall:
            from teamgraph.recall.knowledge import knowledge_tool
            from teamgraph.recall.memory import memory_tools

            if self.remembers:
                tools += memory_tools(recall[0], **self.memory_scope())
            if self.knowledge:
                tools.append(knowledge_tool(recall[0], self.knowledge))
        return {tool.name: tool for tool in tools}

    def _check_tool_names(self) -> None:
        if not self.spec.tools:
            return
        given = [*self.controls, *(["remember", "forget"] if self.remembers else [])]
        given += ["search_knowledge"] if self.knowledge else []
        given += ["delegate"] if self.is_lead and self.team.spec.mode.review else []
        if clash := first_clash([*set(given), *(tool.name for tool in self.spec.tools)]):
            raise DefinitionError(
                f"The tool {clash[0]!r} of {self.spec.name!r} clashes with the one that "
                f"{self.team.spec.name!r} gives it. Rename it with tool(function, name=...)."
            )

    @cached_property
    def instructions(self) -> list[Any]:
        """Texts and functions. A team with no lead gives its instructions to every member."""
        shared = None if self.team.lead else self.team.spec.given["instructions"]
        return [part for part in (shared, self.spec.instructions) if part]

    def prompt_with(self, instructions: list[str]) -> Prompt:
        team, agent = self.team.spec, self.spec
        has_schema = agent.output and not self.reviewing
        profile = Profile(
            name=agent.name,
            team=team.name,
            role=agent.role or (team.role if self.is_lead else ""),
            job=self._job(),
            at_table=bool(team.mode.reads_mentions and self.targets and not self.reviewing),
            members_see_thread=team.history.turns > 0,
            roles={part.name: part.role for part in team.parts if part.name in self.targets},
            instructions=instructions,
            schema=agent.output.definition["schema"] if agent.output and has_schema else None,
        )
        tools = [*(tool.definition for tool in self.tools.values()), *self.controls.values()]
        return Prompt(profile.system_prompt(), tools, profile=profile)

    def _job(self) -> str | None:
        mode = self.team.spec.mode
        if not self.is_lead or mode.models_choose:
            return None
        return "review" if self.reviewing else mode.lead_tools or "merge"

    @cached_property
    def fixed_prompt(self) -> Prompt | None:
        """The prompt, unless some instruction is a function."""
        if any(map(callable, self.instructions)):
            return None
        return self.prompt_with([instructions_text(part) for part in self.instructions])
