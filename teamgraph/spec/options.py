"""The options that agents and teams share: their types, and how their values are read."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

from typing_extensions import TypeAliasType, TypedDict

from teamgraph.errors import DefinitionError
from teamgraph.spec.annotations import written_signature
from teamgraph.spec.context import RunContext
from teamgraph.spec.hooks import Hooks
from teamgraph.spec.inferred import MixedList
from teamgraph.spec.names import first_clash
from teamgraph.spec.rules import Rules
from teamgraph.spec.tool import Tool
from teamgraph.spec.tool_lists import Toolkit, ToolList, list_tools
from teamgraph.state.values import storable

if TYPE_CHECKING:
    from langchain_core.documents import Document
    from langchain_core.runnables import Runnable

    from teamgraph.checkpoints.connect import Location
    from teamgraph.checkpoints.store import Store
    from teamgraph.models.resolve import ModelLike
    from teamgraph.recall.knowledge import Knowledge

_Text = str | Sequence[str] | None
Instructions = _Text | Callable[[RunContext], _Text | Awaitable[_Text]]
Tools = ToolList | Toolkit | Callable[[RunContext], ToolList | Awaitable[ToolList]]

# These are quoted, since their classes are slow to import or belong to a higher layer.
ModelSource = TypeAliasType("ModelSource", "ModelLike | None")
"""A model, or `None` for the one that would be inherited."""
_Searchable = TypeAliasType("_Searchable", "Knowledge | Runnable[str, list[Document]]")
KnowledgeSource = _Searchable | Sequence[_Searchable] | MixedList | None


class SharedKeywords(TypedDict, total=False):
    """The keywords that both `Agent` and `Team` take."""

    role: str
    instructions: Instructions
    model: ModelSource
    tools: Tools
    rules: Rules | None
    reasoning: bool | ModelSource
    hooks: Hooks | None
    memory: bool
    knowledge: KnowledgeSource
    store: Location | Store


class SharedOptions(SharedKeywords, total=False):
    """The arguments that both `Agent` and `Team` take."""

    name: str


def instructions_text(instructions: object) -> str:
    if instructions is None or isinstance(instructions, str):
        return str(storable(instructions or ""))
    if isinstance(instructions, list | tuple) and all(isinstance(i, str) for i in instructions):
        return str(storable("\n".join(instructions)))
    raise DefinitionError(
        f"Instructions are text, a list of texts or a function of the RunContext, "
        f"not {instructions!r}."
    )


def is_factory(value: object) -> TypeGuard[Callable[[RunContext], Any]]:
    """Whether `tools=` or `members=` is a function of the `RunContext`."""
    return callable(value) and not isinstance(value, Tool) and not hasattr(value, "tools")


def read_tools(tools: Tools | None, owner: str) -> tuple[tuple[Tool, ...], bool]:
    """The tools that are known now, and whether more will be known once a run starts."""
    if tools is None:
        return (), False
    if is_factory(tools):
        if not takes_only_context(tools):
            raise DefinitionError(
                f"`tools` of {owner!r} must be a list, or a function of the RunContext."
            )
        return (), True
    found, listed_later = list_tools([tools])
    found = _joined(found)
    clash = first_clash(tool.name for tool in found)
    if clash:
        raise DefinitionError(
            f"{owner!r} has two tools named {clash[0]!r}. Rename one with tool(function, name=...)."
        )
    return tuple(found), bool(listed_later)


def _joined(tools: list[Tool]) -> list[Tool]:
    """Two folders of skills, for one, give one tool."""
    kept: list[Tool] = []
    places: dict[str, int] = {}
    for tool in tools:
        place = places.setdefault(tool.name, len(kept))
        both = kept[place].joined_with(tool) if place < len(kept) else None
        if both:
            kept[place] = both
        else:
            kept.append(tool)
    return kept


def takes_only_context(function: Callable[..., Any]) -> bool:
    """Tells a function that lists tools from a tool that was given without a list."""
    parameters = written_signature(function).parameters.values()
    required = [p for p in parameters if p.default is p.empty]
    if not parameters or len(required) > 1:
        return False
    annotations = [str(p.annotation) for p in required if p.annotation is not p.empty]
    return all("Context" in text or "Any" in text for text in annotations)
