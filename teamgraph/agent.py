"""An agent that can also be run alone, as a team of one."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self, Unpack, overload

from typing_extensions import TypeForm

from teamgraph.graphs.modes.solo import Solo
from teamgraph.nodes.bound import BoundTeam
from teamgraph.spec.agent import AgentOptions, AgentSpec
from teamgraph.spec.options import SharedOptions
from teamgraph.spec.team import TeamOptions, TeamSpec
from teamgraph.state.results import Output, Wanted
from teamgraph.state.values import Json
from teamgraph.team_methods import TeamMethods


class Agent(TeamMethods[Output], AgentSpec[Output]):
    """A model with instructions and tools. Run it alone, or make it a member of any team.

    An agent cannot be changed once it is built, and building one needs no key or connection. Alone,
    it has all the methods of a `Team`: it runs as a team of one, with the default `Limits`. For a
    type checker, `Agent[T]` is an agent whose `result.output` is a `T`.

    Args:
        name: What leads, other members and people call it.
        role: One line on what it is for. Those who may hand work to it read this.
        instructions: What its model is told: text, a list of texts, or a sync or async function of
            the `RunContext`, which is called before each model call.
        model: A name such as `"openai:ID"`, a model from `teamgraph.models`, a LangChain chat
            model, or a list of these to try in order. By default, its nearest team's, or else the
            `DefaultModel`.
        tools: Functions, tools and toolkits. Or a sync or async function of the `RunContext` that
            lists them whenever a run starts or goes on.
        rules: Which of its tools must ask, or never run. They add to its teams' rules.
        output_schema: What each of its results must be: a type that pydantic can validate, or a
            JSON Schema. A result that does not fit is sent back twice, and then the turn fails.
        reasoning: Write a plan before each turn, at the cost of one step: `True`, or the model that
            writes it.
        hooks: Functions that run around each of its turns and tool calls.
        memory: Let it remember facts about each user, across threads and teams.
        knowledge: What it can search: a `Knowledge`, a LangChain retriever, or a list of these.
        store: Where its threads are kept when it runs alone: a path (SQLite), a `postgresql://`
            URL, or by default memory. In a team it is not used.

    Raises:
        DefinitionError: An argument cannot be used, two tools share a name, or a rule matches no
            tool.

    Examples:
        >>> from teamgraph import Agent
        >>> from teamgraph.testing import ScriptedModel
        >>> model = ScriptedModel(['["tides", "wind"]'])
        >>> planner = Agent("planner", model=model, output_schema=list[str])
        >>> planner.run("Name two sources of clean power").output
        ['tides', 'wind']
    """

    @overload
    def replace(self, **changes: Unpack[SharedOptions]) -> Self: ...
    @overload
    def replace(self, *, output_schema: Json | None, **changes: Unpack[SharedOptions]) -> Agent: ...
    @overload
    def replace(
        self, *, output_schema: TypeForm[Wanted], **changes: Unpack[SharedOptions]
    ) -> Agent[Wanted]: ...
    def replace(self, **changes: Unpack[AgentOptions]) -> Agent[Any]:
        """Make a copy with some arguments changed.

        Args:
            **changes: Any arguments of `Agent`.

        Returns:
            The copy. If its `store` is memory, it has none of this agent's threads.

        Examples:
            >>> from teamgraph import Agent
            >>> Agent("writer").replace(role="Drafts replies").role
            'Drafts replies'
        """
        return self.with_options(**changes)

    def _finish(self) -> None:
        self._use_store(self.given["store"])
        super()._finish()

    @cached_property
    def _bound(self) -> BoundTeam:  # type: ignore[override]
        options = TeamOptions(
            name=self.name,
            members=[self],
            mode=Solo(),
            model=None,
            lead=None,
            role=self.role,
            instructions="",
            tools=(),
            reasoning=False,
            handoffs=None,
            limits=None,
            rules=None,
            stop=None,
            history=None,
            hooks=None,
            memory=False,
            knowledge=None,
            store=self.store,
        )
        return BoundTeam(_TeamOfOne(**options))


class _TeamOfOne(TeamSpec):
    """Takes its options by name, so that a run can copy it once the agent's tools are listed."""

    def __init__(self, **options: Unpack[TeamOptions]) -> None:
        super().__init__(options, Solo())
