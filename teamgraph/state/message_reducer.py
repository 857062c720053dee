"""What messages to a busy thread, and edits to its conversation, do to its tree."""

import dataclasses
from collections import defaultdict

from teamgraph.state import records
from teamgraph.state.keys import Key
from teamgraph.state.order import turns_before
from teamgraph.state.tree import Heard, ReplacedCall, Run, ThreadState, Turn, UserMessage


def receive(thread: ThreadState, at: float, received: records.MessageReceived) -> None:
    """A runner may hear of this after records that come later, so it only fills the inbox."""
    message = UserMessage(received, at, received.opened.task, run=None)
    thread.user_messages[message.id] = thread.inbox[message.id] = message
    if received.replaces:
        _drop_from(thread, thread.user_messages[received.replaces])
    if message.steers:
        _steer(message, thread.run)


def _drop_from(thread: ThreadState, first: UserMessage) -> None:
    messages = thread.run.messages
    while first in messages:
        thread.inbox.pop(messages.pop().id, None)


def _steer(message: UserMessage, run: Run) -> None:
    message.run = run
    run.messages.append(message)


def read(thread: ThreadState, turn: Turn, body: records.MessageRead) -> None:
    message = thread.user_messages[body.id]
    message.reader = turn
    turn.run.metadata = turn.run.metadata | message.received.opened.metadata
    thread.labels |= message.received.opened.metadata
    if body.text is not None:
        message.text = body.text
    turn.heard = [*turn.heard, Heard(message, message.text, message.answer, len(turn.replies))]
    if not turn.opened.aside:
        thread.inbox.pop(message.id, None)
    elif message.answer is None:
        message.aside = turn


def withdraw_answer(thread: ThreadState) -> None:
    run = thread.run
    root = run.root
    for source in root.sources:
        source.ended = dataclasses.replace(source.ending, hidden=True)
    run.withdrawn = root.ended
    root.ended, root.outcome, root.sources = None, None, ()
    root.results += 1
    for message in thread.inbox.values():
        message.withdrew_an_answer = True


def pass_inbox_to(thread: ThreadState, run: Run) -> None:
    """A new run has opened. It is steered by all that the run before it left unread."""
    for message in list(thread.inbox.values()):
        earlier = message.run
        is_over = earlier is not None and (earlier.replaced_by or message.answer is not None)
        if is_over or message.id == run.id:
            del thread.inbox[message.id]
        if is_over:
            continue
        if earlier:
            earlier.messages.remove(message)
        if message.id == run.id:
            message.run = run
        elif earlier:
            message.aside = None
            _steer(message, run)


def drop_queued(thread: ThreadState) -> None:
    """A fork does not run what waits for the original thread."""
    thread.inbox = {name: message for name, message in thread.inbox.items() if message.steers}


def branch_before(thread: ThreadState, first: Key) -> list[Run]:
    """Start a branch without this run and those after it, which are returned.

    Earlier runs keep the conversations that they had, so their steps' inputs stay exact.
    """
    dropped = [run for run in thread.runs[first.number - 1 :] if run.replaced_by is None]
    conversations: dict[tuple[str, ...], list[Turn]] = defaultdict(list)
    for path, turns in thread.conversations.items():
        conversations[path] = turns[: turns_before(turns, first.number)]
    thread.conversations = conversations
    return dropped


def replace_runs(thread: ThreadState, run: Run, dropped: list[Run]) -> None:
    for old in dropped:
        old.replaced_by = run
    run.replaced = [one for old in dropped for one in (*old.replaced, old)]
    for step in thread.of_latest_runs(thread.steps, dropped[0].number):
        if isinstance(step.started, records.ToolStarted) and step.turn.run.replaced_by is run:
            output = None
            if isinstance(step.output, records.ToolFinished):
                output = dataclasses.replace(step.output, changes=[], version=0)
            thread.replaced_calls.append(ReplacedCall(step.key, step.started, output))
    thread.replaced_calls.sort(key=lambda call: call.key.run_number)
