"""Tools: functions that a model may call, and how each is guarded."""

from __future__ import annotations

import dataclasses
import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from functools import cached_property, partial
from typing import Any, overload

from teamgraph.background import is_async
from teamgraph.errors import DefinitionError, refuse_unknown, suggest
from teamgraph.spec import langchain_tools
from teamgraph.spec.annotations import written_signature
from teamgraph.spec.context import RunContext
from teamgraph.spec.signatures import Signature, signature_of
from teamgraph.state.values import Json, storable

Approval = bool | Callable[[RunContext, Json], bool | Awaitable[bool]]
ToolSource = Any
"""A `Tool`, a function, a LangChain tool, or a toolkit: any object that lists tools."""

_VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_VALID_CATEGORY = re.compile(r"[a-z0-9_-]+")  # "Payment" would look guarded, and not be
_LONGEST_TIMEOUT = timedelta(days=365_000).total_seconds()  # a `datetime` ends in the year 9999
_FOREIGN_GUARDS = (  # as the agents, tools and toolkits of other frameworks name them
    "needs_approval",
    "requires_approval",
    "requires_confirmation",
    "requires_confirmation_tools",
    "input_guardrails",
    "output_guardrails",
)


@dataclass(frozen=True, eq=False)
class Tool:
    """A function with its schema and guards. Make one with `@tool`; it stays callable."""

    name: str
    function: Callable[..., Any]
    signature: Signature = dataclasses.field(repr=False)
    _: KW_ONLY
    approval: Approval = False
    user_input: tuple[str, ...] = ()
    external: bool = False
    category: str | None = None
    idempotent: bool = False
    timeout: float | None = None

    def __post_init__(self) -> None:
        if not _VALID_NAME.fullmatch(self.name):
            raise DefinitionError(
                f"Providers refuse the tool name {self.name!r}. Use up to 64 letters, digits, "
                "'_' or '-', as in tool(function, name='look_up')."
            )
        if not (isinstance(self.approval, bool) or callable(self.approval)):
            raise DefinitionError(f"`approval` of {self.name!r} is True, False or a function.")
        if self.category is not None and not _VALID_CATEGORY.fullmatch(str(self.category)):
            raise DefinitionError(
                f"The category of {self.name!r} is one word in lower case, such as 'payment', "
                f"not {self.category!r}."
            )
        if self.timeout is not None and not self.timeout > 0:
            raise DefinitionError(f"The timeout of the tool {self.name!r} must be above zero.")
        parameters = self.signature.schema.get("properties", {})
        for field in self.user_input:
            if field not in parameters:
                raise DefinitionError(
                    f"user_input names {field!r}, which is not a parameter of {self.name!r}. "
                    + suggest(field, parameters)
                )

    @classmethod
    def from_schema(
        cls, name: str, description: str, schema: Json, function: Callable[..., Any], **guards: Any
    ) -> Tool:
        """A tool whose JSON Schema is given. `function` takes the arguments as keywords."""
        return cls(name, function, Signature.from_schema(description, schema), **guards)

    def joined_with(self, other: Tool) -> Tool | None:
        """One tool that does the work of this and of another of the same name, if one can."""
        return None

    @property
    def description(self) -> str:
        return self.signature.description

    @cached_property
    def parameters(self) -> Json:
        """The schema that the model sees: without the fields that a person fills in."""
        schema = dict(self.signature.schema)
        hidden = self.user_input
        if hidden:
            schema["properties"] = {
                k: v for k, v in schema["properties"].items() if k not in hidden
            }
            schema["required"] = [k for k in schema.get("required", ()) if k not in hidden]
        return schema

    @cached_property
    def definition(self) -> Json:
        return dict(storable(tool_definition(self.name, self.description, self.parameters)))

    def deadline(self, now: float) -> float | None:
        """When a wait for its result that begins now is given up, if ever."""
        if self.timeout is None or self.timeout > _LONGEST_TIMEOUT:
            return None
        return now + self.timeout

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, owner: object, _: type | None = None) -> Tool:
        """`@tool` on a method gives a tool that is bound to the instance."""
        if owner is None or not _is_unbound(self.function):
            return self
        return dataclasses.replace(self, function=self.function.__get__(owner))


def tool_definition(name: str, description: str, parameters: Json) -> Json:
    function: Json = {"name": name}
    if description:
        function["description"] = description
    function["parameters"] = parameters
    return {"type": "function", "function": function}


