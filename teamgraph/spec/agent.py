"""One agent."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from teamgraph.spec.base import Definition
from teamgraph.spec.context import RunContext
from teamgraph.spec.hooks import Hooks
from teamgraph.spec.options import (
    Instructions,
    ModelSource,
    SharedOptions,
    Tools,
    instructions_text,
    read_tools,
)
from teamgraph.spec.output import OutputSchema
from teamgraph.spec.rules import Rules
from teamgraph.spec.tool import Tool


class AgentOptions(SharedOptions):
    """The arguments of `Agent`."""

    output_schema: Any
    store: Any


class AgentSpec(Definition):
    """A model with instructions and tools. It can be in any number of teams.

    Args:
        name: What leads, other members and people call it.
        role: One line on what it is for. Those who may hand work to it read this.
        instructions: Text, a list of texts, or a sync or async function of the `RunContext`.
        model: Without one, it takes its team's.
        tools: Functions, tools and toolkits, or a function of the `RunContext` that lists them.
        rules: Its own rules, on top of its teams'.
        output_schema: A type that each of its results must be.
        reasoning: Plan before acting: `True`, or the model that plans.
        hooks: Run around each of its turns and tool calls.
        memory: Remember facts of its own, across threads and teams.
        knowledge: `Knowledge([paths])`, a LangChain retriever, or a list of these.
        store: Where its threads go when it is run alone, as for a `Team`. In a team it is not used.

    Example:
        writer = Agent("writer", role="Drafts replies", tools=[look_up])
    """

    given: AgentOptions
    instructions: str | Callable[[RunContext], Any]
    tools: tuple[Tool, ...]
    output_schema: Any
    output: OutputSchema | None
    reasoning: ModelSource

    def __init__(
        self,
        name: str,
        *,
        role: str = "",
        instructions: Instructions = "",
        model: ModelSource = None,
        tools: Tools = (),
        rules: Rules | None = None,
        output_schema: Any = None,
        reasoning: bool | ModelSource = False,
        hooks: Hooks | None = None,
        memory: bool = False,
        knowledge: Any = None,
        store: Any = None,
    ) -> None:
        options = AgentOptions(
            name=name,
            role=role,
            instructions=instructions,
            model=model,
            tools=tools,
            rules=rules,
            output_schema=output_schema,
            reasoning=reasoning,
            hooks=hooks,
            memory=memory,
            knowledge=knowledge,
            store=store,
        )
        super().__init__(options)
        self.tools, self.is_dynamic = read_tools(tools, name)
        if callable(instructions):
            self.instructions = instructions
        else:
            self.instructions = instructions_text(instructions)
        self.output_schema = output_schema
        self.output = None if output_schema is None else OutputSchema.of(output_schema)
        self.reasoning = reasoning
        if not self.is_dynamic:
            self.rules.check_names(name, self.tools)
        self._finish()

    def _finish(self) -> None:
        self._freeze()

    @property
    def as_agent(self) -> AgentSpec:
        return self

    def all_tools(self) -> Iterator[Tool]:
        return iter(self.tools)
