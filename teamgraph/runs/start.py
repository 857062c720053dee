"""From an order to a claimed thread, by the rules on owners, leases, pauses and repeats."""

import asyncio
import dataclasses
import uuid
from dataclasses import dataclass
from typing import Literal

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.owners import this_process
from teamgraph.errors import InvalidInput, ThreadBusy, ThreadNotFound, ThreadPaused
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.runtime import attached_files
from teamgraph.runs.attachments import check_sendable
from teamgraph.runs.compatibility import check_unfinished_work
from teamgraph.runs.decisions import decide, expire, open_requirements
from teamgraph.runs.dynamic import bind_afresh as cast
from teamgraph.runs.dynamic import varies_by_run as needs_casting
from teamgraph.runs.ending import CALLER_LEFT
from teamgraph.runs.guests import guests_of
from teamgraph.runs.repeats import check_same_request
from teamgraph.runs.request import RunRequest
from teamgraph.runs.setup import keep_setup
from teamgraph.spec.context import RunContext
from teamgraph.state.tree import Run
from teamgraph.state.values import Json

Claim = Literal["lease", "no lease", "queue"]
"""How the thread is taken: by our own loop, by a user's graph, or left for a worker."""
_LOOK_EVERY = 0.05


@dataclass
class Admitted:
    run: Run
    root: BoundTeam
    is_claimed: bool
    """If not, the run has nothing to do here: it has its result, or is left to a worker."""


class _Again(Exception):
    """The thread changed between reading it and locking it."""


async def admit(
    journal: Journal, team: BoundTeam, order: RunRequest, claim: Claim = "lease"
) -> Admitted:
    """Take the thread for this order, or find that it needs no work, waiting for others if it must.

    A repeated request, and decisions that came while another ran the thread, both become an order
    to go on. Once one has waited for that runner, whatever it ended with is the result.
    """
    is_new = not (order.named or order.run_id)
    has_waited = False
    while True:
        if not is_new:
            await journal.refresh()
        _check_owner(journal, team, order)
        _check_still_queued(journal, order)
        repeated = journal.thread.requests.get(order.run_id or "")
        if repeated and order.text is not None:
            check_same_request(journal.thread, repeated, order)
            if _was_ended_on_purpose(repeated):
                return Admitted(repeated, team, False)
            order = dataclasses.replace(order.going_on(), state=None, limits=None)
        if order.text is None and not order.decisions:
            run = repeated or journal.thread.run
            if _has_its_result(journal, run, order, has_waited):
                return Admitted(run, team, False)
        if journal.exists and journal.row.is_leased and not order.decisions:
            if claim == "queue" and order.text is None:
                return Admitted(journal.thread.run, team, False)
            await _wait_for_runner(journal, patient=has_waited or repeated is not None)
            has_waited = order.text is None and (has_waited or repeated is not None)
            continue
        try:
            admitted = await _enter(journal, team, order, claim)
        except _Again:
            continue
        if admitted.is_claimed or claim == "queue":
            return admitted
        order, has_waited = order.going_on(), True


def _check_owner(journal: Journal, team: BoundTeam, order: RunRequest) -> None:
    if order.text is not None and not journal.exists:
        return
    row = journal.row
    must_be_user = order.text is not None or order.user_id is not None
    if row.team != team.spec.name or (must_be_user and row.user_id != order.user_id):
        whose = "this team" if row.team != team.spec.name else "this user_id"
        raise ThreadNotFound(f"There is no thread {row.id!r} for {whose}.", thread_id=row.id)


def _check_still_queued(journal: Journal, order: RunRequest) -> None:
    if order.fence is None:
        return
    if journal.row.status != "queued" or journal.row.fence != order.fence:
        raise _busy(journal)


def _was_ended_on_purpose(run: Run) -> bool:
    """A retried request goes on with a run that lost its caller, but undoes no stop or cancel."""
    return run.status == "stopped" or (run.status == "cancelled" and run.ending != CALLER_LEFT)


def _has_its_result(journal: Journal, run: Run, order: RunRequest, has_waited: bool) -> bool:
    if run is not journal.thread.run or run.status == "completed":
        return True
    if run.ending is None or run.has_news or journal.row.status == "queued":
        return False
    if run.status == "paused":
        return len(open_requirements(journal)) == len(run.requirements) > 0 and not order.changes
    return has_waited


async def _wait_for_runner(journal: Journal, *, patient: bool) -> None:
    """Wait for a run that the caller has a part in, or that is ending. Refuse any other."""
    if not (patient or journal.row.cancel):
        await asyncio.sleep(_LOOK_EVERY)  # a stream that was just dropped is about to cancel
        await journal.refresh()
        if journal.exists and journal.row.is_leased and not journal.row.cancel:
            raise _busy(journal)
    await asyncio.sleep(_LOOK_EVERY)


