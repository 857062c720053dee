"""`ctx.state` while tools and hooks run: one dict that all of them share."""

from __future__ import annotations

import threading
from contextvars import ContextVar
from typing import Any, Self

from teamgraph.errors import InvalidInput, TeamGraphError
from teamgraph.state.user_state import Change, changes_between, checked_copy
from teamgraph.state.values import Json, storable

_ABSENT = object()
_WAIT_FOR_A_WRITE = 0.05
_session: ContextVar[StateSession | None] = ContextVar("session", default=None)


class StaleState(TeamGraphError):
    """A call tried to replace a value that another call had changed since it was read."""


class SharedState:
    """The live `state`, for as long as some call is using it."""

    def __init__(self, state: Json) -> None:
        self.saved = state
        """As the records so far have it."""
        self.live: Json = self._watched(state)
        self.sessions: list[StateSession] = []
        """Of the calls whose changes are not recorded yet."""
        self.changed = threading.Condition()
        self.writes = 0
        self.reader: tuple[StateSession, int] | None = None
        """The call, and its thread, that read last and has not written since."""

    def _watched(self, value: Any) -> Any:
        if isinstance(value, dict):
            return _WatchedDict(self, {key: self._watched(item) for key, item in value.items()})
        if isinstance(value, list):
            return [self._watched(item) for item in value]
        return value

    @property
    def is_in_use(self) -> bool:
        return any(not session.is_abandoned for session in self.sessions)

    def wait_for_reader(self) -> None:
        """Python may switch threads in the middle of `state[key] += 1`. Let that statement end."""
        while self.reader and self.reader[1] != threading.get_ident():
            reader = self.reader[0]
            writes = self.writes
            self.changed.wait(_WAIT_FOR_A_WRITE)
            if self.writes == writes:  # it only read, so nobody need wait for it
                reader.only_reads = True
                self.reader = None

    def let_others_in(self) -> None:
        self.reader = None
        self.writes += 1
        self.changed.notify_all()


class StateSession:
    """One call's use of the shared state. The call's task, and threads that it starts, join it."""

    def __init__(self, shared: SharedState) -> None:
        self.shared = shared
        self.is_abandoned = False
        self.only_reads = False
        self.seen: dict[tuple[int, Any], Any] = {}
        """The value that it last read or wrote, by dict and key."""
        self.names: set[Any] = set()
        """The keys at the top of `state` that it has used."""
        shared.sessions.append(self)
        _session.set(self)

    def abandon(self) -> None:
        """The call was cut off. Later calls start again from what is recorded."""
        self.is_abandoned = True

    def finish(self) -> tuple[list[Change], list[str]]:
        """The changes to record, and why any other was undone."""
        shared = self.shared
        with shared.changed:
            shared.sessions.remove(self)
            if shared.reader and shared.reader[0] is self:
                shared.let_others_in()
            others = {name for session in shared.sessions for name in session.names} - self.names
            after, problems = self._snapshot(leaving=others)
            changes = list(changes_between(shared.saved, after))
            shared.saved = after
        return changes, problems

    def _snapshot(self, leaving: set[Any]) -> tuple[Json, list[str]]:
        """The live state. What only unfinished calls have used is left for them to record."""
        saved, live = self.shared.saved, self.shared.live
        after = {name: saved[name] for name in leaving if name in saved}
        problems = []
        for name, value in dict(live).items():
            if name in leaving:
                continue
            try:
                copy = checked_copy(name, value)
                after[storable(name)] = copy
            except InvalidInput as problem:
                problems.append(str(problem))
                dict.pop(live, name)
                if name in saved:
                    after[name] = saved[name]
                    dict.__setitem__(live, name, checked_copy(name, saved[name]))
        return after, problems


class _WatchedDict(dict[Any, Any]):
    """A dict that refuses a write which would undo another call's change."""

    def __init__(self, shared: SharedState, items: Json) -> None:
        super().__init__(items)
        self._shared = shared

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # a copy is no longer shared

    def _use(self, key: Any) -> StateSession | None:
        session = _session.get()
        if session is None or session.shared is not self._shared:
            return None
        if self is self._shared.live:
            session.names.add(key)
        return session

    def _read(self, key: Any) -> Any:
        shared = self._shared
        with shared.changed:
            shared.wait_for_reader()
            value = super().get(key, _ABSENT)
            if session := self._use(key):
                session.seen[id(self), key] = value
                if not session.only_reads:
                    shared.reader = session, threading.get_ident()
            return value

    def __getitem__(self, key: Any) -> Any:
        value = self._read(key)
        if value is _ABSENT:
            raise KeyError(key)
        return value

    def get(self, key: Any, default: Any = None) -> Any:
        value = self._read(key)
        return default if value is _ABSENT else value

    def __contains__(self, key: Any) -> bool:
        return self._read(key) is not _ABSENT

    def setdefault(self, key: Any, default: Any = None) -> Any:
        with self._shared.changed:
            if key not in self:
                self[key] = default
            return self[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        shared = self._shared
        with shared.changed:
            shared.wait_for_reader()
            if session := self._use(key):
                self._refuse_if_stale(session, key)
                session.only_reads = False
                if (id(self), key) in session.seen:
                    session.seen[id(self), key] = value
            super().__setitem__(key, value)
            shared.let_others_in()

    def _refuse_if_stale(self, session: StateSession, key: Any) -> None:
        current = super().get(key, _ABSENT)
        seen = session.seen.get((id(self), key), current)
        if seen is not current and seen != current:
            raise StaleState(
                f"Another call changed {key!r} in `state` after this one read it, so this one "
                "stopped at its own write. Make such calls one at a time."
            )

    def update(self, *given: Any, **named: Any) -> None:
        for key, value in dict(*given, **named).items():
            self[key] = value

    def pop(self, key: Any, *default: Any) -> Any:
        with self._shared.changed:
            if session := self._use(key):
                session.seen.pop((id(self), key), None)
            return super().pop(key, *default)

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def popitem(self) -> tuple[Any, Any]:
        key, value = super().popitem()
        self.pop(key, None)
        return key, value

    def clear(self) -> None:
        for key in list(self):
            self.pop(key, None)

    def __ior__(self, other: Any) -> Self:  # type: ignore[misc]
        self.update(other)
        return self
