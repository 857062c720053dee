"""`ctx.state` while tools and hooks run: one dict that all of them share.

Each call sees the others' changes at once, and records only its own.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from teamgraph.errors import InvalidInput
from teamgraph.nodes.state_edits import Edit
from teamgraph.nodes.watched_values import StaleState, Watched, WatchedDict, WatchedList
from teamgraph.state.user_state import MAX_DEPTH, Change, changes_between, checked_copy
from teamgraph.state.values import Json, storable

_WAIT_FOR_A_WRITE = 0.05
_WATCHED_TYPES: dict[type, type[Watched]] = {dict: WatchedDict, list: WatchedList}
_session: ContextVar[StateSession | None] = ContextVar("session", default=None)


class SharedState:
    """The live `state`, for as long as some call is using it."""

    def __init__(self, state: Json) -> None:
        self.saved = state
        """As the records so far have it."""
        self.sessions: list[StateSession] = []
        """Of the calls whose changes are not recorded yet."""
        self.changed = threading.Condition()
        self.time = 1
        """Goes up with each write."""
        self.reader: tuple[StateSession, int] | None = None
        """The call, and its thread, that read last and has not written since."""
        self.unknown = StateSession(self)
        """For a thread that belongs to no call. The next call to finish records its changes."""
        self.live: WatchedDict = self.unknown.watched(state)
        self.unknown.originals.clear()

    @property
    def is_in_use(self) -> bool:
        return any(not session.is_abandoned for session in self.sessions)

    def join(self) -> StateSession:
        """Begin a session for this task, and for the threads that inherit its context."""
        session = StateSession(self)
        self.sessions.append(session)
        _session.set(session)
        return session

    def session(self) -> StateSession:
        session = _session.get()
        if session is None or session.shared is not self:
            return self.unknown
        return session

    def wait_for_reader(self) -> None:
        """Python may switch threads in the middle of `state[key] += 1`. Let that statement end."""
        while self.reader and self.reader[1] != threading.get_ident():
            reader = self.reader[0]
            time = self.time
            self.changed.wait(_WAIT_FOR_A_WRITE)
            if self.time == time:  # it only read, so nobody need wait for it
                reader.only_reads = True
                self.reader = None

    def begin_read(self) -> StateSession:
        self.wait_for_reader()
        session = self.session()
        if not session.only_reads:
            self.reader = session, threading.get_ident()
        return session

    def begin_write(self) -> StateSession:
        self.wait_for_reader()
        session = self.session()
        session.only_reads = False
        return session

    def end_write(self) -> int:
        """Let the others in. Returns the time of the write."""
        self.reader = None
        self.time += 1
        self.changed.notify_all()
        return self.time


@dataclass(slots=True)
class _Original:
    """A plain dict or list that a call put in `state`, and may go on changing by its own name."""

    value: Any
    as_last_seen: Any
    watched: Watched
    put_in_at: int

    def pass_on_changes(self) -> None:
        before, after = self.as_last_seen, self.value.copy()
        self.as_last_seen = after
        if _identities(before) != _identities(after):
            self.watched.take_changes(before, after)

    def references(self) -> int:
        return sys.getrefcount(self.value)


_ONLY_OURS = _Original([], [], None, 0).references()  # type: ignore[arg-type]
"""The count for a value that the call has no name for, as after `state["items"] = []`."""


def _identities(items: Any) -> list[Any]:
    if isinstance(items, dict):
        return [(key, id(value)) for key, value in items.items()]
    return list(map(id, items))


class StateSession:
    """One call's use of the shared state."""

    def __init__(self, shared: SharedState) -> None:
        self.shared = shared
        self.is_abandoned = False
        self.only_reads = False
        self.began_at = 0
        """Reads up to this time were made by a try that has been undone."""
        self.edits: dict[Edit, Watched] = {}
        self.originals: dict[int, _Original] = {}
        """By the `id` of the original, and by that of its watched copy."""

    def is_other_call(self, other: StateSession) -> bool:
        return other is not self and self.shared.unknown not in (self, other)

    def watched(self, value: Any) -> Any:
        """What `state` holds in place of this value."""
        if isinstance(value, Watched) and not value.is_part_of(self.shared):
            value = value.copy()  # type: ignore[attr-defined]
        if type(value) not in _WATCHED_TYPES:
            return value
        if id(value) not in self.originals:
            watched = _WATCHED_TYPES[type(value)](self.shared)
            original = _Original(value, value.copy(), watched, self.shared.time)
            self.originals[id(value)] = self.originals[id(original.watched)] = original
            original.watched.fill(value, self)
        return self.originals[id(value)].watched

    def follow_original(self, value: Any) -> None:
        original = self.originals.get(id(value))
        if original is None:
            return
        if original.value != original.as_last_seen:
            original.pass_on_changes()
        elif original.references() == _ONLY_OURS:  # following it would cost its size at each edit
            original.pass_on_changes()
            self.originals.pop(id(original.value), None)
            self.originals.pop(id(original.watched), None)

    def update_original(self, value: Watched) -> None:
        original = self.originals.get(id(value))
        if original:
            value.copy_to(original.value)
            original.as_last_seen = original.value.copy()

    def abandon(self) -> None:
        """The call was cut off. Later calls start again from what is recorded."""
        self.is_abandoned = True

    def undo_since(self, time: int) -> None:
        """Take back a try that is to be made again."""
        with self.shared.changed:
            self.shared.wait_for_reader()
            self._undo(lambda edit: edit.time > time)
            self.originals = {
                key: original
                for key, original in self.originals.items()
                if original.put_in_at < time
            }
            self.began_at = self.shared.time
            self.shared.end_write()

    def _undo(self, is_chosen: Callable[[Edit], bool]) -> None:
        changed = {}
        for edit in list(filter(is_chosen, self.edits)):
            edit.owners.discard(self)
            value = self.edits.pop(edit)
            changed[id(value)] = value
        for value in changed.values():
            value.rebuild()

    def finish(self) -> tuple[list[Change], list[str]]:
        """The changes to record, and why any other was undone."""
        shared = self.shared
        token = _session.set(self)  # a late call is finished by another task
        try:
            with shared.changed:
                problems = self._follow_originals()
                shared.sessions.remove(self)
                if shared.reader and shared.reader[0] is self:
                    shared.end_write()
                snapshot = _Snapshot(self)
                after = self._checked(snapshot.of(shared.live, shared.saved), problems)
                changes = list(changes_between(shared.saved, after, counters=snapshot.counters))
                shared.saved = after
        finally:
            _session.reset(token)
        return changes, problems

    def _follow_originals(self) -> list[str]:
        problems = []
        for original in [*self.originals.values(), *self.shared.unknown.originals.values()]:
            try:
                original.pass_on_changes()
            except StaleState as problem:
                problems.append(str(problem))
        return problems

    def _checked(self, state: Json, problems: list[str]) -> Json:
        """A key that cannot be stored keeps its saved value."""
        saved, checked, refused = self.shared.saved, {}, []
        for name, value in state.items():
            try:
                copy = checked_copy(name, value)
                checked[storable(name)] = copy
            except InvalidInput as problem:
                problems.append(str(problem))
                refused.append(name)
                if name in saved:
                    checked[name] = saved[name]
        for session in self, self.shared.unknown:
            session._undo(lambda edit: edit.name in refused)
        return checked


