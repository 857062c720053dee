"""Members bound to their place: with the model, rules, hooks and tools that their teams give."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

from teamgraph.checkpoints.driver import Driver
from teamgraph.errors import DefinitionError
from teamgraph.models.base import Model
from teamgraph.models.default import default_model
from teamgraph.models.resolve import resolve_model
from teamgraph.nodes.redactors import redactor_of
from teamgraph.prompts import templates
from teamgraph.prompts.system import Profile, Prompt
from teamgraph.spec.agent import AgentSpec
from teamgraph.spec.function_member import Member
from teamgraph.spec.limits import Limits
from teamgraph.spec.member import MemberSpec
from teamgraph.spec.names import first_clash
from teamgraph.spec.options import instructions_text
from teamgraph.spec.team import AnyMember, TeamSpec
from teamgraph.spec.tool import Tool
from teamgraph.spec.toolbox import BoxedTool
from teamgraph.state.redaction import Redact
from teamgraph.state.tree import Call, Turn
from teamgraph.state.values import USER, Json, Path
from teamgraph.tools.result_reader import OTHER_NAME, READ_RESULT, reader_tool

Job = Literal["model", "tools", "function", "subgraph"]
"""What a node does for a member: an agent's model or tools, a function, or a whole subgraph."""
Control = Literal["delegate", "route", "plan", "handoff"]
"""How an agent passes work on."""
Recall = tuple[Driver, str | None]
"""The store and the user that memory and knowledge tools work for."""


class BoundMember(ABC):
    """A member of a team: it is given a turn, and its nodes bring that turn to an outcome."""

    spec: MemberSpec
    path: Path
    """Names from the outermost team down to it."""
    as_team: BoundTeam | None = None
    """Itself, if it has members of its own."""
    as_agent: BoundAgent | None = None
    """Itself, if it has a model."""

    own_jobs: tuple[Job, ...]
    """One for each of its nodes. A turn begins with the first."""
    runs_beside_others = False
    """Then its nodes are in a subgraph, so that no member holds up another."""

    @abstractmethod
    def next_own_job(self, turn: Turn) -> Job | None:
        """Which of its nodes goes on with an unfinished turn. `None` while it waits on others."""

    @property
    def jobs(self) -> tuple[Job, ...]:
        """One for each of its nodes in its team's graph."""
        return ("subgraph",) if self.runs_beside_others else self.own_jobs

    def next_job(self, turn: Turn) -> Job | None:
        return "subgraph" if self.runs_beside_others else self.next_own_job(turn)

    def agents(self) -> Iterator[BoundAgent]:
        """Each agent that it is, or holds."""
        return iter(())


class BoundTeam(BoundMember):
    spec: TeamSpec
    own_jobs = ("subgraph",)

    def __init__(
        self, spec: TeamSpec, outer: BoundTeam | None = None, recall: Recall | None = None
    ) -> None:
        self.spec = spec
        self.as_team = self
        self.recall = recall
        self.outermost: BoundTeam = outer.outermost if outer else self
        self.chain: tuple[TeamSpec, ...] = (*outer.chain, spec) if outer else (spec,)
        """The teams from the outermost down to this one."""
        self.path = tuple(team.name for team in self.chain)
        self.limits: Limits | None = spec.given["limits"] if outer else spec.limits
        self.model: Model | None = outer.model if outer else None
        if spec.model is not None:
            self.model = resolve_model(spec.model)
        self.lead = spec.lead.name if spec.lead else None
        self.skips_failed_items: bool = getattr(spec.mode, "skip_failed", False)
        self.members = tuple(member.name for member in spec.members)
        self.parts = {part.name: self._bind(part) for part in spec.parts}
        """Its lead and its members, by name."""

    def _bind(self, part: AnyMember) -> BoundMember:
        match part:
            case TeamSpec():
                return BoundTeam(part, self, self.recall)
            case AgentSpec():
                return BoundAgent(part, self)
            case Member():
                return BoundFunction(part, self)

    def next_own_job(self, turn: Turn) -> Job | None:
        return "subgraph"

    def agents(self) -> Iterator[BoundAgent]:
        for part in self.parts.values():
            yield from part.agents()

    def find(self, path: Path) -> BoundMember | None:
        """The first name is not compared, since a thread may be replayed on a renamed team."""
        return self._inside.get(path[len(self.path) :])

    @cached_property
    def _inside(self) -> dict[Path, BoundMember]:
        found: dict[Path, BoundMember] = {(): self}
        for name, part in self.parts.items():
            inner = part.as_team._inside if part.as_team else {(): part}
            found |= {(name, *path): member for path, member in inner.items()}
        return found

    def find_team(self, path: Path) -> BoundTeam | None:
        found = self.find(path)
        return found.as_team if found else None

    def find_agent(self, path: Path) -> BoundAgent | None:
        found = self.find(path)
        return found.as_agent if found else None

    @cached_property
    def default_model(self) -> Model:
        return resolve_model(default_model())

    @cached_property
    def reviewer(self) -> BoundAgent:
        """The lead, as it is when it checks a result."""
        assert self.spec.lead
        return BoundAgent(self.spec.lead, self, reviewing=True)

    @cached_property
    def redact(self) -> Redact | None:
        return redactor_of(self.spec)

    @cached_property
    def uses_recall(self) -> bool:
        return any(part.memory or part.knowledge for _, part in self.spec.walk())

    def check_models(self, run_limits: Limits | None = None) -> None:
        """Every agent has a model, and a price wherever a limit counts cost."""
        for agent in self.agents():
            given = [run_limits, *(team.given["limits"] for team in agent.team.chain)]
            counts_cost = any(limits and limits.cost is not None for limits in given)
            for model in filter(None, (agent.model, agent.planner)):
                if counts_cost and not model.has_price():
                    raise DefinitionError(
                        f"A cost limit needs the price of {model.name}, which is not known. "
                        "Give the model `price=`, or limit tokens instead."
                    )


