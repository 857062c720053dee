"""Calls to sync tools that outlive a cancel or a timeout, since a thread cannot be stopped.

A repeat of such a call waits for it and takes its result, so the tool never runs twice at once.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import os
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from teamgraph.background import loop_named
from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import TeamGraphError
from teamgraph.nodes.live_step import LiveStep, current_step
from teamgraph.nodes.shared_state import StateSession
from teamgraph.state.keys import Key
from teamgraph.state.records import ToolFinished
from teamgraph.state.tree import ThreadState

_KEPT_SECONDS = 3600
"""How long a result that could not be recorded waits for a repeat of its call."""
_FIRST_LOOK, _SLOWEST_LOOK = 0.02, 1.0

_late: dict[LateCall, Hashable] = {}
"""Each with the thread that it belongs to."""
_lock = threading.Lock()
_watching: set[asyncio.Task[None]] = set()  # a loop holds its tasks only weakly

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_late.clear)  # threads do not survive a fork


@dataclass(eq=False, slots=True)
class LateCall:
    key: Key
    """Of the latest call that waited for it."""
    signature: str
    result: Future[Any] = field(repr=False)
    session: StateSession | None
    secrets: frozenset[str] = field(repr=False)
    timed_out: bool = False
    to_record: Callable[[Journal], ToolFinished] | None = None
    """Makes its `finished` record. `None` if it has one, or if hooks must see the result first."""
    step: LiveStep | None = field(default_factory=current_step.get, repr=False)

    @property
    def is_spoilt(self) -> bool:
        """Whether it ran a team that was cancelled with it, so that its result is no result."""
        return self.step is not None and self.step.cut_short is not None


def keep(runner: Journal, late: LateCall) -> None:
    """Remember a call until its result is recorded or taken."""
    with _lock:
        _late[late] = _thread_of(runner)
    loop = loop_named("teamgraph-late")

    def watch() -> None:
        task = loop.create_task(_watch(runner, late))
        _watching.add(task)
        task.add_done_callback(_watching.discard)

    context = contextvars.Context()
    late.result.add_done_callback(lambda _: loop.call_soon_threadsafe(watch, context=context))


def forget(late: LateCall) -> bool:
    """False if it was already forgotten."""
    with _lock:
        return _late.pop(late, None) is not None


def are_any() -> bool:
    return bool(_late)


def claim(journal: Journal, key: Key, signature: str) -> LateCall | None:
    """The late call that this one repeats. No other call can then claim it."""
    with _lock:
        ours = [late for late, thread in _late.items() if thread == _thread_of(journal)]
        same = [late for late in ours if late.signature == signature and not late.is_spoilt]
        own = [late for late in same if late.key == key]
        free = [late for late in same if not _is_waiting(journal.thread, late.key)]
        late = next(iter(own + free), None)
        if late and late.key != key:
            late.key, late.to_record = key, None
        return late


def _thread_of(journal: Journal) -> Hashable:
    return journal.store, journal.row.number, journal.row.created_at


def _is_waiting(thread: ThreadState, key: Key) -> bool:
    """Whether the model that made this call still waits for its result."""
    call = thread.calls.get(key)
    if call is None or call.result is not None:
        return False
    turn = thread.turns[key.parent]
    return turn.run is thread.run and turn.outcome is None


async def _watch(runner: Journal, late: LateCall) -> None:
    with contextlib.suppress(TeamGraphError):
        await _record(runner, late)
    if late in _late:
        asyncio.get_running_loop().call_later(_KEPT_SECONDS, forget, late)


async def _record(runner: Journal, late: LateCall) -> None:
    """Record the result once nothing runs the thread, unless the thread has gone on without it."""
    if not late.result.exception() and inspect.isawaitable(late.result.result()):
        return  # its work has not begun
    journal, pause = Journal(runner.store, runner.thread.id), _FIRST_LOOK
    while late.to_record and late in _late:
        async with journal.locked():
            if _thread_of(journal) != _thread_of(runner):
                return
            if not journal.row.is_leased:
                _add_result(journal, late)
                return
            if not _is_waiting(journal.thread, late.key):
                return
        await asyncio.sleep(pause)
        pause = min(pause * 2, _SLOWEST_LOOK)


def _add_result(journal: Journal, late: LateCall) -> None:
    step = journal.thread.steps.get(late.key)
    is_wanted = step and step.is_open and _is_waiting(journal.thread, late.key)
    if is_wanted and late.to_record and not late.is_spoilt and forget(late):
        journal.add(late.key, late.to_record(journal))
