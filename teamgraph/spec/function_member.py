"""Members that are not agents: functions, LangChain runnables and remote agents."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from teamgraph.errors import DefinitionError
from teamgraph.spec.annotations import is_context, with_type, written_signature
from teamgraph.spec.assignment import Assignment
from teamgraph.spec.context import RunContext
from teamgraph.spec.member import MemberSpec
from teamgraph.spec.names import check_name
from teamgraph.spec.output import OutputSchema
from teamgraph.spec.tool import Tool
from teamgraph.state.values import storable

if TYPE_CHECKING:
    from teamgraph.spec.team import MemberSource

_KINDS = (
    "A member is an Agent, a Team, a function that takes an Assignment, a LangChain Runnable "
    "such as a compiled graph, or a RemoteAgent"
)
_GIVE_TO_AN_AGENT = "Give it to an agent, with Agent(name, {option}=...)."


class Member(MemberSpec):
    """A function, a runnable or a remote agent, with the name and role that it has in a team.

    Any of those can be listed in `members` as it is. Wrap it only to give it these options.

    Args:
        thing: A sync or async function that takes an `Assignment`, and a `RunContext` if it wants
            one. Or a LangChain runnable that gets and gives `{"messages": [...]}`, or a
            `RemoteAgent`.
        name: By default, the thing's own. A lambda needs one.
        role: One line on what it is for. By default, the first paragraph of a function's docstring.
        idempotent: It is safe to run twice, so nobody is asked after a crash or in a fork.

    Examples:
        >>> from teamgraph import Member, Team
        >>> count = Member(lambda given: len(given.task.split()), name="count")
        >>> Team("desk", [count], mode="pipeline").run("one two three").output
        3
    """

    def __init__(
        self,
        thing: MemberSource,
        *,
        name: str | None = None,
        role: str | None = None,
        idempotent: bool = False,
    ) -> None:
        if isinstance(thing, Member):
            name, role = name or thing.name, role or thing.role
            thing, idempotent = thing.thing, idempotent or thing.idempotent
        if not isinstance(thing, MemberSpec):
            _check_kind(thing)
        if not isinstance(role, str | None) or not isinstance(idempotent, bool):
            raise DefinitionError("A member's `role` is text, and `idempotent` is True or False.")
        self.thing: Any = thing
        self.idempotent: bool = idempotent
        self.is_runnable = _is_a(thing, "langchain_core.runnables.base", "Runnable")
        self.name = _name_of(thing) if name is None else name
        check_name(self.name)
        self.role = storable(_role_of(thing) if role is None else role)
        self.output: OutputSchema | None = None
        """From the function's return annotation, so that any process can rebuild its output."""
        self._parameters: list[inspect.Parameter] = []
        if callable(thing) and not self.is_runnable:
            self._parameters = _parameters_of(thing, self.name)
            self.output = _returned_by(thing)

    @property
    def as_function(self) -> Member:
        return self

    def bind(self, assignment: Assignment, ctx: RunContext) -> inspect.BoundArguments:
        """The arguments that the function takes."""
        given = {p.name: ctx if is_context(p.annotation) else assignment for p in self._parameters}
        bound = written_signature(self.thing).bind_partial()
        bound.arguments.update(given)
        return bound


def _is_a(thing: object, module: str, name: str) -> bool:
    """Without importing the module: if nobody has, the thing cannot be of its class."""
    return module in sys.modules and isinstance(thing, getattr(sys.modules[module], name))


def _check_kind(thing: Any) -> None:
    advice = _advice_for(thing)
    if advice is not None:
        raise DefinitionError(f"{_KINDS}, not {thing!r:.100}. {advice}".strip())


