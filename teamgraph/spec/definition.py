"""What agents and teams have in common."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NoReturn, Self

from teamgraph.errors import DefinitionError, refuse_unknown
from teamgraph.spec.annotations import written_signature
from teamgraph.spec.context import RunContext
from teamgraph.spec.hooks import Hooks
from teamgraph.spec.rules import Rules
from teamgraph.spec.tool import Tool, ToolSource, list_tools
from teamgraph.state.values import USER, storable

Instructions = str | Sequence[str] | Callable[[RunContext], Any]
Tools = Sequence[ToolSource] | Callable[[RunContext], Sequence[Any] | Awaitable[Sequence[Any]]]
ModelSource = Any
"""A name such as `"openai:ID"`, a model from `teamgraph.models`, or a LangChain one."""

MAX_NAME = 100


class Definition:
    """An immutable agent or team."""

    name: str
    role: str
    model: ModelSource
    rules: Rules
    hooks: Hooks
    memory: bool
    knowledge: tuple[Any, ...]
    is_dynamic: bool
    """Whether some member or tool is known only once a run starts."""
    given: Mapping[str, Any]
    """The constructor's arguments."""

    def _define(self, given: dict[str, Any]) -> None:
        name = given["name"]
        if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME:
            raise DefinitionError(f"A name is text of 1 to {MAX_NAME} characters, not {name!r}.")
        if (
            name != name.strip()
            or not name.replace("\N{ZWJ}", "").replace("\N{ZWNJ}", "").isprintable()
        ):
            raise DefinitionError(f"The name {name!r} has outer spaces or control characters.")
        given = {key: _frozen(key, value) for key, value in given.items()}
        self._set(name=name, given=MappingProxyType(given), model=given["model"])
        knowledge = given["knowledge"]
        if not isinstance(knowledge, tuple):
            knowledge = () if knowledge is None else (knowledge,)
        self._set(
            role=storable(self._option("role", str, "")),
            rules=self._option("rules", Rules, Rules()),
            hooks=self._option("hooks", Hooks, Hooks()),
            memory=self._option("memory", bool, False),
            knowledge=knowledge,
        )

    def _option(self, option: str, kind: type, default: Any) -> Any:
        value = self.given[option]
        if value is not None and not isinstance(value, kind):
            raise DefinitionError(
                f"`{option}` of {self.name!r} must be a {kind.__name__}, not {value!r}."
            )
        return default if value is None else value

    def _set(self, **values: Any) -> None:
        vars(self).update(values)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{self!r} cannot be changed. Use replace({name}=...) for a copy.")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def __deepcopy__(self, _: object) -> Self:
        return self

    def replace(self, **changes: Any) -> Self:
        """A copy with these arguments changed."""
        refuse_unknown(changes, self.given, DefinitionError, "There is no option")
        return type(self)(**{**self.given, **changes})


def _frozen(option: str, value: Any) -> Any:
    """A copy that later changes to the caller's lists cannot reach."""
    if option == "handoffs" and isinstance(value, Mapping):
        return {sender: _frozen("", targets) for sender, targets in value.items()}
    return tuple(value) if isinstance(value, list) else value


def instructions_text(instructions: object) -> str:
    if instructions is None or isinstance(instructions, str):
        return str(storable(instructions or ""))
    if isinstance(instructions, list | tuple) and all(isinstance(i, str) for i in instructions):
        return str(storable("\n".join(instructions)))
    raise DefinitionError(
        f"Instructions are text, a list of texts or a function of the RunContext, "
        f"not {instructions!r}."
    )


def is_factory(value: object) -> bool:
    """Whether `tools=` or `members=` is a function of the `RunContext`."""
    return callable(value) and not isinstance(value, Tool) and not hasattr(value, "tools")


def read_tools(tools: Tools | None, owner: str) -> tuple[tuple[Tool, ...], bool]:
    """The tools that are known now, and whether more will be known once a run starts."""
    if is_factory(tools):
        parameters = written_signature(tools).parameters.values()  # type: ignore[arg-type]
        needed = [p for p in parameters if p.default is p.empty]
        typed = [str(p.annotation) for p in needed if p.annotation is not p.empty]
        if (
            not parameters
            or len(needed) > 1
            or any("Context" not in t and "Any" not in t for t in typed)
        ):
            raise DefinitionError(
                f"`tools` of {owner!r} must be a list, or a function of the RunContext."
            )
        return (), True
    found, later = list_tools([] if tools is None else [tools])
    if twice := first_clash(tool.name for tool in found):
        raise DefinitionError(
            f"{owner!r} has two tools named {twice[0]!r}. Rename one with tool(function, name=...)."
        )
    return tuple(found), bool(later)


def first_clash(names: Iterable[str], key: Callable[[str], str] = str) -> tuple[str, str] | None:
    seen: dict[str, str] = {}
    for name in names:
        if key(name) in seen:
            return seen[key(name)], name
        seen[key(name)] = name
    return None


def loosely(name: str) -> str:
    """A name as a model may write it: any case, and any of space, `-` and `_` between words."""
    return " ".join(name.casefold().replace("-", " ").replace("_", " ").lstrip("@ ").split())


def find_name(written: object, names: Iterable[str]) -> str | None:
    wanted = loosely(written) if isinstance(written, str) else None
    names = tuple(names)
    return (
        str(written) if written in names else next((n for n in names if loosely(n) == wanted), None)
    )


def check_member_names(team: str, names: Sequence[str]) -> None:
    if clash := first_clash([USER, *names], loosely):
        if clash[0] == USER:
            raise DefinitionError(
                f"No member of {team!r} can be named {clash[1]!r}: that is the person's name in "
                "the handoff map. Rename it."
            )
        raise DefinitionError(
            f"{clash[0]!r} and {clash[1]!r} in {team!r} clash: they read alike. Rename one."
        )
