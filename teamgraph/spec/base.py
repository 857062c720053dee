"""The base class of agents and teams."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self, TypeVar, cast

from teamgraph.errors import DefinitionError, refuse_unknown
from teamgraph.spec.hooks import Hooks
from teamgraph.spec.member import MemberSpec, TeamOnlyMemory
from teamgraph.spec.names import check_name
from teamgraph.spec.options import SharedOptions
from teamgraph.spec.rules import Rules
from teamgraph.state.values import storable

T = TypeVar("T")


class Definition(MemberSpec):
    """A member that is built from options, and cannot be changed once its constructor has ended."""

    given: SharedOptions
    """The constructor's arguments, with no defaults filled in for `None`."""
    _is_frozen = False

    def __init__(self, options: SharedOptions) -> None:
        check_name(options["name"])
        self.given = given = _read_only_copy(options)
        self.name = given["name"]
        self.model = given["model"]
        self.role = storable(self._checked("role", given["role"], str) or "")
        self.rules = self._checked("rules", given["rules"], Rules) or Rules()
        self.hooks = self._checked("hooks", given["hooks"], Hooks) or Hooks()
        memory: object = given["memory"]
        if isinstance(memory, TeamOnlyMemory):
            self.memory_owner = memory
        elif self._checked("memory", memory, bool):
            self.memory_owner = self.name
        self.memory = bool(memory)
        if isinstance(given["knowledge"], tuple):
            self.knowledge = given["knowledge"]
        elif given["knowledge"] is not None:
            self.knowledge = (given["knowledge"],)

    def with_options(self, **changes: Any) -> Self:
        """A copy with its own arguments changed. Those inside it stay as they are."""
        refuse_unknown(changes, self.given, DefinitionError, "There is no option")
        arguments: dict[str, Any] = {**self.given, **changes}
        return type(self)(**arguments)

    def _checked(self, option: str, value: object, kind: type[T]) -> T | None:
        if value is not None and not isinstance(value, kind):
            wanted = "an Agent" if option == "lead" else f"a {kind.__name__}"
            raise DefinitionError(f"`{option}` of {self.name!r} must be {wanted}, not {value!r}.")
        return value

    def _freeze(self) -> None:
        self._is_frozen = True

    def __setattr__(self, name: str, value: object) -> None:
        if self._is_frozen:
            raise self._cannot_change(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise self._cannot_change(name)

    def _cannot_change(self, name: str) -> AttributeError:
        return AttributeError(f"{self!r} cannot be changed. Use replace({name}=...) for a copy.")

    def __deepcopy__(self, _: object) -> Self:
        return self


def _read_only_copy(options: SharedOptions) -> SharedOptions:
    """A copy that later changes to the caller's lists cannot reach."""
    copy = {option: _list_as_tuple(value) for option, value in options.items()}
    handoffs = copy.get("handoffs")
    if isinstance(handoffs, Mapping):
        copy["handoffs"] = {sender: _list_as_tuple(to) for sender, to in handoffs.items()}
    return cast(SharedOptions, MappingProxyType(copy))


def _list_as_tuple(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value
