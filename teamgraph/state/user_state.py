"""The user's `state`: which values it may hold, and the log of the changes that steps make."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from teamgraph.errors import InvalidInput
from teamgraph.state.keys import Key, Position
from teamgraph.state.values import Json, from_json, storable, to_bytes

MAX_DEPTH = 100
_LONG_TEXT = 200
"""Of a text this long, only what is added is stored. A short one may be a new value by chance."""
KeyPath = tuple[str, ...]


def checked_copy(name: object, value: Any) -> Any:
    """A copy of `state[name]`. Raises `InvalidInput` unless it would be read back as it is.

    As in any text that is stored, a lone surrogate becomes U+FFFD.
    """
    try:
        _check_key(name)
        return _copy(value, MAX_DEPTH)
    except ValueError as problem:
        raise InvalidInput(
            f"state[{name!r}] cannot be saved: {problem}. `state` holds only JSON. Convert the "
            "value, or pass a live object as deps."
        ) from None


def _copy(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"it holds {value}")
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return float(value)
    if not isinstance(value, dict | list):
        raise ValueError(f"it holds a value of the type {type(value).__name__}")
    if depth == 0:
        raise ValueError(f"it nests more than {MAX_DEPTH} deep")
    # `list` and `dict` copy in one step, so another thread may go on changing the original.
    if isinstance(value, list):
        return [_copy(item, depth - 1) for item in list(value)]
    return {_check_key(key): _copy(item, depth - 1) for key, item in dict(value).items()}


def _check_key(key: object) -> str:
    if not isinstance(key, str):
        raise ValueError(f"the key {key!r} is not text")
    return str(storable(key))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


class Splice(NamedTuple):
    """An edit of a list: at `start`, some items give way to others."""

    start: int
    removed: list[Any]
    added: list[Any]

    @classmethod
    def between(cls, old: list[Any], new: list[Any], is_same: Callable[[Any, Any], bool]) -> Splice:
        start = _count_same(old, new, is_same)
        old, new = old[start:], new[start:]
        tail = _count_same(old[::-1], new[::-1], is_same)
        return cls(start, old[: len(old) - tail], new[: len(new) - tail])

    def apply(self, items: list[Any]) -> None:
        """Without another call's edits, the items may stand elsewhere, or be missing."""
        end = self.start + len(self.removed)
        if items[self.start : end] == self.removed:
            items[self.start : end] = self.added
            return
        added = list(self.added)
        for item in self.removed:
            if item in items:
                items.remove(item)
            elif item in added:  # it was only moved
                added.remove(item)
        items[self.start : self.start] = added


def _count_same(old: list[Any], new: list[Any], is_same: Callable[[Any, Any], bool]) -> int:
    return len(list(itertools.takewhile(bool, map(is_same, old, new))))


class Change(NamedTuple):
    """One edit. `path` is the keys from the top of `state` down."""

    action: Literal["set", "add", "extend", "splice", "delete"]
    path: list[str]
    value: Any = None

    def apply(self, state: Json) -> None:
        """In a fork, what it edits may be missing, and is then made."""
        *outer, name = self.path
        for key in outer:
            if not isinstance(state.get(key), dict):
                state[key] = {}
            state = state[key]
        if self.action == "delete":
            state.pop(name, None)
        elif self.action == "add" and is_number(state.get(name)):
            state[name] += self.value
        elif self.action == "splice":
            if not isinstance(state.get(name), list):
                state[name] = []
            Splice(*_clone(self.value)).apply(state[name])
        elif self.action == "extend" and type(state.get(name)) is type(self.value):
            state[name] += _clone(self.value)
        else:
            state[name] = _clone(self.value)


def changes_between(
    old: Json, new: Json, path: KeyPath = (), counters: Collection[KeyPath] = ()
) -> Iterator[Change]:
    """The edits that turn `old` into `new`. What stays in a list or text is not stored again.

    For the numbers at `counters`, the difference is stored.
    """
    for name in old:
        if name not in new:
            yield Change("delete", [*path, name])
    for name, value in new.items():
        if name not in old:
            yield Change("set", [*path, name], value)
        elif not _is_same(old[name], value):
            yield from _edits(old[name], value, (*path, name), counters)


