"""Storing a message that comes while its thread is busy."""

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import GRACEFUL
from teamgraph.nodes.bound import BoundTeam
from teamgraph.runs import inbox
from teamgraph.runs.claim import (
    Admitted,
    Claim,
    ThreadChanged,
    answers_the_question,
    prepared,
    run_opened,
)
from teamgraph.runs.decisions import open_requirements
from teamgraph.runs.ending import SUPERSEDED
from teamgraph.runs.request import RunRequest
from teamgraph.state.records import RunResumed


def is_busy(journal: Journal, request: RunRequest) -> bool:
    """Whether a message cannot start a run now. A thread that waits for its answer is not busy."""
    if request.text is None or not journal.exists:
        return False
    row = journal.row
    if row.is_leased or row.tries is not None or row.status == "queued":
        return True
    requirements = open_requirements(journal)
    if row.status == "paused" and requirements:
        return bool(request.files) or not answers_the_question(request, requirements)
    return row.status in ("running", "paused") and bool(inbox.waiting(journal.thread))


async def store_message(
    journal: Journal, team: BoundTeam, request: RunRequest, claim: Claim
) -> Admitted:
    """It takes no lease, so it is stored at once, whoever runs the thread."""
    request, root = await prepared(journal, team, request)
    thread = journal.thread
    async with journal.locked():
        is_stored = request.run_id in thread.user_messages or request.run_id in thread.requests
        if journal.thread is not thread or is_stored or not is_busy(journal, request):
            raise ThreadChanged
        row, run = journal.row, thread.run
        opened = run_opened(journal, root, request)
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


def _is_about_to_start(journal: Journal) -> bool:
    """Such a run is left to start and be cancelled, so that models are shown its task later."""
    has_begun = bool(journal.thread.run.root.delegations)
    return journal.row.status == "queued" and not (has_begun or inbox.starts_later(journal.row))
