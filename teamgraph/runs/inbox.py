"""A thread's inbox: the messages that came while it was busy, in the order that they run."""

import dataclasses

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.errors import InvalidInput, ThreadBusy
from teamgraph.runs.request import RunRequest
from teamgraph.state.keys import Key
from teamgraph.state.records import MessageReceived, RunOpened
from teamgraph.state.tree import ThreadState, UserMessage
from teamgraph.state.values import storable

MAX_WAITING = 100
GRACE_SECONDS = 2.0
"""For how long a message whose turn has come is left to its sender, who has its `deps`."""
_SOON_SECONDS = 60.0


def waiting(thread: ThreadState) -> list[UserMessage]:
    """Those that are still to be read or run, in that order. Interrupts go first."""
    messages = [message for message in thread.inbox.values() if message.answer is None]
    interrupts = [message for message in messages if message.received.how == "interrupt"]
    return [*interrupts, *(message for message in messages if message not in interrupts)]


def is_interrupted(thread: ThreadState) -> bool:
    return any(message.received.how == "interrupt" for message in thread.inbox.values())


def starts_later(row: ThreadRow) -> bool:
    return row.status == "queued" and row.lease_until > row.now + _SOON_SECONDS


def add_message(
    journal: Journal, request: RunRequest, opened: RunOpened, *, has_caller: bool
) -> UserMessage:
    """Only inside `locked`."""
    thread, row = journal.thread, journal.row
    ahead = waiting(thread)
    if request.if_busy == "interrupt":
        ahead = [message for message in ahead if message.received.how == "interrupt"]
    if len(ahead) >= MAX_WAITING:
        raise ThreadBusy(
            f"The thread {thread.id!r} already has {MAX_WAITING} messages waiting.",
            thread_id=thread.id,
        )
    if request.start_at:
        raise InvalidInput("A message with a start time cannot also wait for a busy thread.")
    how = request.if_busy
    assert how != "refuse"
    if has_caller and starts_later(row) and how != "interrupt":
        raise ThreadBusy(
            f"The thread {thread.id!r} has a run that starts later. Leave this with submit.",
            thread_id=thread.id,
        )
    if how == "steer" and not _can_steer(thread, opened):
        how = "queue"
    comes_back = has_caller and (row.status != "paused" or how == "interrupt")
    received = MessageReceived(how=how, opened=opened, has_caller=comes_back)
    received.has_deps, received.replaces = request.deps is not None, request.replaces_message
    journal.add(thread.run.key, received)
    if received.has_deps:
        journal.store.keep_deps((row.number, opened.id), request.deps)
    return thread.user_messages[opened.id]


def _can_steer(thread: ThreadState, opened: RunOpened) -> bool:
    """A message that needs a run of its own to be honoured is queued."""
    run, state = thread.run, thread.state()
    same_state = state | opened.state == state
    same_schema = opened.schema is None or storable(opened.schema) == storable(run.opened.schema)
    same_limits = opened.limits in (None, run.limits)
    return same_state and same_schema and same_limits and not (opened.files or opened.before)


def release_or_open_next(journal: Journal, status: str, expires_at: float | None = None) -> None:
    """Let go of a thread. If its run is over, the next message becomes a queued run.

    Only inside `locked`.
    """
    is_over = status not in ("paused", "queued")
    messages = waiting(journal.thread) if is_over and journal.thread.inbox else []
    if not messages:
        journal.release(status, expires_at)
        return
    received = messages[0].received
    journal.add(Key(len(journal.thread.runs) + 1), dataclasses.replace(received.opened))
    journal.release("queued")
    if received.has_caller:
        journal.set(lease_until=journal.now() + GRACE_SECONDS)
