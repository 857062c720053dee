"""Tools: functions that a model may call, and how each is guarded."""

from __future__ import annotations

import dataclasses
import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Protocol, Self, Unpack, cast, overload

from typing_extensions import ParamSpec, TypedDict, TypeVar

from teamgraph.errors import DefinitionError, refuse_unknown, suggest
from teamgraph.spec import langchain_tools
from teamgraph.spec.annotations import written_signature
from teamgraph.spec.context import RunContext
from teamgraph.spec.signatures import Signature, signature_of
from teamgraph.state.values import Json, storable

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

P = ParamSpec("P", default=...)
R = TypeVar("R", covariant=True, default=Any)
Rest = ParamSpec("Rest")
Owner = TypeVar("Owner")

Approval = bool | Callable[[RunContext, Json], bool | Awaitable[bool]]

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


class Guards(TypedDict, total=False):
    """The keywords of `tool` that say how a tool is guarded."""

    approval: Approval
    user_input: str | Sequence[str]
    external: bool
    category: str | None
    idempotent: bool
    timeout: float | timedelta | None


class ToolOptions(Guards, total=False):
    """All the keywords of `tool`."""

    name: str | None
    description: str | None


@dataclass(frozen=True, eq=False)
class Tool(Generic[P, R]):
    """A function that a model may call, with its schema and guards. Make one with `tool`.

    It can still be called as the function was, which skips its guards. For a type checker it keeps
    the function's parameters and return type.
    """

    name: str
    """What the model calls it."""
    function: Callable[P, R]
    """The function that does the work."""
    signature: Signature = dataclasses.field(repr=False)
    _: KW_ONLY
    approval: Approval = False
    """Whether a person is asked first, or the function that says so for each call."""
    user_input: tuple[str, ...] = ()
    """The parameters that a person fills in."""
    external: bool = False
    """Whether the caller of the run makes the call, and gives its result."""
    category: str | None = None
    """The word by which `Rules` can name it, beside its name."""
    idempotent: bool = False
    """Whether running it twice is harmless."""
    timeout: float | None = None
    """Seconds after which the model is told that there was no result."""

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
        cls,
        name: str,
        description: str,
        schema: Json,
        function: Callable[..., Any],
        **guards: Unpack[Guards],
    ) -> Tool:
        """Make a tool from a JSON Schema, in place of a function's signature.

        Args:
            name: What the model calls it.
            description: What the model is told that it does.
            schema: The JSON Schema of an object, whose properties are the arguments. It may nest 64
                levels.
            function: A sync or async function that takes the arguments as keywords.
            **guards: As for `tool`, from `approval` to `timeout`.
        """
        return tool(cls(name, function, Signature.from_schema(description, schema)), **guards)

    def joined_with(self, other: Tool) -> Tool | None:
        """One tool that does the work of this and of another of the same name, if one can."""
        return None

    @property
    def description(self) -> str:
        """What the model is told that it does."""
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

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @overload
    def __get__(self, owner: None, _: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Tool[Concatenate[Owner, Rest], R], owner: Owner, _: type | None = None
    ) -> Tool[Rest, R]: ...
    @overload
    def __get__(self, owner: object, _: type | None = None) -> Self: ...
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


class ToolDecorator(Protocol):
    """What `tool(...)` gives when it has only options."""

    @overload
    def __call__(self, function: BaseTool, /) -> Tool: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Tool[P, R]: ...


@overload
def tool(function: BaseTool, /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> ToolDecorator: ...
def tool(function: object = None, /, **options: Unpack[ToolOptions]) -> Tool | ToolDecorator:
    """Make a tool from a function or a LangChain tool, or change the options of a tool.

    A plain function is already a tool, so this is needed only to give it options. The schema comes
    from the signature and the docstring, and pydantic validates the arguments. A parameter of type
    `RunContext` is filled in by the run, and hidden from the model.

    Args:
        function: A sync or async function or method, a LangChain tool, or a `Tool`. Without it,
            `tool(...)` gives a decorator.

    Keyword Args:
        name (str): Replaces the function's name: up to 64 letters, digits, `_` or `-`.
        description (str): Replaces its docstring.
        approval (bool | Callable): Ask a person first: always, or when this sync or async function
            of `(ctx, arguments)` says so. If that function raises, the person is asked. Off by
            default.
        user_input (str | Sequence[str]): Parameters that a person fills in. The model sees neither
            them nor their values.
        external (bool): The run pauses, and its caller makes the call and answers with the result.
            Off by default.
        category (str): A word in lower case, for `Rules` to match. `payment`, `password`, `send`
            and `delete` always ask.
        idempotent (bool): Running it twice is harmless, so a call that was cut off is simply run
            again, and a fork never asks about it. Off by default.
        timeout (float | timedelta): Seconds after which the model is told that there was no result.
            For an `external` tool, that is when its requirement expires. By default there is none.

    Returns:
        A `Tool`, which can still be called as the function was.

    Raises:
        DefinitionError: An option cannot be used, or the function's parameters give no schema.

    Examples:
        >>> from teamgraph import tool
        >>> @tool(approval=lambda ctx, arguments: arguments["amount"] > 20)
        ... def refund(order: str, amount: float) -> str:
        ...     '''Refund an order.'''
        ...     return f"Refunded {amount} for order {order}."
        >>> refund.description, refund.parameters["required"]
        ('Refund an order.', ['order', 'amount'])
        >>> refund("17", 5)
        'Refunded 5 for order 17.'
    """
    if function is None:
        return cast(ToolDecorator, partial(_with_options, options))
    return _with_options(options, function)


def _with_options(options: ToolOptions, function: object) -> Tool:
    refuse_unknown(options, ToolOptions.__optional_keys__, DefinitionError, "@tool has no option")
    changes: dict[str, Any] = dict(options)
    made = as_tool(function, changes.pop("name", None))
    description = changes.pop("description", None)
    if description is not None:
        changes["signature"] = dataclasses.replace(made.signature, description=description)
    fields = changes.pop("user_input", None)
    if fields:
        changes["user_input"] = (fields,) if isinstance(fields, str) else tuple(fields)
    if isinstance(changes.get("timeout"), timedelta):
        changes["timeout"] = changes["timeout"].total_seconds()
    if not changes:
        return made
    return dataclasses.replace(made, **changes)


def as_tool(source: Any, name: str | None) -> Tool:
    if isinstance(source, Tool):
        return dataclasses.replace(source, name=name) if name else source
    refuse_own_guards(source)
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


def refuse_own_guards(source: object) -> None:
    """Only an object's tools are taken from it, so whatever guards them there would be lost."""
    if inspect.isroutine(source) or isinstance(source, Tool | list | tuple):
        return
    from teamgraph.spec.hooks import Hooks
    from teamgraph.spec.member import MemberSpec
    from teamgraph.spec.rules import Rules

    if isinstance(source, MemberSpec) or getattr(source, "_is_member", False) is True:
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