@overload
def tool(function: ToolSource, /, **options: Any) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    approval: Approval = False,
    user_input: str | Sequence[str] = (),
    external: bool = False,
    category: str | None = None,
    idempotent: bool = False,
    timeout: float | timedelta | None = None,
) -> Callable[[ToolSource], Tool]: ...
def tool(function: ToolSource = None, /, **options: Any) -> Tool | Callable[[ToolSource], Tool]:
    """Make a tool from a function or a LangChain tool, or change the options of a tool.

    Args:
        name: Replaces the function's name.
        description: Replaces its docstring.
        approval: Ask a person first: always, or when this function of `(ctx, arguments)` says so.
        user_input: Parameters that a person fills in. The model does not see them.
        external: The caller runs the tool, and answers with its result.
        category: A name for rules to match. `payment`, `password`, `send` and `delete` always ask.
        idempotent: Running it twice is harmless, so a call that was cut off is simply run again.
        timeout: Seconds after which the model is told that there was no result. For an
            `external` tool, that is when its requirement expires.

    Example:
        @tool(approval=True)
        def refund(order: str) -> str:
            '''Refund an order.'''
            return f"Refunded {order}."
    """
    if function is None:
        return lambda decorated: tool(decorated, **options)
    known = {field.name for field in dataclasses.fields(Tool) if field.kw_only}
    refuse_unknown(options, known | {"name", "description"}, DefinitionError, "@tool has no option")
    made = _as_tool(function, options.pop("name", None))
    description = options.pop("description", None)
    if description is not None:
        options["signature"] = dataclasses.replace(made.signature, description=description)
    fields = options.pop("user_input", None)
    if fields:
        options["user_input"] = (fields,) if isinstance(fields, str) else tuple(fields)
    if isinstance(options.get("timeout"), timedelta):
        options["timeout"] = options["timeout"].total_seconds()
    if not options:
        return made
    return dataclasses.replace(made, **options)


def _as_tool(source: ToolSource, name: str | None) -> Tool:
    if isinstance(source, Tool):
        return dataclasses.replace(source, name=name) if name else source
    _refuse_own_guards(source)
    if langchain_tools.is_langchain_tool(source):
        _refuse_hidden_tool(langchain_tools.function_of(source))
        return Tool(name or source.name, *langchain_tools.adapt(source))
    _refuse_hidden_tool(source)
    if not callable(source):
        raise DefinitionError(
            f"{source!r} is not a tool. Give a function, a LangChain tool, or an object whose "
            "`tools` lists them."
        )
    name = name or getattr(getattr(source, "func", source), "__name__", type(source).__name__)
    assert name is not None
    if inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source):
        raise DefinitionError(f"The tool {name!r} yields. A tool must return its result.")
    return Tool(name, source, signature_of(source, name, method=_is_unbound(source)))


def _is_unbound(function: Callable[..., Any]) -> bool:
    if not inspect.isfunction(function):
        return False
    return next(iter(written_signature(function).parameters), None) == "self"


def _refuse_own_guards(source: object) -> None:
    """Only an object's tools are taken from it, so whatever guards them there would be lost."""
    if inspect.isroutine(source) or isinstance(source, Tool | list | tuple):
        return
    from teamgraph.spec.hooks import Hooks
    from teamgraph.spec.member import MemberSpec
    from teamgraph.spec.rules import Rules

    if isinstance(source, MemberSpec):
        raise DefinitionError(
            f"{source!r} is not a tool. Put it in a team's `members`, where its instructions, "
            "rules and hooks apply."
        )
    guards = [
        name for name in ("rules", "hooks") if isinstance(getattr(source, name, 0), Rules | Hooks)
    ]
    guards += [name for name in _FOREIGN_GUARDS if getattr(source, name, None)]
    if guards:
        raise DefinitionError(
            f"The `{guards[0]}` of this {type(source).__name__} would guard nothing here. List its "
            "functions, and guard them with @tool(approval=True) or the agent's `rules`."
        )


def _refuse_hidden_tool(function: Any) -> None:
    """A wrapper calls the function inside a tool directly, past the tool's guards."""
    inner = inspect.unwrap(function)
    if isinstance(inner, partial):
        _refuse_hidden_tool(inner.func)
    elif isinstance(inner, Tool) and (
        inner.approval or inner.category or inner.user_input or inner.external or inner.timeout
    ):
        raise DefinitionError(
            f"The tool {inner.name!r} is wrapped in another function, which would skip its guards. "
            "Wrap the plain function, and apply @tool last."
        )


def list_tools(sources: Iterable[ToolSource]) -> tuple[list[Tool], list[Callable[[], Any]]]:
    """The tools that can be listed now, and the async functions that list the others."""
    tools: list[Tool] = []
    later: list[Callable[[], Any]] = []
    for source in sources:
        if inspect.isclass(source) and (hasattr(source, "tools") or hasattr(source, "get_tools")):
            raise DefinitionError(f"{source.__name__} is a class. Write {source.__name__}().")
        _refuse_own_guards(source)
        listing = _listing_of(source)
        if listing is None:
            tools.append(_as_tool(source, None))
        elif callable(listing) and is_async(listing):
            later.append(listing)
        else:
            found, found_later = list_tools(listing() if callable(listing) else listing)
            tools += found
            later += found_later
    return tools, later


def _listing_of(source: ToolSource) -> Any:
    """A toolkit's tools, or its function that lists them. `None` for a single tool."""
    for attribute in ("tools", "get_tools"):
        listing = getattr(source, attribute, None)
        if listing is not None:
            return listing
    if isinstance(source, list | tuple):
        return source
    return None
