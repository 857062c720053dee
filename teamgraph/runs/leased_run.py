"""A run that this process has claimed, from its runtime to the release of its thread."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from teamgraph.background import is_cancelling
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import AT_ONCE
from teamgraph.errors import StoreError, TeamGraphError
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.effects import LiveEffects
from teamgraph.nodes.gates import LiveGates
from teamgraph.nodes.inner_runs import UsageForwarder
from teamgraph.nodes.live_step import current_step
from teamgraph.nodes.runtime import Effects, Runtime
from teamgraph.runs.ending import CALLER_LEFT, CANCELLED, end_run
from teamgraph.runs.inbox import is_interrupted
from teamgraph.state.records import RunEnded
from teamgraph.state.redaction import Redact
from teamgraph.tools import resources

_working: set[asyncio.Task[None]] = set()  # a loop holds its tasks only weakly


def live_runtime(
    journal: Journal,
    root: BoundTeam,
    deps: Any,
    effects: Callable[[Runtime], Effects] = LiveEffects,
) -> Runtime:
    user_id = journal.row.user_id
    caller = current_step.get()
    runtime = Runtime(
        journal, root, deps=deps, user_id=user_id, gates=LiveGates, effects=effects, caller=caller
    )
    if caller:
        journal.observers.append(UsageForwarder(journal, caller))
        caller.runtime.inner_runs.add(runtime)
        if caller.is_cancelled:
            caller.cut_short = CANCELLED.reason
            runtime.end(CANCELLED)
    return runtime


class LeasedRun:
    """Runs the graph under a lease. However it ends, that is recorded and the lease released."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._graph: asyncio.Task[None] | None = None
        self._is_graph_cancelled = False

    async def run(self) -> None:
        # A task of its own, because a cancel that is repeated, as anyio's is, would break into
        # LangGraph's clean-up and leave tools running.
        work = asyncio.create_task(self._work())
        _working.add(work)
        work.add_done_callback(_working.discard)
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError:
            self._cancel(AT_ONCE, CALLER_LEFT)
            await asyncio.wait([work])
            raise

    def _cancel(self, how: int, ending: RunEnded = CANCELLED) -> None:
        self._runtime.end(ending)
        if how == AT_ONCE and self._graph and not self._is_graph_cancelled:
            self._runtime.cancel_inner_runs(AT_ONCE)
            self._is_graph_cancelled = self._graph.cancel()

    async def _work(self) -> None:
        from teamgraph.runs.graph_run import invoke_graph

        runtime, journal = self._runtime, self._runtime.journal
        leases, lease = journal.store.leases, (journal.row.number, journal.row.fence)
        journal.on_cancel = self._cancel
        leases.keep(*lease, self._cancel)
        try:
            runtime.trace()
            if is_interrupted(journal.thread):
                runtime.end(CANCELLED)
            while True:
                self._graph = asyncio.create_task(invoke_graph(runtime))
                try:
                    await self._graph
                except asyncio.CancelledError:
                    if (
                        is_cancelling() or not self._is_graph_cancelled
                    ):  # such as a loop that is closing
                        raise
                if await end_run(runtime):
                    break
        except BaseException as error:
            await self._end_after(error)
            raise
        finally:
            leases.drop(*lease)
            if runtime.tracer:
                runtime.tracer.close()
            await resources.release(runtime.scope, paused=runtime.run.status == "paused")

    async def _end_after(self, error: BaseException) -> None:
        runtime = self._runtime
        if isinstance(error, Exception):
            runtime.ending = None
            runtime.journal.redact = _or_withheld(runtime.journal.redact)
            runtime.end(RunEnded(status="failed", reason=f"{type(error).__name__}: {error}"), error)
        else:
            runtime.end(CALLER_LEFT)
        if runtime.run.ended is None and not isinstance(error, StoreError):
            # If the store fails here, the lease lapses and the thread reads `interrupted`.
            with contextlib.suppress(TeamGraphError):
                await end_run(runtime)


def _or_withheld(redact: Redact | None) -> Redact | None:
    """A redact hook that has failed the run must not keep its end from being recorded."""
    if redact is None:
        return None

    def redact_or_withhold(text: str) -> str:
        try:
            return redact(text)
        except TeamGraphError as error:
            return str(error)

    return redact_or_withhold
