"""The one run loop. Every way of running a team, sync or async, streamed or not, ends up here."""

import asyncio
import contextlib
import sys

from teamgraph.background import is_cancelling, pace
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import AT_ONCE
from teamgraph.checkpoints.store import Store
from teamgraph.errors import StoreError, TeamGraphError
from teamgraph.nodes.attempt import Attempt
from teamgraph.nodes.seats import TeamSeat
from teamgraph.nodes.tracing import trace
from teamgraph.runs.admission import admit
from teamgraph.runs.ending import CALLER_LEFT, CANCELLED, ending_of, let_go, outcome_of
from teamgraph.runs.orders import Order
from teamgraph.runs.speaking import Speaker
from teamgraph.state.results import RunResult
from teamgraph.state.usage import Usage
from teamgraph.tools import resources

_STARTS_AT_ONCE = 2


async def run(
    store: Store, team: TeamSeat, order: Order, speaker: Speaker | None = None
) -> RunResult:
    await _load_langgraph()
    await pace("runs", _STARTS_AT_ONCE)
    journal = Journal.resumed(store, order.thread_id)
    if speaker:
        speaker.follow(journal)
    admitted = await admit(journal, team, order)
    cause = None
    if admitted.is_claimed:
        attempt = Attempt(journal, admitted.root, deps=order.deps, user_id=journal.row.user_id)
        before = attempt.run.usage + Usage()
        try:
            if speaker:
                speaker.attend(attempt)
            await _work(attempt)
        except TeamGraphError as error:
            error.thread_id = error.thread_id or order.thread_id
            error.usage = error.usage or attempt.run.usage + Usage()
            raise
        finally:
            if order.usage is not None:
                order.usage.add(attempt.run.usage.since(before))
        cause = attempt.cause
    elif speaker:
        speaker.retell(admitted.run)
    try:
        return outcome_of(admitted.run, order.thread_id, cause)
    finally:
        if len(journal.thread.runs) > 1 or admitted.run.status == "paused":  # it may well be back
            journal.set_aside()


async def _load_langgraph() -> None:
    """It takes about a second to import, for which the event loop must not stand still."""
    if not hasattr(sys.modules.get("teamgraph.runs.driving"), "Driver"):
        await asyncio.to_thread(__import__, "teamgraph.runs.driving")


async def _work(attempt: Attempt) -> None:
    """Drive the graph under a lease. However that ends, say so in the journal and let go."""
    from teamgraph.runs.driving import Driver

    journal, leases = attempt.journal, attempt.journal.store.leases
    lease = journal.row.number, journal.row.fence
    driver = Driver(attempt)
    graph: asyncio.Task[None] | None = None

    def on_cancel(how: int) -> None:
        attempt.end(**CANCELLED)
        if how == AT_ONCE and graph and not graph.cancelling():
            graph.cancel()

    journal.on_cancel = on_cancel
    leases.keep(*lease, on_cancel)
    try:
        trace(attempt)
        while True:
            await _until_it_ends(attempt, graph := asyncio.create_task(driver.drive()))
            if await let_go(attempt, driver.checkpoint):
                break
    except BaseException as error:
        await _let_go_after(attempt, error)
        raise
    finally:
        leases.drop(*lease)
        if attempt.tracer:
            attempt.tracer.close()
        await resources.release(attempt.scope, paused=ending_of(attempt)["status"] == "paused")


async def _until_it_ends(attempt: Attempt, graph: asyncio.Task[None]) -> None:
    try:
        await graph
    except asyncio.CancelledError:
        if is_cancelling() or not attempt.halt:  # the caller's own cancel goes on up
            raise


async def _let_go_after(attempt: Attempt, error: BaseException) -> None:
    if isinstance(error, Exception):
        reason = f"{type(error).__name__}: {error}"
        attempt.halt, attempt.cause = {"status": "failed", "reason": reason}, error
    else:
        attempt.end(**CALLER_LEFT)
    if attempt.run.ending is None and not isinstance(error, StoreError):
        # If the store fails here, the lease lapses and the thread reads `interrupted`.
        with contextlib.suppress(TeamGraphError):
            await asyncio.shield(let_go(attempt))
