"""From a request to a claimed thread, by the rules on owners, leases, pauses and repeats."""

import asyncio
import dataclasses
import uuid
from dataclasses import dataclass
from typing import Literal

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.new_thread import NewThread, title_of
from teamgraph.checkpoints.owners import this_process
from teamgraph.checkpoints.rows import GRACEFUL
from teamgraph.errors import InvalidInput, ThreadBusy, ThreadNotFound, ThreadPaused
from teamgraph.nodes.asides import wants_answer
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.runtime import attached_files
from teamgraph.runs import inbox
from teamgraph.runs.attachments import check_sendable
from teamgraph.runs.compatibility import check_unfinished_work
from teamgraph.runs.decisions import decide, expire, open_requirements
from teamgraph.runs.dynamic import bind_afresh, varies_by_run
from teamgraph.runs.ending import CALLER_LEFT, SUPERSEDED
from teamgraph.runs.guests import guests_of
from teamgraph.runs.notices import check_notify_hooks, subscribe
from teamgraph.runs.repeats import check_same_message, check_same_request
from teamgraph.runs.request import RunRequest
from teamgraph.runs.rewind import as_new_run
from teamgraph.runs.setup import store_setup
from teamgraph.spec.context import RunContext
from teamgraph.state.keys import Key
from teamgraph.state.records import RequirementDecided, RunOpened, RunResumed
from teamgraph.state.stored_files import stored_reference
from teamgraph.state.tree import RecordedRequirement, Run, UserMessage

Claim = Literal["lease", "queue"]
"""Whether this process is to run the thread, or leaves it for a worker."""
_POLL_SECONDS = 0.05


@dataclass
class Admitted:
    run: Run
    root: BoundTeam
    is_claimed: bool
    """If not, the run has nothing to do here: it has its result, or is left to a worker."""
    message: UserMessage | None = None
    """What the request became, if the thread was busy."""


class _ThreadChanged(Exception):
    """The thread changed between reading it and locking it."""


async def admit(
    journal: Journal, team: BoundTeam, request: RunRequest, claim: Claim = "lease"
) -> Admitted:
    """Take the thread for this request, or find that it needs no work. It may wait for others.

    A repeated request, or one whose decisions came while another process ran the thread, is
    treated as `run(None)`. If it had to wait for that process, its result is that run's.
    """
    is_new = not (request.named or request.run_id)
    has_waited = False
    awaited: Run | None = None
    journal.redact = team.redact
    request = request.redacted(team.redact)
    while True:
        if not is_new:
            await journal.refresh()
        _check_owner(journal, team, request)
        _check_still_queued(journal, request)
        repeated = journal.thread.requests.get(request.run_id or "")
        if journal.thread.user_messages and not repeated:
            message = journal.thread.user_messages.get(request.run_id or "")
            if message:
                check_same_message(journal.thread, message, request)
                return Admitted(journal.thread.run, team, is_claimed=False, message=message)
        if repeated and request.rewind and repeated.opened.replaces:
            request = dataclasses.replace(request.without_input(), state=None, metadata=None)
        if repeated and (request.text is not None or request.rewind):
            check_same_request(journal.thread, repeated, request)
            if _was_ended_on_purpose(repeated):
                return Admitted(repeated, team, is_claimed=False)
            request = dataclasses.replace(
                request.without_input(), state=None, limits=None, metadata=None
            )
        if request.text is None and not (request.decisions or request.rewind):
            run = awaited = repeated or awaited or journal.thread.run
            if _has_its_result(journal, run, request, has_waited):
                return Admitted(run, team, is_claimed=False)
        joins_inbox = request.if_busy != "refuse" and _is_busy(journal, request)
        if journal.exists and journal.row.is_leased and not (request.decisions or joins_inbox):
            if claim == "queue" and request.text is None and not request.rewind:
                return Admitted(journal.thread.run, team, is_claimed=False)
            is_own_run = has_waited or repeated is not None
            await _wait_for_runner(journal, is_own_run=is_own_run)
            has_waited = is_own_run and request.text is None
            continue
        try:
            if joins_inbox:
                return await _store_message(journal, team, request, claim)
            admitted = await _claim(journal, team, request, claim)
        except _ThreadChanged:
            continue
        if admitted.is_claimed or claim == "queue":
            return admitted
        request, has_waited, awaited = request.without_input(), True, admitted.run


def _check_owner(journal: Journal, team: BoundTeam, request: RunRequest) -> None:
    if request.text is not None and not journal.exists:
        return
    row = journal.row
    must_be_user = request.text is not None or request.rewind or request.user_id is not None
    if row.team != team.spec.name:
        raise ThreadNotFound(f"There is no thread {row.id!r} for this team.", thread_id=row.id)
    if must_be_user and row.user_id != request.user_id:
        raise ThreadNotFound(f"There is no thread {row.id!r} for this user_id.", thread_id=row.id)


def _check_still_queued(journal: Journal, request: RunRequest) -> None:
    if request.fence is None:
        return
    if journal.row.status != "queued" or journal.row.fence != request.fence:
        raise _busy(journal)


