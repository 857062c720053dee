"""From a request to a claimed thread, by the rules on owners, leases, pauses and repeats."""

import asyncio
import dataclasses
from dataclasses import dataclass

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import ThreadNotFound
from teamgraph.nodes.asides import wants_answer
from teamgraph.nodes.bound import BoundTeam
from teamgraph.runs import inbox
from teamgraph.runs.busy import is_busy, store_message
from teamgraph.runs.claim import (
    Admitted,
    Claim,
    ThreadChanged,
    busy_error,
    check_still_queued,
    claim_thread,
)
from teamgraph.runs.decisions import open_requirements
from teamgraph.runs.ending import CALLER_LEFT
from teamgraph.runs.repeats import check_same_message, check_same_request
from teamgraph.runs.request import RunRequest
from teamgraph.runs.rewind import as_steering
from teamgraph.state.tree import Run, ThreadState

_POLL_SECONDS = 0.05


async def admit(
    journal: Journal, team: BoundTeam, request: RunRequest, claim: Claim = "lease"
) -> Admitted:
    """Take the thread for this request, or find that it needs no work. It may wait for others.

    A repeated request, or one whose decisions came while another process ran the thread, is
    treated as `run(None)`. If it had to wait for that process, its result is that run's.
    """
    journal.redact = team.redact
    admission = _Admission(journal, team, request.redacted(team.redact), claim)
    is_new = not (request.named or request.run_id)
    while True:
        if not is_new:
            await journal.refresh()
        admitted = await admission.attempt()
        if admitted:
            return admitted


@dataclass(slots=True)
class _Admission:
    journal: Journal
    team: BoundTeam
    request: RunRequest
    claim: Claim
    has_waited: bool = False
    run: Run | None = None
    """The run that the request goes on with, even once a queued message has opened another."""

    async def attempt(self) -> Admitted | None:
        """`None` if the thread must be read again."""
        journal, team = self.journal, self.team
        _check_owner(journal, team, self.request)
        check_still_queued(journal, self.request)
        if _is_about_old_runs(journal.thread, self.request):
            await journal.load_old_runs()
        known = self._as_a_repeat() or self._finished()
        if known:
            return known
        request = self.request
        if request.rewind:
            request = as_steering(journal, request)
        try:
            if request.if_busy != "refuse" and is_busy(journal, request):
                return await store_message(journal, team, request, self.claim)
            if journal.exists and journal.row.is_leased and not request.decisions:
                return await self._wait_for_runner()
            admitted = await claim_thread(journal, team, request, self.claim)
        except ThreadChanged:
            return None
        if admitted.is_claimed or self.claim == "queue":
            return admitted
        self.request, self.has_waited, self.run = request.without_input(), True, admitted.run
        return None

    def _as_a_repeat(self) -> Admitted | None:
        """If its `run_id` is known, the request only goes on with what it began."""
        thread, request = self.journal.thread, self.request
        run = thread.requests.get(request.run_id or "")
        if run is None:
            message = thread.user_messages.get(request.run_id or "")
            if message is None:
                return None
            check_same_message(thread, message, request)
            return Admitted(thread.run, self.team, is_claimed=False, message=message)
        self.run = run
        if not request.brings_a_message:
            return None
        check_same_request(thread, run, request)
        starts_later = self.claim == "queue" and inbox.starts_later(self.journal.row)
        if starts_later or _was_ended_on_purpose(run):
            return Admitted(run, self.team, is_claimed=False)
        going_on = request.without_input()
        self.request = dataclasses.replace(going_on, state=None, limits=None, metadata=None)
        return None

    def _finished(self) -> Admitted | None:
        if self.request.brings_a_message or self.request.decisions:
            return None
        run = self.run or self.journal.thread.run
        if _has_its_result(self.journal, run, self.request, self.has_waited):
            return Admitted(run, self.team, is_claimed=False)
        return None

    async def _wait_for_runner(self) -> Admitted | None:
        """Wait for a run that the caller has a part in, or that is ending. Refuse any other."""
        journal, only_goes_on = self.journal, not self.request.brings_a_message
        if self.claim == "queue" and only_goes_on:
            return Admitted(journal.thread.run, self.team, is_claimed=False)
        self.has_waited = self.run is not None
        if not (self.has_waited or journal.row.cancel):
            await asyncio.sleep(_POLL_SECONDS)  # a stream that was just dropped is about to cancel
            await journal.refresh()
            if journal.exists and journal.row.is_leased and not journal.row.cancel:
                raise busy_error(journal)
        await asyncio.sleep(_POLL_SECONDS)
        return None


def _is_about_old_runs(thread: ThreadState, request: RunRequest) -> bool:
    """Whether it may edit or repeat one that is not loaded, or decide what one of them asked."""
    if thread.past is None:
        return False
    if request.rewind and request.rewind.index is not None:
        return True
    if any(decision.id not in thread.requirements for decision in request.decisions):
        return True
    is_recent = request.run_id in thread.requests or request.run_id in thread.user_messages
    return bool(request.run_id) and not is_recent and request.run_id in thread.past.request_ids


def _check_owner(journal: Journal, team: BoundTeam, request: RunRequest) -> None:
    if request.text is not None and not journal.exists:
        return
    row = journal.row
    must_be_user = request.brings_a_message or request.user_id is not None
    if row.team != team.spec.name:
        raise ThreadNotFound(f"There is no thread {row.id!r} for this team.", thread_id=row.id)
    if must_be_user and row.user_id != request.user_id:
        raise ThreadNotFound(f"There is no thread {row.id!r} for this user_id.", thread_id=row.id)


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