class BoundFunction(BoundMember):
    """One node does its whole turn, so it holds up nobody, and needs no subgraph."""

    spec: Member
    own_jobs = ("function",)

    def __init__(self, member: Member, team: BoundTeam) -> None:
        self.spec = member
        self.path = (*team.path, member.name)

    def next_own_job(self, turn: Turn) -> Job | None:
        return "function"


class BoundAgent(BoundMember):
    spec: AgentSpec

    def __init__(self, agent: AgentSpec, team: BoundTeam, *, reviewing: bool = False) -> None:
        self.spec = agent
        self.as_agent = self
        self.team = team
        self.path = (*team.path, agent.name)
        self.is_lead = agent.name == team.lead
        self.reviewing = reviewing
        self.targets = team.spec.choices[agent.name]
        """Whom its model may pass work to."""
        self.member_targets = [target for target in self.targets if target != USER]
        self.control = self._control()
        self._model = team.model if agent.model is None else resolve_model(agent.model)
        self._planner = None
        if not isinstance(agent.reasoning, bool | None):
            self._planner = resolve_model(agent.reasoning)
        self.own_jobs = ("model", "tools") if self.has_tools else ("model",)
        self.runs_beside_others = team.spec.mode.parallel and not self.is_lead
        self._check_tool_names()
        self._check_knowledge()

    def next_own_job(self, turn: Turn) -> Job | None:
        if self.has_tools and self.waiting_calls(turn):
            return "tools"
        calls = turn.replies[-1].calls if turn.replies else ()
        awaits_members = any(call.delegations and not call.is_complete for call in calls)
        return None if awaits_members else "model"

    def waiting_calls(self, turn: Turn) -> list[Call]:
        """The calls to its own tools that have no result yet."""
        calls = turn.replies[-1].calls if turn.replies else ()
        return [call for call in calls if not call.is_dealt_with and call.name not in self.controls]

    def agents(self) -> Iterator[BoundAgent]:
        yield self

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
    def chain(self) -> Sequence[AgentSpec | TeamSpec]:
        """Its teams, the outermost first, and then itself. Rules and tool hooks come from all."""
        return (*self.team.chain, self.spec)

    def _control(self) -> Control | None:
        mode = self.team.spec.mode
        if not self.targets:
            return None
        if self.reviewing:
            return "route"
        return mode.lead_tools if self.is_lead and not mode.models_choose else "handoff"

    @cached_property
    def controls(self) -> dict[str, Json]:
        """The definitions of the tools that the team itself answers, by name."""
        definitions = []
        match self.control:
            case "delegate":
                definitions = [templates.delegate_tool(self.member_targets)]
            case "route":
                definitions = [templates.route_tool(self.member_targets)]
            case "plan":
                definitions = templates.board_tools(self.member_targets)
        if self.control == "handoff":
            definitions.append(templates.handoff_tool(self.targets))
        elif self.control and USER in self.targets:
            definitions.append(templates.handoff_tool([USER]))
        if not self.is_lead and self.team.spec.mode.offers_report:
            definitions.append(templates.REPORT_TOOL)
        return {definition["function"]["name"]: definition for definition in definitions}

    @cached_property
    def remembers(self) -> bool:
        return any(part.memory for part in self.chain)

    @cached_property
    def screens_context(self) -> bool:
        """Whether a nested team around it has pre-hooks or, outside a review, it has."""
        parts = self.team.chain if self.reviewing else self.chain
        return any(part.hooks.pre for part in parts[1:])

    @property
    def knowledge(self) -> list[Any]:
        return [source for part in self.chain for source in part.knowledge]

    @cached_property
    def has_tools(self) -> bool:
        return bool(self.spec.tools or self.remembers or self.knowledge)

    def memory_scope(self) -> Json:
        assert self.team.recall
        agent = self.spec.memory_owner
        return {"team": self.path[0], "agent": agent, "user_id": self.team.recall[1]}

    @cached_property
    def tools(self) -> dict[str, Tool]:
        """All that it can call, though some are offered only once they are needed."""
        return {tool.name: tool for tool in (*self.offered_tools, *self.boxed_tools, self.reader)}

    @cached_property
    def boxed_tools(self) -> list[BoxedTool]:
        return [tool for tool in self.spec.tools if isinstance(tool, BoxedTool)]

    @cached_property
    def reader(self) -> Tool:
        """The tool with which it reads what it was not shown whole."""
        is_taken = any(tool.name == READ_RESULT for tool in self.spec.tools)
        return reader_tool(OTHER_NAME if is_taken else READ_RESULT)

    def is_lookup(self, name: str) -> bool:
        """Whether this is `read_result` or `find_tools`, which read only the thread and team."""
        return name == self.reader.name or (name == "find_tools" and bool(self.boxed_tools))

    @cached_property
    def offered_tools(self) -> list[Tool]:
        """Those that every request has."""
        tools = [tool for tool in self.spec.tools if not isinstance(tool, BoxedTool)]
        if self.boxed_tools:
            from teamgraph.recall.tool_search import search_tool

            tools.append(search_tool(self.boxed_tools))
        if self.team.recall:
            from teamgraph.recall.knowledge import knowledge_tool
            from teamgraph.recall.memory import memory_tools

            db, _ = self.team.recall
            if self.remembers:
                tools += memory_tools(db, **self.memory_scope())
            if self.knowledge:
                tools.append(knowledge_tool(db, self.knowledge))
        return tools

    def _check_tool_names(self) -> None:
        if not self.spec.tools:
            return
        given = set(self.controls)
        if self.remembers:
            given |= {"remember", "forget"}
        if self.knowledge:
            given.add("search_knowledge")
        if self.boxed_tools:
            given.add("find_tools")
        if self.is_lead and self.team.spec.mode.review:
            given.add("delegate")
        if clash := first_clash([*given, *(tool.name for tool in self.spec.tools)]):
            raise DefinitionError(
                f"The tool {clash[0]!r} of {self.spec.name!r} clashes with the one that "
                f"{self.team.spec.name!r} gives it. Rename it with tool(function, name=...)."
            )

    def _check_knowledge(self) -> None:
        for source in self.knowledge:
            from teamgraph.recall.knowledge import check_knowledge

            check_knowledge(source)

    @cached_property
    def instructions(self) -> list[Any]:
        """Texts and functions. A team with no lead gives its instructions to every member."""
        shared = None if self.team.lead else self.team.spec.given["instructions"]
        return [part for part in (shared, self.spec.instructions) if part]

    @cached_property
    def fixed_prompt(self) -> Prompt | None:
        """The prompt, unless some instruction is a function."""
        if any(map(callable, self.instructions)):
            return None
        return self.prompt_with([instructions_text(part) for part in self.instructions])

    def prompt_with(self, instructions: list[str]) -> Prompt:
        team, agent = self.team.spec, self.spec
        output = None if self.reviewing else agent.output
        role = agent.role
        if not role and self.is_lead:
            role = team.role
        at_table = bool(team.mode.reads_mentions and self.targets and not self.reviewing)
        roles = {part.name: part.role for part in team.parts if part.name in self.targets}
        profile = Profile(
            name=agent.name,
            team=team.name if team.mode.offers_report else "",
            role=role,
            job=self._job_as_lead(),
            at_table=at_table,
            members_see_thread=team.history.turns > 0,
            roles=roles,
            instructions=instructions,
            schema=output.definition["schema"] if output else None,
        )
        tools = [*(tool.definition for tool in self.offered_tools), *self.controls.values()]
        # Not in the profile, so that a replay does not need today's skills to be that day's.
        of_tools = filter(None, (tool.signature.for_prompt for tool in self.tools.values()))
        return Prompt("\n\n".join([profile.system_prompt(), *of_tools]), tools, profile=profile)

    def _job_as_lead(self) -> str | None:
        mode = self.team.spec.mode
        if not self.is_lead or mode.models_choose:
            return None
        if self.reviewing:
            return "review"
        return mode.lead_tools or "merge"