def _advice_for(thing: Any) -> str | None:
    """What would do in place of something that cannot be a member. `None` if it can."""
    if isinstance(thing, Tool) or _is_a(thing, "langchain_core.tools.base", "BaseTool"):
        return "That is a tool. " + _GIVE_TO_AN_AGENT.format(option="tools")
    is_model = _is_a(thing, "teamgraph.models.base", "Model")
    if is_model or _is_a(thing, "langchain_core.language_models.base", "BaseLanguageModel"):
        return "That is a model. " + _GIVE_TO_AN_AGENT.format(option="model")
    if _is_a(thing, "langchain_core.retrievers", "BaseRetriever"):
        return "That is a retriever. " + _GIVE_TO_AN_AGENT.format(option="knowledge")
    if _is_a(thing, "langgraph.graph.state", "StateGraph"):
        return "Compile it first, with .compile()."
    if _is_a(thing, "langchain_core.runnables.base", "Runnable"):
        return None
    if isinstance(thing, str):
        return "Make one of it, with RemoteAgent(url) or Agent(name)."
    if inspect.isclass(thing):
        return "That is a class. Give an instance of it."
    if inspect.isgeneratorfunction(thing) or inspect.isasyncgenfunction(thing):
        return "Return the result, and tell of progress with ctx.progress(text)."
    if isinstance(thing, list | tuple):
        return "Make a Team of those members, or add them one by one."
    if not callable(thing):
        return "Call it from a function, such as: def name(assignment: Assignment) -> str."
    return None


def _name_of(thing: Any) -> str:
    if isinstance(thing, functools.partial):
        return _name_of(thing.func)
    name = getattr(thing, "name", None) or getattr(thing, "__name__", type(thing).__name__)
    if name == "<lambda>":
        raise DefinitionError("A lambda has no name. Give it one, with Member(function, name=...).")
    return str(name)


def _role_of(thing: Any) -> str:
    if isinstance(thing, functools.partial):
        return _role_of(thing.func)
    role = getattr(thing, "role", None)
    if isinstance(role, str):
        return role
    if _is_a(thing, "langchain_core.runnables.base", "Runnable"):
        return ""  # its docstring is LangChain's
    first_paragraph = inspect.cleandoc(thing.__doc__ or "").partition("\n\n")[0]
    return " ".join(first_paragraph.split())


def _parameters_of(function: Callable[..., Any], name: str) -> list[inspect.Parameter]:
    """Those that get the assignment or the context. With no types, they come in that order."""
    try:
        written = list(written_signature(function).parameters.values())
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"{_KINDS}, not {function!r}. {error}") from error
    filled: list[inspect.Parameter] = []
    for parameter in written:
        has_assignment = any(not is_context(other.annotation) for other in filled)
        has_context = any(is_context(other.annotation) for other in filled)
        is_untyped = parameter.annotation is parameter.empty
        is_required = parameter.default is parameter.empty
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if is_context(parameter.annotation) or "Assignment" in str(parameter.annotation):
            filled.append(parameter)
        elif is_untyped and not has_context and parameter.name == "ctx":
            filled.append(parameter.replace(annotation=RunContext))
        elif not is_required:
            continue
        elif not has_assignment and (is_untyped or parameter.annotation in (Any, "Any")):
            filled.append(parameter)
        elif is_untyped and not has_context:
            filled.append(parameter.replace(annotation=RunContext))
        else:
            raise DefinitionError(
                f"The member {name!r} cannot be given {parameter.name!r}. A function member takes "
                "an Assignment, and a RunContext if it wants one. If this is a tool, give it to "
                "an agent, with Agent(name, tools=...)."
            )
    return filled


def _returned_by(function: Callable[..., Any]) -> OutputSchema | None:
    """`None` if the annotation says nothing that pydantic can use. The value then tells."""
    annotation = written_signature(function).return_annotation
    returned = inspect.Parameter("result", inspect.Parameter.KEYWORD_ONLY, annotation=annotation)
    try:
        kind = with_type(returned, function).annotation
        if kind in (returned.empty, None, str, Any):
            return None
        return OutputSchema.of(kind)
    except ValueError:
        return None
