"""The dicts and lists in `ctx.state`. They note which call reads and which changes them."""

from __future__ import annotations

import functools
import operator
import sys
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self

from teamgraph.errors import TeamGraphError
from teamgraph.nodes.state_edits import ABSENT, Edit, KeyEdit, ListEdit
from teamgraph.state.user_state import Splice

if TYPE_CHECKING:
    from teamgraph.nodes.shared_state import SharedState, StateSession

_WHOLE = object()
"""In place of a key: all of a dict or list."""


class StaleState(TeamGraphError):
    """A call's write would have undone another call's change, or been lost to it."""

    def __init__(self, name: Any) -> None:
        super().__init__(
            f"Another call changed {name!r} in `state` after this one read it, so this one's "
            "change to it was not saved."
        )


class Watched:
    """A dict or list with its history: what it first held, and each edit since."""

    _first: Any

    def __init__(self, shared: SharedState) -> None:
        self._shared = shared
        self._edits: list[Edit] = []
        self._read_at: dict[tuple[StateSession, Any], int] = {}
        self._changed_at: dict[Any, dict[StateSession, int]] = defaultdict(dict)
        """By key and call. A change at any depth under the key counts."""
        self._parent: Watched | None = None
        self._key: Any = _WHOLE
        self._placed_by: Edit | None = None
        self._removed_by: StateSession | None = None

    @abstractmethod
    def fill(self, original: Any, session: StateSession) -> None:
        """Start with what this plain dict or list holds."""

    @abstractmethod
    def copy_to(self, original: Any) -> None: ...

    @abstractmethod
    def _children(self) -> Iterable[tuple[Any, Any]]: ...

    @abstractmethod
    def take_changes(self, before: Any, after: Any) -> None:
        """Make the changes that the call has made to the plain original."""

    @abstractmethod
    def rebuild(self) -> None:
        """Drop the effect of the edits that no call owns any more."""

    def is_part_of(self, shared: SharedState) -> bool:
        return self._shared is shared

    def items_after(self, counts: Callable[[Edit], bool]) -> Any:
        """What it would hold with only these edits."""
        items = self._first.copy()
        for edit in filter(counts, self._edits):
            edit.apply(items)
        return items

    def _upward(self, key: Any) -> list[tuple[Watched, Any]]:
        """This and each value around it, with the key that leads here."""
        chain: list[tuple[Watched, Any]] = [(self, key)]
        inner: Watched = self
        while inner._parent is not None:
            if any(inner._parent is outer for outer, _ in chain):  # it holds itself
                break
            chain.append((inner._parent, inner._key))
            inner = inner._parent
        return chain

    def _name(self, key: Any) -> Any:
        return self._upward(key)[-1][1]

    def _note_read(self, key: Any = _WHOLE) -> StateSession:
        session = self._shared.begin_read()
        session.follow_original(self)
        self._read_at[session, key] = self._shared.time
        return session

    def _begin_write(self) -> StateSession:
        session = self._shared.begin_write()
        for outer, _ in self._upward(_WHOLE):
            if outer._removed_by and session.is_other_call(outer._removed_by):
                raise StaleState(self._name(_WHOLE))
        session.follow_original(self)
        return session

    def _last_read(self, session: StateSession, key: Any) -> int:
        """0 if the call has not read it."""
        return max(self._read_at.get((session, part), 0) for part in (key, _WHOLE))

    def _refuse_if_stale(self, session: StateSession, key: Any) -> None:
        read_at = self._last_read(session, key)
        if read_at <= session.began_at:
            return
        for writer, changed_at in self._changed_at[key].items():
            if changed_at > read_at and session.is_other_call(writer):
                raise StaleState(self._name(key))

    def _add_edit(self, session: StateSession, key: Any, edit: Edit) -> None:
        edit.owners.add(session)
        edit.time, edit.name = self._shared.end_write(), self._name(key)
        self._edits.append(edit)
        session.edits[edit] = self
        session.update_original(self)
        for outer, outer_key in self._upward(key):
            outer._changed_at[outer_key][session] = edit.time
            if outer._placed_by:  # or this edit would be lost if that call never ends
                outer._placed_by.owners.add(session)

    def _place(self, value: Any, key: Any, edit: Edit | None) -> None:
        if isinstance(value, Watched):
            value._parent, value._key, value._placed_by = self, key, edit
            value._removed_by = None

    def _remove(self, value: Any, key: Any, session: StateSession) -> None:
        if isinstance(value, Watched) and value._parent is self and value._key == key:
            value._removed_by = session

    def _reclaim(self, value: Watched, key: Any) -> None:
        """Put it back, with the items that the undone edits had moved elsewhere."""
        self._place(value, key, value._placed_by)
        for inner_key, inner in value._children():
            if isinstance(inner, Watched) and inner._parent is not value:
                value._reclaim(inner, inner_key)

    def _restore(self, key: Any, before: Iterable[Any], after: Iterable[Any]) -> None:
        """After a rebuild, these values stand in place of those."""
        session = self._shared.session()
        for value in before:
            self._remove(value, key, session)
        for value in after:
            if isinstance(value, Watched):
                self._reclaim(value, key)
        for outer, outer_key in self._upward(key):
            outer._changed_at[outer_key][session] = self._shared.end_write()