def _was_ended_on_purpose(run: Run) -> bool:
    """A retried request goes on with a run that lost its caller, but undoes no stop or cancel."""
    return run.status == "stopped" or (run.status == "cancelled" and run.ended != CALLER_LEFT)


def _has_its_result(journal: Journal, run: Run, request: RunRequest, has_waited: bool) -> bool:
    if run is not journal.thread.run or run.status == "completed":
        return True
    if run.ended is None or run.has_new_decisions or journal.row.status == "queued":
        return False
    if run.status == "paused":
        none_has_expired = len(open_requirements(journal)) == len(run.requirements)
        has_work = request.changes_the_run or wants_answer(journal.thread)
        return bool(run.requirements) and none_has_expired and not has_work
    return has_waited


async def _wait_for_runner(journal: Journal, *, is_own_run: bool) -> None:
    """Wait for a run that the caller has a part in, or that is ending. Refuse any other."""
    if not (is_own_run or journal.row.cancel):
        await asyncio.sleep(_POLL_SECONDS)  # a stream that was just dropped is about to cancel
        await journal.refresh()
        if journal.exists and journal.row.is_leased and not journal.row.cancel:
            raise _busy(journal)
    await asyncio.sleep(_POLL_SECONDS)


def _busy(journal: Journal) -> ThreadBusy:
    thread_id = journal.thread.id
    advice = "Give if_busy= to queue a message, steer the run or interrupt it."
    return ThreadBusy(
        f"The thread {thread_id!r} is busy with another run. {advice}", thread_id=thread_id
    )


def _is_busy(journal: Journal, request: RunRequest) -> bool:
    """Whether a message cannot start a run now. A thread that waits for its answer is not busy."""
    if request.text is None or not journal.exists:
        return False
    row = journal.row
    if row.is_leased or row.tries is not None or row.status == "queued":
        return True
    requirements = open_requirements(journal)
    if row.status == "paused" and requirements:
        return bool(request.files) or not _answers(request, requirements)
    return row.status in ("running", "paused") and bool(inbox.waiting(journal.thread))


def _is_about_to_start(journal: Journal) -> bool:
    """Such a run is left to start and be cancelled, so that models are shown its task later."""
    return journal.row.status == "queued" and not (
        journal.thread.run.root.delegations or inbox.starts_later(journal.row)
    )


def _answers(request: RunRequest, requirements: list[RecordedRequirement]) -> bool:
    first = requirements[0].requirement
    may_answer = request.answerable is None or first.id in request.answerable
    return len(requirements) == 1 and first.kind == "input" and may_answer


async def _store_message(
    journal: Journal, team: BoundTeam, request: RunRequest, claim: Claim
) -> Admitted:
    """It takes no lease, so it is stored at once, whoever runs the thread."""
    request, root = await _prepared(journal, team, request)
    thread = journal.thread
    async with journal.locked():
        is_stored = request.run_id in thread.user_messages or request.run_id in thread.requests
        if journal.thread is not thread or is_stored or not _is_busy(journal, request):
            raise _ThreadChanged
        row, run = journal.row, thread.run
        opened = _run_opened(journal, root, request)
        message = inbox.add_message(journal, request, opened, has_caller=claim == "lease")
        if request.named and not row.named:
            journal.set(named=1)
        if request.if_busy == "interrupt" and row.is_leased:
            journal.set(cancel=max(row.cancel, GRACEFUL))
        elif request.if_busy == "interrupt" and not _is_about_to_start(journal):
            journal.add(run.key, SUPERSEDED)
            inbox.release_or_open_next(journal, SUPERSEDED.status)
        elif message.steers and row.status == "paused" and claim == "queue":
            journal.add(run.key, RunResumed())
            journal.release("queued")
    if row.cancel:
        journal.store.leases.signal(row.number, row.cancel)
    return Admitted(thread.run, root, is_claimed=False, message=message)


def _as_answer(journal: Journal, request: RunRequest) -> RunRequest:
    """New text answers a sole `input` requirement, and is refused while anything else waits."""
    if request.text is None or not journal.exists:
        return request
    if journal.row.status == "queued":
        raise _busy(journal)
    requirements = open_requirements(journal)
    if journal.thread.run.status != "paused" or not requirements or request.rewind:
        return request
    if not _answers(request, requirements):
        waiting = "; ".join(asked.requirement.message for asked in requirements)
        raise ThreadPaused(
            f"The thread {request.thread_id!r} is paused: {waiting} Decide that with resume(), "
            "or cancel() it. With if_busy=, a message is taken meanwhile.",
            thread_id=request.thread_id,
        )
    if request.files:
        raise InvalidInput("Files go with a new task, not with the answer to a question.")
    answer = requirements[0].requirement.answer(request.text, by=request.user_id)
    if request.run_id:
        answer["run_id"] = request.run_id
    return dataclasses.replace(request.without_input(), decisions=[answer])


