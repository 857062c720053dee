"""What `tools=` may hold, and how toolkits and nested lists become one list of tools."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from typing_extensions import TypeAliasType

from teamgraph.background import is_async
from teamgraph.errors import DefinitionError
from teamgraph.spec.inferred import AnyFunction, MixedList
from teamgraph.spec.tool import Tool, as_tool, refuse_own_guards

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool


class HasTools(Protocol):
    @property
    def tools(self) -> object:
        """A list of tools, or a sync or async method that gives one."""


class GetsTools(Protocol):
    def get_tools(self) -> object:
        """As a LangChain toolkit has."""


Toolkit = HasTools | GetsTools
ToolSource = TypeAliasType(
    "ToolSource", "Callable[..., object] | BaseTool | Toolkit | list[Any] | tuple[Any, ...]"
)
"""A `Tool`, a function, a LangChain tool, a toolkit, or a list of these."""
ToolList = Sequence[ToolSource | AnyFunction] | MixedList
UncheckedTool = Any
"""What a team file names as a tool. `list_tools` refuses it if it is none."""


def list_tools(sources: Iterable[Any]) -> tuple[list[Tool], list[Callable[[], Any]]]:
    """The tools that can be listed now, and the async functions that list the others."""
    tools: list[Tool] = []
    later: list[Callable[[], Any]] = []
    for source in sources:
        if inspect.isclass(source) and (hasattr(source, "tools") or hasattr(source, "get_tools")):
            raise DefinitionError(f"{source.__name__} is a class. Write {source.__name__}().")
        refuse_own_guards(source)
        listing = _listing_of(source)
        if listing is None:
            tools.append(as_tool(source, None))
        elif callable(listing) and is_async(listing):
            later.append(listing)
        else:
            found, found_later = list_tools(listing() if callable(listing) else listing)
            tools += found
            later += found_later
    return tools, later


def _listing_of(source: object) -> Any:
    """A toolkit's tools, or its function that lists them. `None` for a single tool."""
    for attribute in ("tools", "get_tools"):
        listing = getattr(source, attribute, None)
        if listing is not None:
            return listing
    if isinstance(source, list | tuple):
        return source
    return None