def _reads_all(method: Callable[..., Any]) -> Any:
    @functools.wraps(method)
    def read(self: Watched, *args: Any) -> Any:
        with self._shared.changed:
            self._note_read()
            return method(self, *args)

    return read


class WatchedDict(Watched, dict[Any, Any]):
    def fill(self, original: dict[Any, Any], session: StateSession) -> None:
        self._first = {key: session.watched(value) for key, value in original.items()}
        self._unused_reads: set[tuple[StateSession, Any]] = set()
        dict.update(self, self._first)
        for key, value in self._first.items():
            self._place(value, key, None)

    def take_changes(self, before: dict[Any, Any], after: dict[Any, Any]) -> None:
        session = self._shared.session()
        for key in before | after:
            old, new = before.get(key, ABSENT), after.get(key, ABSENT)
            if old is new:
                continue
            if dict.get(self, key, ABSENT) is not session.watched(old):
                raise StaleState(self._name(key))
            self[key] = new

    def copy_to(self, original: dict[Any, Any]) -> None:
        original.clear()
        original.update(dict.items(self))

    def _children(self) -> Iterable[tuple[Any, Any]]:
        return dict.items(self)

    def rebuild(self) -> None:
        before, after = dict(dict.items(self)), self.items_after(lambda edit: bool(edit.owners))
        dict.clear(self)
        dict.update(self, after)
        for key in before | after:
            old, new = before.get(key, ABSENT), after.get(key, ABSENT)
            if old is not new:
                self._restore(key, [old], [new])

    def counters(self, session: StateSession) -> set[Any]:
        """The keys that this call has only added to."""
        own = [edit for edit in self._edits if isinstance(edit, KeyEdit) and session in edit.owners]
        return {edit.key for edit in own} - {edit.key for edit in own if not edit.is_addition}

    @property
    def has_several_writers(self) -> bool:
        return len({owner for edit in self._edits for owner in edit.owners}) > 1

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)  # a copy is no longer shared

    __iter__ = _reads_all(dict.__iter__)
    __or__ = _reads_all(dict.__or__)
    __ror__ = _reads_all(dict.__ror__)
    items = _reads_all(dict.items)
    keys = _reads_all(dict.keys)
    values = _reads_all(dict.values)

    def copy(self) -> dict[Any, Any]:
        with self._shared.changed:
            return dict(self.items())

    def get(self, key: Any, default: Any = None) -> Any:
        with self._shared.changed:
            session = self._note_read(key)
            self._unused_reads.add((session, key))
            value = dict.get(self, key, default)
            session.follow_original(value)
            return value

    def __getitem__(self, key: Any) -> Any:
        value = self.get(key, ABSENT)
        if value is ABSENT:
            raise KeyError(key)
        return value

    def __contains__(self, key: Any) -> bool:
        return self.get(key, ABSENT) is not ABSENT

    def setdefault(self, key: Any, default: Any = None) -> Any:
        with self._shared.changed:
            if key not in self:
                self[key] = default
            return self[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        with self._shared.changed:
            session = self._begin_write()
            before, after = dict.get(self, key, ABSENT), session.watched(value)
            if after is before and isinstance(after, Watched):  # as `+=` on a list does
                return
            self._refuse_if_stale(session, key)
            edit = KeyEdit(key, before, after, (session, key) in self._unused_reads)
            self._unused_reads.discard((session, key))
            if edit.follows_a_read and type(value) is list and isinstance(before, WatchedList):
                after.continue_from(before, session)
            if after is ABSENT:
                dict.pop(self, key, None)
            else:
                dict.__setitem__(self, key, after)
            self._add_edit(session, key, edit)
            self._remove(before, key, session)
            self._place(after, key, edit)

    def update(self, *given: Any, **named: Any) -> None:
        for key, value in dict(*given, **named).items():
            self[key] = value

    def pop(self, key: Any, default: Any = ABSENT) -> Any:
        with self._shared.changed:
            self._shared.wait_for_reader()
            value = dict.get(self, key, default)
            if value is ABSENT:
                raise KeyError(key)
            if dict.__contains__(self, key):
                self[key] = ABSENT
            return value

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def popitem(self) -> tuple[Any, Any]:
        with self._shared.changed:
            key, _ = self.copy().popitem()
            return key, self.pop(key)

    def clear(self) -> None:
        for key in list(dict.keys(self)):
            self.pop(key, None)

    def __ior__(self, other: Any) -> Self:  # type: ignore[misc]
        self.update(other)
        return self


def _edits_list(method: Callable[..., Any], *, rests_on_a_read: bool = False) -> Any:
    @functools.wraps(method)
    def edit(self: WatchedList, *args: Any, **named: Any) -> Any:
        with self._shared.changed:
            session = self._begin_write()
            if rests_on_a_read:
                self._refuse_if_stale(session, _WHOLE)
            before, after = list.copy(self), list.copy(self)
            result = method(after, *args, **named)
            self._splice(session, Splice.between(before, after, operator.is_))
            return self if result is after else result

    return edit


class WatchedList(Watched, list[Any]):
    def fill(self, original: list[Any], session: StateSession) -> None:
        self._first = [session.watched(value) for value in original]
        list.extend(self, self._first)
        for value in self._first:
            self._place(value, _WHOLE, None)

    def take_changes(self, before: list[Any], after: list[Any]) -> None:
        splice = Splice.between(before, after, operator.is_)
        if splice.start == len(before):
            self.extend(splice.added)
            return
        if list.copy(self) != list(map(self._shared.session().watched, before)):
            raise StaleState(self._name(_WHOLE))
        self[:] = after

    def copy_to(self, original: list[Any]) -> None:
        original[:] = list.copy(self)

    def _children(self) -> Iterable[tuple[Any, Any]]:
        return [(_WHOLE, value) for value in list.copy(self)]

    def rebuild(self) -> None:
        before, after = list.copy(self), self.items_after(lambda edit: bool(edit.owners))
        list.__setitem__(self, slice(None), after)
        self._restore(_WHOLE, before, after)

    def continue_from(self, old: WatchedList, session: StateSession) -> None:
        """This list was made from that one, whose items stay with the calls that added them."""
        edit = ListEdit(Splice.between(list.copy(old), list.copy(self), operator.is_))
        edit.owners.add(session)
        edit.time = self._shared.end_write()
        session.edits[edit] = self
        self._first, self._edits = old._first, [*old._edits, edit]

    def note_direct_changes(self) -> None:
        """`heapq` changes a list without calling its methods, so no call is known to own that."""
        expected = self.items_after(lambda edit: bool(edit.owners))
        splice = Splice.between(expected, list.copy(self), operator.is_)
        if splice.removed or splice.added:
            self._edits.append(ListEdit(splice, owners={self._shared.unknown}))

    def _splice(self, session: StateSession, splice: Splice) -> None:
        edit = ListEdit(splice._replace(added=list(map(session.watched, splice.added))))
        end = splice.start + len(splice.removed)
        list.__setitem__(self, slice(splice.start, end), edit.splice.added)
        self._add_edit(session, _WHOLE, edit)
        for value in edit.splice.removed:
            self._remove(value, _WHOLE, session)
        for value in edit.splice.added:
            self._place(value, _WHOLE, edit)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.copy(),)  # a copy is no longer shared

    __add__ = _reads_all(list.__add__)
    __contains__ = _reads_all(list.__contains__)
    __getitem__ = _reads_all(list.__getitem__)
    __iter__ = _reads_all(list.__iter__)
    __reversed__ = _reads_all(list.__reversed__)
    copy = _reads_all(list.copy)
    index = _reads_all(list.index)

    __delitem__ = _edits_list(list.__delitem__, rests_on_a_read=True)
    _set_slice = _edits_list(list.__setitem__, rests_on_a_read=True)
    clear = _edits_list(list.clear, rests_on_a_read=True)
    __imul__ = _edits_list(list.__imul__)
    insert = _edits_list(list.insert)
    pop = _edits_list(list.pop)
    remove = _edits_list(list.remove)
    reverse = _edits_list(list.reverse)
    sort = _edits_list(list.sort)

    def __setitem__(self, place: Any, value: Any) -> None:
        if type(place) is not int:
            self._set_slice(place, value)
            return
        with self._shared.changed:  # as `_set_slice`, but without a pass over the whole list
            session = self._begin_write()
            self._refuse_if_stale(session, _WHOLE)
            old = list.__getitem__(self, place)
            removed, added = ([], []) if old is value else ([old], [value])
            self._splice(session, Splice(place % len(self), removed, added))

    def extend(self, values: Iterable[Any]) -> None:
        added = list(values)
        with self._shared.changed:
            self._splice(self._begin_write(), Splice(sys.maxsize, [], added))

    def append(self, value: Any) -> None:
        self.extend([value])

    def __iadd__(self, values: Iterable[Any]) -> Self:  # type: ignore[misc]
        self.extend(values)
        return self
