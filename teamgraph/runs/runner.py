"""The one run loop. Every way of running a team, sync or async, streamed or not, ends up here."""

import asyncio
import contextlib
import sys

from teamgraph.background import is_cancelling, pace
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import AT_ONCE
from teamgraph.checkpoints.store import Store
from teamgraph.errors import StoreError, TeamGraphError
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.runtime import Runtime
from teamgraph.nodes.tracing import trace
from teamgraph.runs.ending import CALLER_LEFT, CANCELLED, let_go, result_or_raise
from teamgraph.runs.event_stream import EventStream
from teamgraph.runs.request import RunRequest
from teamgraph.runs.start import admit
from teamgraph.state.results import RunResult
from teamgraph.state.values import Json
from teamgraph.tools import resources

_STARTS_AT_ONCE = 2
_working: set[asyncio.Task[None]] = set()  # a loop holds its tasks only weakly


async def run(
    store: Store, team: BoundTeam, order: RunRequest, speaker: EventStream | None = None
) -> RunResult:
    await _load_langgraph()
    await pace("runs", _STARTS_AT_ONCE)
    journal = Journal.resumed(store, order.thread_id)
    if speaker:
        speaker.follow(journal)
    admitted = await admit(journal, team, order)
    cause = None
    if admitted.is_claimed:
        attempt = Runtime(journal, admitted.root, deps=order.deps, user_id=journal.row.user_id)
        before = attempt.run.usage.copy()
        try:
            if speaker:
                speaker.attend(attempt)
            await _Leased(attempt).run()
        except TeamGraphError as error:
            error.thread_id = error.thread_id or order.thread_id
            error.usage = error.usage or attempt.run.usage.copy()
            raise
        finally:
            if order.usage is not None:
                order.usage.add(attempt.run.usage.since(before))
        cause = attempt.cause
    elif speaker:
        speaker.retell(admitted.run)
    try:
        return result_or_raise(admitted.run, order.thread_id, cause)
    finally:
        if len(journal.thread.runs) > 1 or admitted.run.status == "paused":  # it may well be back
            journal.set_aside()


async def _load_langgraph() -> None:
    """It takes about a second to import, for which the event loop must not stand still."""
    if not hasattr(sys.modules.get("teamgraph.runs.driving"), "LoopHost"):
        await asyncio.to_thread(__import__, "teamgraph.runs.driving")


class _Leased:
    """Drives the graph under a lease. However that ends, it says so in the journal and lets go."""

    def __init__(self, attempt: Runtime) -> None:
        self._attempt = attempt
        self._graph: asyncio.Task[None] | None = None
        self._is_cut = False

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

    def _cancel(self, how: int, ending: Json = CANCELLED) -> None:
        self._attempt.end(**ending)
        if how == AT_ONCE and self._graph and not self._is_cut:
            self._is_cut = self._graph.cancel()

    async def _work(self) -> None:
        from teamgraph.runs.driving import LoopHost

        attempt, journal = self._attempt, self._attempt.journal
        leases, lease = journal.store.leases, (journal.row.number, journal.row.fence)
        journal.on_cancel = self._cancel
        leases.keep(*lease, self._cancel)
        host = LoopHost(attempt)
        try:
            trace(attempt)
            while True:
                self._graph = asyncio.create_task(host.drive())
                try:
                    await self._graph
                except asyncio.CancelledError:
                    if is_cancelling() or not self._is_cut:  # such as a loop that is closing
                        raise
                if await let_go(attempt, host.checkpoint):
                    break
        except BaseException as error:
            await self._let_go_after(error)
            raise
        finally:
            leases.drop(*lease)
            if attempt.tracer:
                attempt.tracer.close()
            await resources.release(attempt.scope, paused=attempt.run.status == "paused")

    async def _let_go_after(self, error: BaseException) -> None:
        attempt = self._attempt
        if isinstance(error, Exception):
            attempt.halt = None
            attempt.end("failed", f"{type(error).__name__}: {error}", error)
        else:
            attempt.end(**CALLER_LEFT)
        if attempt.run.ending is None and not isinstance(error, StoreError):
            # If the store fails here, the lease lapses and the thread reads `interrupted`.
            with contextlib.suppress(TeamGraphError):
                await let_go(attempt)
