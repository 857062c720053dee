"""The edits that calls make to one dict or list in `ctx.state`, each with the calls that own it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from teamgraph.state.user_state import Splice, is_number

if TYPE_CHECKING:
    from teamgraph.nodes.shared_state import StateSession

ABSENT = object()


@dataclass(slots=True, eq=False, kw_only=True)
class Edit(ABC):
    owners: set[StateSession] = field(default_factory=set)
    """The call that made it, and those that went on to change a value that it put in."""
    time: int = 0
    name: Any = None
    """The key at the top of `state` that it was made under."""

    @abstractmethod
    def apply(self, items: Any) -> None: ...


@dataclass(slots=True, eq=False)
class KeyEdit(Edit):
    key: Any
    before: Any
    after: Any
    follows_a_read: bool

    @property
    def is_addition(self) -> bool:
        """As `+=` is. It then holds without the other calls' additions."""
        was_a_number = self.before is ABSENT or is_number(self.before)
        return self.follows_a_read and was_a_number and is_number(self.after)

    def apply(self, items: dict[Any, Any]) -> None:
        current, before = _or_zero(items.get(self.key, ABSENT)), _or_zero(self.before)
        if self.after is ABSENT:
            items.pop(self.key, None)
        elif self.is_addition and is_number(current) and current != before:
            items[self.key] = current + (self.after - before)
        else:
            items[self.key] = self.after


@dataclass(slots=True, eq=False)
class ListEdit(Edit):
    splice: Splice

    def apply(self, items: list[Any]) -> None:
        self.splice.apply(items)


def _or_zero(value: Any) -> Any:
    return 0 if value is ABSENT else value
