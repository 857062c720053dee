"""Claiming a thread for a request, and recording how that starts its run or goes on with it."""

import dataclasses
import uuid
from dataclasses import dataclass
from typing import Literal

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.new_thread import NewThread, title_of
from teamgraph.checkpoints.owners import this_process
from teamgraph.errors import InvalidInput, ThreadBusy, ThreadPaused
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.runtime import attached_files
from teamgraph.runs.attachments import check_sendable
from teamgraph.runs.compatibility import check_unfinished_work
from teamgraph.runs.decisions import decide, expire, open_requirements
from teamgraph.runs.dynamic import bind_afresh, varies_by_run
from teamgraph.runs.ending import SUPERSEDED
from teamgraph.runs.guests import guests_of
from teamgraph.runs.notices import check_notify_hooks, subscribe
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


@dataclass
class Admitted:
    run: Run
    root: BoundTeam
    is_claimed: bool
    """If not, the run has nothing to do here: it has its result, or is left to a worker."""
    message: UserMessage | None = None
    """What the request became, if the thread was busy."""


class ThreadChanged(Exception):
    """The thread changed between reading it and locking it."""


async def claim_thread(
    journal: Journal, team: BoundTeam, request: RunRequest, claim: Claim
) -> Admitted:
    if request.rewind:
        request = await as_new_run(journal, request)
    request, root = await prepared(journal, team, _as_answer(journal, request))
    seen = (journal.seq, journal.thread)
    create = None if journal.exists else _new_thread(team, request)
    async with journal.locked(create):
        row = journal.row
        check_still_queued(journal, request)
        is_running = row.is_leased
        if (journal.seq, journal.thread) != seen and not (request.decisions and is_running):
            raise ThreadChanged
        if is_running and not request.decisions:
            raise ThreadChanged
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


async def prepared(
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


def _as_answer(journal: Journal, request: RunRequest) -> RunRequest:
    """New text answers a sole `input` requirement, and is refused while anything else waits."""
    if request.text is None or not journal.exists:
        return request
    if journal.row.status == "queued":
        raise busy_error(journal)
    requirements = open_requirements(journal)
    if journal.thread.run.status != "paused" or not requirements or request.rewind:
        return request
    if not answers_the_question(request, requirements):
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


def answers_the_question(request: RunRequest, requirements: list[RecordedRequirement]) -> bool:
    first = requirements[0].requirement
    may_answer = request.answerable is None or first.id in request.answerable
    return len(requirements) == 1 and first.kind == "input" and may_answer


def check_still_queued(journal: Journal, request: RunRequest) -> None:
    if request.fence is None:
        return
    if journal.row.status != "queued" or journal.row.fence != request.fence:
        raise busy_error(journal)


def busy_error(journal: Journal) -> ThreadBusy:
    thread_id = journal.thread.id
    advice = "Cancel it, or send a new message with if_busy=."
    return ThreadBusy(
        f"The thread {thread_id!r} is busy with another run. {advice}", thread_id=thread_id
    )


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
    journal.add(Key(len(thread.runs) + 1), run_opened(journal, root, request))
    is_the_only_run = thread.run.earlier == len(request.before)
    if request.replaces and is_the_only_run and not request.kept:
        journal.set(title=title_of(request.text or ""))


def run_opened(journal: Journal, root: BoundTeam, request: RunRequest) -> RunOpened:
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