def _edits(old: Any, new: Any, path: KeyPath, counters: Collection[KeyPath]) -> Iterator[Change]:
    if isinstance(old, dict) and isinstance(new, dict) and _keeps_its_order(old, new):
        yield from changes_between(old, new, path, counters)
    elif isinstance(old, list) and isinstance(new, list):
        yield _list_edit(old, new, path)
    elif _continues_a_long_text(old, new):
        yield Change("extend", list(path), new[len(old) :])
    elif path in counters and _has_exact_difference(old, new):
        yield Change("add", list(path), new - old)
    else:
        yield Change("set", list(path), new)


def _list_edit(old: list[Any], new: list[Any], path: KeyPath) -> Change:
    if _is_same(old, new[: len(old)]):
        return Change("extend", list(path), new[len(old) :])
    splice = Splice.between(old, new, _is_same)
    if new and len(splice.added) == len(new):
        return Change("set", list(path), new)
    return Change("splice", list(path), list(splice))


def _continues_a_long_text(old: Any, new: Any) -> bool:
    are_texts = isinstance(old, str) and isinstance(new, str)
    return are_texts and len(old) >= _LONG_TEXT and new.startswith(old)


def _has_exact_difference(old: Any, new: Any) -> bool:
    if not (is_number(old) and is_number(new)):
        return False
    try:
        return math.isfinite(new - old) and _is_same(old + (new - old), new)
    except OverflowError:
        return False


def _keeps_its_order(old: Json, new: Json) -> bool:
    kept = [key for key in old if key in new]
    return list(new)[: len(kept)] == kept


def _is_same(one: Any, other: Any) -> bool:
    return to_bytes(one) == to_bytes(other)  # in Python, 1 == 1.0 == True


def _clone(value: Any) -> Any:
    return from_json(to_bytes(value)) if isinstance(value, dict | list) else value


@dataclass(slots=True)
class Write:
    """What one step did to `state`."""

    key: Key
    version: int
    """Writes apply in this order. Format 1 has only 0, so its writes apply in the order asked."""
    changes: list[Change]

    @property
    def order(self) -> tuple[int, Position]:
        return self.version, self.key.position


@dataclass(slots=True)
class StateLog:
    """A run's `state`: as it was given, and each write since, in the order recorded.

    Runs share the values that they do not change, so a large `state` is not held once for each.
    """

    given: Json = field(default_factory=dict)
    writes: list[Write] = field(default_factory=list)
    version: int = 0
    """The highest among the writes."""
    latest: Json = field(init=False)
    """With all the writes. Read it with `current`."""
    _copied: set[KeyPath] = field(init=False, compare=False)
    """The dicts and lists of `latest` that are its own, and so may be changed in place."""

    def __post_init__(self) -> None:
        self._rebuild()

    def _rebuild(self) -> None:
        self.latest, self._copied = dict(self.given), set()
        for write in sorted(self.writes, key=lambda write: write.order):
            self._apply(write)

    def _apply(self, write: Write) -> None:
        for change in write.changes:
            self._copy_along(tuple(change.path))
            change.apply(self.latest)

    def _copy_along(self, path: KeyPath) -> None:
        outer: Any = self.latest
        for depth, key in enumerate(path, 1):
            if not (isinstance(outer, dict) and isinstance(outer.get(key), dict | list)):
                return
            if path[:depth] not in self._copied:
                self._copied.add(path[:depth])
                outer[key] = outer[key].copy()
            outer = outer[key]

    def add(self, write: Write) -> None:
        self.writes.append(write)
        if write.version > self.version:
            self.version = write.version
            self._apply(write)
        else:
            self._rebuild()

    def override(self, given: Json, removed: Collection[str] = ()) -> None:
        """Take the values that a caller gave, and drop the keys that they removed."""
        if not (given or removed):
            return
        kept = {name: value for name, value in self.given.items() if name not in removed}
        self.given = kept | given
        replaced = {*given, *removed}
        for write in self.writes:
            write.changes = [change for change in write.changes if change.path[0] not in replaced]
        self._rebuild()

    def after(self, writes: Iterable[Write]) -> Json:
        """A copy of `state` with just these writes."""
        state: Json = _clone(self.given)
        for write in sorted(writes, key=lambda write: write.order):
            for change in write.changes:
                change.apply(state)
        return state

    def current(self) -> Json:
        """A copy of `state` as it stands."""
        state: Json = _clone(self.latest) if self.latest else {}
        return state