class _Snapshot:
    """`state` with the edits of the calls that have finished, of which `session` is the last."""

    def __init__(self, session: StateSession) -> None:
        self._session = session
        self._unfinished = set(session.shared.sessions)
        self._around: set[int] = set()
        self.counters: set[tuple[str, ...]] = set()
        """The paths of the numbers that this call has only added to."""

    def of(self, value: Any, saved: Any = None, path: tuple[Any, ...] = ()) -> Any:
        if not isinstance(value, Watched):
            return value
        if len(path) > MAX_DEPTH or id(value) in self._around:
            return _endless_list()
        self._around.add(id(value))
        if isinstance(value, WatchedList):
            value.note_direct_changes()
        items = value.items_after(lambda edit: not edit.owners <= self._unfinished)
        if isinstance(value, WatchedDict):
            plain: Any = self._of_dict(value, items, saved, path)
        else:
            plain = [self.of(item, None, (*path, None)) for item in items]
        self._around.remove(id(value))
        return plain

    def _of_dict(self, value: WatchedDict, items: Json, saved: Any, path: tuple[Any, ...]) -> Json:
        if not isinstance(saved, dict):
            saved = {}
        if value.has_several_writers:  # a new order would be recorded as a whole new dict
            items = {key: None for key in saved if key in items} | items
        self.counters.update((*path, key) for key in value.counters(self._session))
        return {key: self.of(item, saved.get(key), (*path, key)) for key, item in items.items()}


def _endless_list() -> list[Any]:
    """Stands for a value that nests too deep, and is refused as that."""
    endless: list[Any] = []
    endless.append(endless)
    return endless
