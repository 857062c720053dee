"""Tools that a model looks up when it needs them, so that they cost no tokens until then."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from teamgraph.errors import DefinitionError
from teamgraph.spec.tool import Tool
from teamgraph.spec.tool_lists import Toolkit, ToolList, ToolSource, list_tools


@dataclass(frozen=True, eq=False)
class BoxedTool(Tool):
    """A tool that is offered only once `find_tools` has found it."""

    box_description: str = ""


class Toolbox:
    """Tools that are not offered to a model until its call to `find_tools` has found them.

    They cost no tokens until then. Rules, approvals and hooks hold for them as for any tool.

    Args:
        tools: Functions, tools, toolkits and MCP servers, as in an agent's `tools`.
        description: What the tools are for, so that the model knows when to look. By default it is
            told the words that their names share most.

    Examples:
        >>> from teamgraph import Agent, Toolbox
        >>> from teamgraph.testing import ScriptedModel
        >>> def refund(order: str) -> str:
        ...     return "Refunded."
        >>> model = ScriptedModel(["Hello."])
        >>> result = Agent("billing", tools=[Toolbox([refund])], model=model).run("Hi")
        >>> [offered["function"]["name"] for offered in model.requests[0].tools]
        ['find_tools']
    """

    def __init__(self, tools: ToolList | Toolkit, *, description: str = "") -> None:
        if not isinstance(description, str):
            raise DefinitionError(f"A Toolbox's description is text, not {description!r}.")
        self.sources: list[Any] = list(tools) if isinstance(tools, list | tuple) else [tools]
        self.description = description

    def __repr__(self) -> str:
        return f"Toolbox({self.sources!r})"

    def tools(self) -> list[ToolSource]:
        """Its tools, and toolkits for those that are listed when a run starts."""
        found, listed_later = list_tools(self.sources)
        later = [_ListedLater(listing, self.description) for listing in listed_later]
        return [*map(self._boxed, found), *later]

    def _boxed(self, tool: Tool) -> Tool:
        if tool.signature.for_prompt:  # as of skills: the prompt tells the model to call it
            return tool
        if isinstance(tool, BoxedTool) and tool.box_description:
            return tool
        options = {field.name: getattr(tool, field.name) for field in dataclasses.fields(Tool)}
        return BoxedTool(**options, box_description=self.description)


@dataclass(frozen=True)
class _ListedLater:
    listing: Callable[[], Any]
    description: str

    async def tools(self) -> Toolbox:
        return Toolbox(await self.listing() or (), description=self.description)
