"""One agent."""

from collections.abc import Callable
from typing import Any

from teamgraph.spec.context import RunContext
from teamgraph.spec.definition import (
    Definition,
    Instructions,
    ModelSource,
    Tools,
    instructions_text,
    read_tools,
)
from teamgraph.spec.hooks import Hooks
from teamgraph.spec.output import OutputSchema
from teamgraph.spec.rules import Rules
from teamgraph.spec.tool import Tool


class Agent(Definition):
    """A model with instructions and tools. It can sit in any number of teams.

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
    """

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
    ) -> None:
        self._define({key: value for key, value in locals().items() if key != "self"})
        known_tools, is_dynamic = read_tools(tools, name)
        self._set(
            instructions=instructions
            if callable(instructions)
            else instructions_text(instructions),
            tools=known_tools,
            is_dynamic=is_dynamic,
            output_schema=output_schema,
            output=None if output_schema is None else OutputSchema.of(output_schema),
            reasoning=reasoning,
        )
        if not is_dynamic:
            self.rules.check_names(name, known_tools)
