"""One agent."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, Unpack, overload

from typing_extensions import TypeForm

from teamgraph.spec.base import Definition
from teamgraph.spec.context import RunContext
from teamgraph.spec.hooks import Hooks
from teamgraph.spec.options import (
    Instructions,
    KnowledgeSource,
    ModelSource,
    SharedKeywords,
    SharedOptions,
    Tools,
    instructions_text,
    read_tools,
)
from teamgraph.spec.output import OutputSchema
from teamgraph.spec.rules import Rules
from teamgraph.spec.tool import Tool
from teamgraph.state.results import Output
from teamgraph.state.values import Json

if TYPE_CHECKING:
    from teamgraph.checkpoints.connect import Location
    from teamgraph.checkpoints.store import Store


class AgentOptions(SharedOptions, total=False):
    """The arguments of `Agent`."""

    output_schema: object


class AgentSpec(Definition, Generic[Output]):
    """An agent's definition, without the means to run it."""

    given: AgentOptions
    instructions: str | Callable[[RunContext], Any]
    """What its model is told, as one text, or the function that writes it."""
    tools: tuple[Tool, ...]
    """Those of its tools that are known before a run starts."""
    output_schema: Any
    """What each of its results must be, as it was given."""
    output: OutputSchema | None
    reasoning: bool | ModelSource
    """Whether it plans before each turn, or the model that writes its plans."""

    @overload
    def __init__(
        self, name: str, *, output_schema: Json | None = None, **options: Unpack[SharedKeywords]
    ) -> None: ...
    @overload
    def __init__(
        self, name: str, *, output_schema: TypeForm[Output], **options: Unpack[SharedKeywords]
    ) -> None: ...
    def __init__(
        self,
        name: str,
        *,
        role: str = "",
        instructions: Instructions = "",
        model: ModelSource = None,
        tools: Tools = (),
        rules: Rules | None = None,
        output_schema: object = None,
        reasoning: bool | ModelSource = False,
        hooks: Hooks | None = None,
        memory: bool = False,
        knowledge: KnowledgeSource = None,
        store: Location | Store = None,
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
