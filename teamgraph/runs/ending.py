"""How an attempt ends: its last record, and what its caller gets."""

from collections.abc import Callable, Sequence

from teamgraph.checkpoints.driver import Statement
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import AT_ONCE, GRACEFUL
from teamgraph.checkpoints.saver_sql import forget_statements
from teamgraph.checkpoints.store import Store
from teamgraph.errors import RunFailed, StoreError, ThreadBusy, ThreadNotFound
from teamgraph.graphs.steering import move_on
from teamgraph.nodes.runtime import Runtime
from teamgraph.runs.rate_limits import retry_for
from teamgraph.spec.output import parse_output
from teamgraph.state.results import RunResult
from teamgraph.state.run_results import result_of
from teamgraph.state.tree import Run
from teamgraph.state.values import Json
from teamgraph.tools import resources

CANCELLED: Json = {"status": "cancelled", "reason": "The run was cancelled."}
CALLER_LEFT: Json = {"status": "cancelled", "reason": "The run was cancelled: its caller left."}
HANDED_OVER: Json = {"status": "queued", "reason": "Left for another worker."}
MOST_TRIES = 3
"""How often workers take a submitted run that keeps breaking them."""


async def go_on(attempt: Runtime) -> None:
    """Let every held turn look again at what it was waiting for."""
    attempt.held.clear()
    attempt.run.has_news = False
    for ask in attempt.run.asks.values():
        if ask.requirement.kind == "limit" and ask.decision:  # an extension would be gone by now
            attempt.end("stopped", ask.requirement.message)
    await move_on(attempt, attempt.run.root)


def ending_of(attempt: Runtime) -> Json:
    run, root = attempt.run, attempt.run.root
    if attempt.halt:
        shown = attempt.halt["status"] == "stopped" and not attempt.root.spec.hooks.post
        return ({"content": root.last_words} if shown else {}) | attempt.halt
    if root.outcome:
        return {"status": "completed"} | (
            {"reason": root.outcome.error} if root.outcome.error else {}
        )
    if run.requirements:
        questions = [r.message for r in run.requirements if r.kind == "input" and not r.tool]
        limits = [r.message for r in run.requirements if r.kind == "limit"]
        return {
            "status": "paused",
            "content": "\n\n".join(questions),
            "reason": next(iter(limits), None),
        }
    return {"status": "failed", "reason": "The team came to rest with no answer and no question."}


async def let_go(attempt: Runtime, checkpoint: Callable[[], Sequence[Statement]] = tuple) -> bool:
    """Record the ending and give up the thread, unless a decision has come that lets it go on."""
    journal, run = attempt.journal, attempt.run
    async with journal.locked() as tx:
        tries = journal.row.tries if isinstance(attempt.cause, StoreError) else None
        if tries is not None and tries < MOST_TRIES:
            attempt.halt = HANDED_OVER  # the store is back, so a worker can simply go on
        retry = retry_for(journal.row, attempt.cause)
        if retry:
            attempt.halt = HANDED_OVER
        if attempt.halt == HANDED_OVER and run.root.outcome:
            attempt.halt = None
        if attempt.halt in (None, HANDED_OVER) and not run.root.outcome:
            if journal.row.cancel:
                attempt.end(**CANCELLED)
            elif run.has_news and not attempt.halt:
                return False
        status = (ending := ending_of(attempt))["status"]
        stale = forget_statements(journal.thread.id) if run.has_paused else ()
        await tx.write(checkpoint() if status == "paused" else stale)
        if status != "queued":
            journal.add("ended", run.key, {name: value for name, value in ending.items() if value})
        # A worker expires approvals, but must not take a run away from a user's own graph.
        waits = run.requirements if status == "paused" and journal.row.owner else ()
        expiries = (r.expires_at.timestamp() for r in waits if r.expires_at)
        journal.release(status, min(expiries, default=None))
        if status == "queued" and tries:
            journal.set(tries=tries)
        if status == "queued" and retry:
            journal.set(lease_until=retry.at, expires_at=retry.deadline)
    return True


def result_or_raise(run: Run, thread_id: str, cause: BaseException | None = None) -> RunResult:
    """The result of a run that has ended. Raises `RunFailed` if that is how it ended."""
    if isinstance(cause, StoreError):
        raise StoreError(str(cause), thread_id=thread_id, usage=run.usage.copy()) from cause
    if run.ending is None:
        raise ThreadBusy(f"The thread {thread_id!r} was left for a worker.", thread_id=thread_id)
    if run.status == "failed":
        raise RunFailed(
            run.ending["reason"], thread_id=thread_id, usage=run.usage.copy()
        ) from cause
    return result_of(run, thread_id, parse_output)


async def cancel(store: Store, team: str, thread_id: str, *, graceful: bool) -> bool:
    """Tell the thread's runner to stop or, with none, end its run here. False if it had ended."""
    journal = Journal(store, thread_id)
    await journal.refresh()
    async with journal.locked() as tx:
        row = journal.row
        if row.team != team:
            raise ThreadNotFound(
                f"There is no thread {thread_id!r} for this team.", thread_id=thread_id
            )
        if row.is_leased:
            journal.set(cancel=max(row.cancel, GRACEFUL if graceful else AT_ONCE))
        elif row.status in ("running", "paused", "queued"):
            await tx.write(forget_statements(thread_id))
            journal.add("ended", journal.thread.run.key, CANCELLED)
            journal.release("cancelled")
        else:
            return False
    if row.cancel:
        store.leases.signal(row.number, row.cancel)
    else:
        await resources.release((store, thread_id), paused=False)
    return True
