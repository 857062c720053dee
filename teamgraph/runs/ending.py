"""How a run ends or pauses in this process: its last record, and what its caller gets."""

import dataclasses

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import AT_ONCE, GRACEFUL
from teamgraph.checkpoints.store import Store
from teamgraph.errors import RunFailed, StoreError, ThreadBusy, ThreadNotFound
from teamgraph.nodes.asides import open_aside, wants_answer
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.runtime import Runtime
from teamgraph.nodes.steering import withdraws_answer
from teamgraph.runs import snapshots
from teamgraph.runs.abandoned_questions import abandon_questions
from teamgraph.runs.delivery import TeamHooks
from teamgraph.runs.inbox import release_or_open_next
from teamgraph.runs.notices import delivering, hooks_of, set_receivers
from teamgraph.runs.rate_limits import retry_for
from teamgraph.spec.output import parse_output
from teamgraph.state.records import AnswerWithdrawn, RunEnded
from teamgraph.state.results import RunResult
from teamgraph.state.run_results import result_of
from teamgraph.state.stored_files import files_made
from teamgraph.state.tree import Run
from teamgraph.tools import resources

CANCELLED = RunEnded(status="cancelled", reason="The run was cancelled.")
CALLER_LEFT = RunEnded(status="cancelled", reason="The run was cancelled: its caller left.")
SUPERSEDED = RunEnded(status="cancelled", reason="A new task came.")
HANDED_OVER = RunEnded(status="queued", reason="Left for another worker.")
_UNANSWERED = (
    "The message is stored, and is read when the run goes on. It cannot be answered meanwhile, "
    "since a limit has been reached or no agent can speak."
)
MOST_TRIES = 3
"""How many times workers try a submitted run that keeps crashing them."""


def _ending_of(runtime: Runtime) -> RunEnded:
    run, root, ending = runtime.run, runtime.run.root, runtime.ending
    if ending:
        shows_last_words = ending.status == "stopped" and not runtime.root.spec.hooks.post
        if shows_last_words and ending.content is None:
            return dataclasses.replace(ending, content=root.last_words)
        return ending
    if root.outcome:
        return RunEnded(status="completed", reason=root.outcome.error)
    if not run.requirements:
        reason = "The team came to rest with no answer and no question."
        return RunEnded(status="failed", reason=reason)
    asides = [turn.outcome for turn in runtime.asides if turn.outcome]
    said = [aside.content for aside in asides if aside.content]
    said += (r.message for r in run.requirements if r.kind == "input" and not r.tool)
    reasons = [r.message for r in run.requirements if r.kind == "limit"]
    reasons += (aside.error for aside in asides if aside.error)
    if wants_answer(runtime.thread):
        reasons.append(_UNANSWERED)
    return RunEnded(status="paused", content="\n\n".join(said), reason=next(iter(reasons), None))


async def end_run(runtime: Runtime, *, workers_may_resume: bool = True) -> bool:
    """Record the ending and release the thread, unless a decision or a message has come for it."""
    journal, run = runtime.journal, runtime.run
    async with journal.locked() as tx:
        row = journal.row
        tries = row.tries if isinstance(runtime.cause, StoreError) else None
        retry = retry_for(row, runtime.cause)
        store_is_back = tries is not None and tries < MOST_TRIES
        if store_is_back or retry:
            runtime.ending = HANDED_OVER
        if runtime.ending == HANDED_OVER and run.root.outcome:
            runtime.ending = None
        if runtime.ending in (None, HANDED_OVER) and not run.root.outcome:
            if row.cancel:
                runtime.end(CANCELLED)
            elif runtime.has_new_decisions and not runtime.ending:
                return False
        if journal.thread.inbox and not (runtime.ending or row.cancel) and _takes_message(runtime):
            return False
        ending = _ending_of(runtime)
        if ending.status != "queued":
            journal.add(run.key, ending)
        # A worker goes on once an approval expires, and has only its own `deps` to do it with.
        is_for_workers = workers_may_resume and (runtime.deps is None or row.tries is not None)
        if workers_may_resume:
            release_or_open_next(
                journal, ending.status, _first_expiry(run) if is_for_workers else None
            )
        else:
            journal.release(ending.status)
        if ending.status == "queued" and tries:
            journal.set(tries=tries)
        if ending.status == "queued" and retry:
            journal.set(lease_until=retry.at, expires_at=retry.deadline)
        await snapshots.save_if_due(journal, tx)
    is_for_good = ending.status in ("completed", "stopped") or ending == CANCELLED
    if is_for_good and journal.thread.requirements:
        await abandon_questions(journal, runtime.root)
    return True


def _takes_message(runtime: Runtime) -> bool:
    """Have a run that has come to rest go on, for a message that nobody has read."""
    if runtime.run.root.outcome is None:
        return open_aside(runtime)
    if not withdraws_answer(runtime):
        return False
    runtime.journal.add(runtime.run.key, AnswerWithdrawn())
    return True


def _first_expiry(run: Run) -> float | None:
    if run.status != "paused":
        return None
    expiries = [asked.expires_at for asked in run.requirements if asked.expires_at]
    return min((expiry.timestamp() for expiry in expiries), default=None)


async def result_or_raise(
    journal: Journal, run: Run, cause: BaseException | None = None
) -> RunResult:
    """The result of a run that has ended. Raises `RunFailed` if that is how it ended."""
    thread_id = journal.thread.id
    if isinstance(cause, StoreError):
        raise StoreError(str(cause), thread_id=thread_id, usage=run.usage.copy()) from cause
    if run.ended is None:
        raise ThreadBusy(f"The thread {thread_id!r} was left for a worker.", thread_id=thread_id)
    if run.status == "failed":
        raise RunFailed(
            run.ended.reason or "", thread_id=thread_id, usage=run.usage.copy()
        ) from cause
    if run.made_files:  # the result must outlive the thread
        await journal.load_files(files_made(run))
    return result_of(run, thread_id, parse_output, journal.open_file)


async def cancel_and_notify(
    store: Store, team: BoundTeam, thread_id: str, *, graceful: bool
) -> bool:
    """As `cancel`. If the run ends here, the team's `notify` hooks are told before it returns."""
    journal = Journal(store, thread_id, uses_snapshots=True)
    async with delivering(journal, team):
        was_going = await _cancel(journal, team.spec.name, graceful, hooks_of(store, team.spec))
    if was_going and journal.thread.run.status == "cancelled":
        await abandon_questions(journal, team)
    return was_going


async def cancel(store: Store, team: str, thread_id: str, *, graceful: bool) -> bool:
    """Tell the thread's runner to stop or, with none, end its run here. False if it had ended."""
    return await _cancel(Journal(store, thread_id, uses_snapshots=True), team, graceful, {})


async def _cancel(journal: Journal, team: str, graceful: bool, hooks: TeamHooks) -> bool:
    store, thread_id = journal.store, journal.thread.id
    await journal.refresh()
    async with journal.locked():
        row = journal.row
        if row.team != team:
            raise ThreadNotFound(
                f"There is no thread {thread_id!r} for this team.", thread_id=thread_id
            )
        if row.is_leased:
            journal.set(cancel=max(row.cancel, GRACEFUL if graceful else AT_ONCE))
        elif row.status in ("running", "paused", "queued"):
            set_receivers(journal, hooks)
            journal.add(journal.thread.run.key, CANCELLED)
            release_or_open_next(journal, "cancelled")
        else:
            return False
    if row.cancel:
        store.leases.signal(row.number, row.cancel)
    else:
        await resources.release((store, thread_id), paused=False)
    return True
