"""A step of the user's code while it runs: what it reports, and the teams that it runs."""

from __future__ import annotations

import asyncio
import contextlib
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn

from teamgraph.errors import TeamGraphError
from teamgraph.nodes.limits import Overrun, limits_of, overrun
from teamgraph.nodes.questions import Interrupted, Question
from teamgraph.spec.context import Resumption
from teamgraph.state import events
from teamgraph.state.event_builder import level_of
from teamgraph.state.records import StepUsage, UsageReported
from teamgraph.state.step_reducer import charged_path, counted_tokens
from teamgraph.state.tree import RecordedStep
from teamgraph.state.usage import Usage
from teamgraph.state.values import storable

if TYPE_CHECKING:
    from teamgraph.nodes.runtime import Runtime

current_step: ContextVar[LiveStep | None] = ContextVar("current_step", default=None)
is_counted: ContextVar[bool] = ContextVar("is_counted", default=False)
"""True during a model call of an inner run, which reports its own usage to its caller."""


class LiveStep:
    """See `CurrentStep`. Once the step has ended, what it is told is dropped."""

    def __init__(self, runtime: Runtime, step: RecordedStep) -> None:
        self.runtime, self.step = runtime, step
        self.resumption: Resumption | None = None
        self.is_open = True
        self.cut_short: str | None = None
        """Why a team that it ran was stopped, if that was this run's limit or cancel."""
        self.team = charged_path(step)[:-1]
        """The innermost team whose limits it counts toward."""
        self._loop = asyncio.get_running_loop()
        self._config = sys.modules[
            "langchain_core.runnables.config"
        ].var_child_runnable_config.get()
        self._unrecorded: list[UsageReported] = []
        self._unsent: deque[events.ToolProgress] = deque()
        self._lock = threading.Lock()

    def close(self) -> None:
        self._record()
        self._emit()
        self.is_open = False

    @property
    def is_cancelled(self) -> bool:
        """Whether its run was cancelled while it was in progress."""
        ending = self.runtime.ending
        return ending is not None and ending.status == "cancelled" and self.step.is_open

    def progress(self, text: str) -> None:
        step, redact = self.step, self.runtime.journal.redact
        if redact:
            text = redact(text)
        turn = step.turn
        level = level_of(turn.team if turn.team and step.kind == "function" else turn)
        event = events.ToolProgress(
            path=step.path, tool=step.name, text=storable(text), step=step.key, level=level
        )
        self._unsent.append(event)
        self._on_loop(self._emit)

    def _emit(self) -> None:
        while self._unsent:
            event = self._unsent.popleft()
            if self.is_open:
                self._send(event)

    def _send(self, event: events.ToolProgress) -> None:
        from teamgraph.langgraph_internals import write_custom

        fields = {"tool": event.tool, "text": event.text, "path": list(event.path)}
        write_custom(self._config, {"type": event.type, **fields})
        if self.runtime.listeners:
            self.runtime.listeners.emit(event, self.runtime.run)

    def add_usage(self, usage: Usage) -> None:
        spent = StepUsage(
            requests=usage.requests,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_tokens=usage.cached_tokens,
            cost=usage.cost,
        )
        self.report(UsageReported(usage=spent, steps=usage.requests))
        if usage.cost is None and usage.total_tokens and self.counts_cost:
            raise TeamGraphError(
                f"A cost limit needs the price of what {self.step.name} spent, which is not known. "
                "Give ctx.add_usage its `cost` or `model`, or limit tokens instead."
            )

    @property
    def counts_cost(self) -> bool:
        runtime = self.runtime
        paths = (self.team[:depth] for depth in range(1, len(self.team) + 1))
        given = (limits_of(runtime.run, runtime.root, path) for path in paths)
        if any(limits and limits.cost is not None for limits in given):
            return True
        return runtime.caller is not None and runtime.caller.counts_cost

    def report(self, reported: UsageReported) -> None:
        with self._lock:
            self._unrecorded.append(reported)
        self._on_loop(self._record)
        if self.is_open and self.runtime.caller:
            self.runtime.caller.report(reported)

    def _record(self) -> None:
        with self._lock:
            for reported in self._unrecorded if self.is_open else ():
                self.runtime.journal.add(self.step.key, reported)
            self._unrecorded.clear()

    def overrun(self, wanted: Mapping[str, int]) -> Overrun | None:
        """The limit, of this run or of one that it is inside, that stands in the way of more."""
        if not self.is_open:
            return None
        runtime = self.runtime
        with self._lock:
            over = overrun(runtime.thread, runtime.root, self.team, wanted, self._unrecorded_sums())
        if over is None and runtime.caller:
            return runtime.caller.overrun(wanted)
        return over

    def _unrecorded_sums(self) -> Counter[str]:
        sums: Counter[str] = Counter()
        for reported in self._unrecorded:
            amounts: dict[str, Any] = {"steps": reported.steps, "handoffs": reported.handoffs}
            if reported.usage:
                amounts |= {
                    "tokens": counted_tokens(reported.usage),
                    "cost": reported.usage.cost or 0,
                }
            sums.update(amounts)
        return sums

    def pause(self, question: Any, note: bytes) -> NoReturn:
        raise Interrupted(Question(question), note)

    def _on_loop(self, function: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed, so the run is over
            self._loop.call_soon_threadsafe(function)