async def bind_for_run(journal: Journal, team: BoundTeam, request: RunRequest) -> BoundTeam:
    """Today's team, as it is for this thread, user and state."""
    if not varies_by_run(team, journal):
        return team
    thread = journal.thread
    if request.text is None:
        state, run_id = thread.run.state.after(()), thread.run.id
    else:
        state, run_id = thread.state(), request.run_id or ""
    ctx = RunContext(
        deps=request.deps,
        state=state | (request.state or {}),
        user_id=journal.row.user_id if journal.exists else request.user_id,
        thread_id=thread.id,
        run_id=run_id,
        path=team.path,
        files=(*await attached_files(journal), *request.files),
    )
    return await bind_afresh(team, journal, ctx, guests_of(journal, team.spec))


async def _prepared(
    journal: Journal, team: BoundTeam, request: RunRequest
) -> tuple[RunRequest, BoundTeam]:
    """The request with its id, and the team for it, once both are known to be usable."""
    if request.text is not None and request.run_id is None:
        request = dataclasses.replace(request, run_id=uuid.uuid4().hex[:20])
    root = await bind_for_run(journal, team, request)
    if root is not team:  # members that are chosen at run time may have hooks of their own
        journal.redact = root.redact
        request = request.redacted(root.redact)
    if request.limits:
        root.check_models(request.limits)
    if request.text is None:
        await check_unfinished_work(journal, root)
    check_notify_hooks(team, root)
    await check_sendable(root, request)
    return request, root


async def _claim(journal: Journal, team: BoundTeam, request: RunRequest, claim: Claim) -> Admitted:
    if request.rewind:
        request = await as_new_run(journal, request)
    request, root = await _prepared(journal, team, _as_answer(journal, request))
    seen = (journal.seq, journal.thread)
    create = None if journal.exists else _new_thread(team, request)
    async with journal.locked(create):
        row = journal.row
        _check_still_queued(journal, request)
        is_running = row.is_leased
        if (journal.seq, journal.thread) != seen and not (request.decisions and is_running):
            raise _ThreadChanged
        if is_running and not request.decisions:
            raise _ThreadChanged
        is_elsewhere = is_running and row.owner != this_process()
        runs_here = claim == "lease" and request.takes_secrets and not is_elsewhere
        decide(journal, root, request.decisions, runs_here=runs_here)
        if is_running:  # its runner will find the decisions before it releases the thread
            return Admitted(journal.thread.run, root, is_claimed=False)
        subscribe(journal, team, is_new_run=request.text is not None)
        expire(journal)
        if request.text is None:
            _resume_run(journal, request, claim)
        else:
            _start_run(journal, root, request)
        if request.text is not None and request.named and not row.named:  # it has become a chat
            journal.set(named=1)
        if claim == "queue":
            journal.release("queued")
            if request.start_at and request.start_at > journal.now():
                journal.set(lease_until=request.start_at)
        else:
            journal.claim()
    if create:
        await journal.store.forget_oldest(journal.row.number)
    return Admitted(journal.thread.run, root, is_claimed=claim != "queue")


def _new_thread(team: BoundTeam, request: RunRequest) -> NewThread:
    return NewThread(
        team=team.spec.name,
        user_id=request.user_id,
        title=title_of(request.text or ""),
        named=int(request.named),
        origin=request.origin,
    )


def _start_run(journal: Journal, root: BoundTeam, request: RunRequest) -> None:
    thread = journal.thread
    if thread.runs and thread.run.status in ("running", "paused"):
        journal.add(thread.run.key, SUPERSEDED)
    journal.add(Key(len(thread.runs) + 1), _run_opened(journal, root, request))
    if request.replaces and len(thread.current_runs) == 1 and not request.kept:
        journal.set(title=title_of(request.text or ""))


def _run_opened(journal: Journal, root: BoundTeam, request: RunRequest) -> RunOpened:
    assert request.run_id and request.text is not None
    for file in request.files:
        if file.data:
            journal.keep(file.data)
    return RunOpened(
        id=request.run_id,
        team=root.spec.name,
        task=request.text,
        setup=store_setup(journal, root),
        before=list(request.before),
        files=[*map(stored_reference, request.files)],
        schema=request.schema.definition if request.schema else None,
        state=request.state or {},
        removed_state=list(request.removed_state),
        limits=request.stored_limits,
        message_ids=list(request.message_ids),
        metadata=request.metadata or {},
        replaces=request.replaces,
        kept=list(request.kept),
    )


def _resume_run(journal: Journal, request: RunRequest, claim: Claim) -> None:
    run = journal.thread.run
    if request.limits:  # the new limits take the place of any question about the old ones
        for asked in open_requirements(journal):
            if asked.requirement.kind == "limit":
                extended = RequirementDecided(id=asked.requirement.id, action="extend", value={})
                journal.add(asked.key, extended)
    is_left_to_a_worker = claim == "queue" and run.has_new_decisions
    if request.changes_the_run or not is_left_to_a_worker:
        resumed = RunResumed(state=request.state or {}, limits=request.stored_limits)
        resumed.removed_state = list(request.removed_state)
        resumed.metadata = request.metadata or {}
        journal.add(run.key, resumed)