def _busy(journal: Journal) -> ThreadBusy:
    thread_id = journal.thread.id
    return ThreadBusy(f"The thread {thread_id!r} is busy with another run.", thread_id=thread_id)


def _as_answer(journal: Journal, order: RunRequest) -> RunRequest:
    """New text answers a sole `input` requirement, and is refused while anything else waits."""
    if order.text is None or not journal.exists:
        return order
    if journal.row.status == "queued":
        raise _busy(journal)
    if journal.thread.run.status != "paused" or not (asks := open_requirements(journal)):
        return order
    if len(asks) > 1 or asks[0].requirement.kind != "input":
        waiting = "; ".join(ask.requirement.message for ask in asks)
        raise ThreadPaused(
            f"The thread {order.thread_id!r} is paused: {waiting} Decide that with resume(), "
            "or cancel() it.",
            thread_id=order.thread_id,
        )
    if order.files:
        raise InvalidInput("Files go with a new task, not with the answer to a question.")
    answer = asks[0].requirement.answer(order.text, by=order.user_id)
    if order.run_id:
        answer["run_id"] = order.run_id
    return dataclasses.replace(order.going_on(), decisions=[answer])


async def bind_for_run(journal: Journal, team: BoundTeam, order: RunRequest) -> BoundTeam:
    """Today's team, as it is for this thread, user and state."""
    if not needs_casting(team, journal):
        return team
    thread, is_new = journal.thread, order.text is not None
    ctx = RunContext(
        deps=order.deps,
        state=(thread.state() if is_new else thread.run.state.after(())) | (order.state or {}),
        user_id=journal.row.user_id if journal.exists else order.user_id,
        thread_id=thread.id,
        run_id=(order.run_id or "") if is_new else thread.run.id,
        path=team.path,
        files=(*await attached_files(journal), *order.files),
    )
    return await cast(team, journal, ctx, guests_of(journal, team.spec))


async def _enter(journal: Journal, team: BoundTeam, order: RunRequest, claim: Claim) -> Admitted:
    order = _as_answer(journal, order)
    if order.text is not None and order.run_id is None:
        order = dataclasses.replace(order, run_id=uuid.uuid4().hex[:20])
    root = await bind_for_run(journal, team, order)
    if order.limits:
        root.check_models(order.limits)
    if order.text is None:
        await check_unfinished_work(journal, root)
    await check_sendable(root, order)
    seen = (journal.seq, journal.thread)
    create = None if journal.exists else _new_row(team, order)
    async with journal.locked(create):
        row = journal.row
        _check_still_queued(journal, order)
        is_running = row.is_leased
        if (journal.seq, journal.thread) != seen and not (order.decisions and is_running):
            raise _Again
        if is_running and not order.decisions:
            raise _Again
        is_elsewhere = is_running and row.owner != this_process()
        decide(journal, root, order.decisions, runs_here=claim == "lease" and not is_elsewhere)
        if is_running:  # its runner will find the decisions before it lets go
            return Admitted(journal.thread.run, root, False)
        expire(journal)
        if order.text is None:
            _continue_run(journal, order, claim)
        else:
            _start_run(journal, root, order)
        if order.text is not None and order.named and not row.named:  # it has become a chat
            journal.set(named=1)
        if claim == "queue":
            journal.release("queued")
        else:
            journal.claim(lease=claim == "lease")
    if create:
        await journal.store.forget_oldest(journal.row.number)
    return Admitted(journal.thread.run, root, claim != "queue")


def _new_row(team: BoundTeam, order: RunRequest) -> Json:
    title = " ".join((order.text or "")[:200].replace("\0", "").split())
    columns = {"team": team.spec.name, "user_id": order.user_id, "title": title}
    return columns | {"named": int(order.named), "origin": order.origin}


def _start_run(journal: Journal, root: BoundTeam, order: RunRequest) -> None:
    thread = journal.thread
    if thread.runs and thread.run.status in ("running", "paused"):
        journal.add("ended", thread.run.key, {"status": "cancelled", "reason": "A new task came."})
    terms: Json = {"id": order.run_id, "team": root.spec.name, "task": order.text}
    extras = {
        "setup": keep_setup(journal, root),
        "before": order.before,
        "files": [file.reference() for file in order.files],
        "schema": order.schema and order.schema.definition,
    }
    for file in order.files:
        if file.data:
            journal.keep(file.data)
    terms |= {name: value for name, value in extras.items() if value} | order.changes
    journal.add("run", str(len(thread.runs) + 1), terms)


def _continue_run(journal: Journal, order: RunRequest, claim: Claim) -> None:
    run = journal.thread.run
    if order.limits:  # a changed limit takes the place of the question about the old one
        for ask in open_requirements(journal):
            if ask.requirement.kind == "limit":
                journal.add(
                    "decision", ask.key, {"id": ask.requirement.id, "action": "extend", "value": {}}
                )
    if claim != "queue" or order.changes or not run.has_news:
        journal.add("continued", run.key, order.changes)
