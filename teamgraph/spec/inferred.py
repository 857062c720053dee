"""The types that mypy gives to a list of unlike things, which our parameters must also take.

mypy does not infer a union for `tools = [look_up, Files()]`, but the items' nearest common class.
"""

from collections.abc import Sequence
from typing import Any, Never, Protocol


class MixedList(Protocol):
    """A list whose items are only known to be objects, or collections, as `["a", ("b",)]` is.

    A list of one wrong kind, such as a `list[str]`, does not match it.
    """

    def append(self, item: Sequence[Never], /) -> None: ...


class AnyFunction(Protocol):
    """An item of a list of functions whose signatures differ."""

    @property
    def __globals__(self) -> dict[str, Any]: ...


class AnyDefinition(Protocol):
    """An item of a list that has agents, teams and `Member`s together."""

    name: str
    role: str
