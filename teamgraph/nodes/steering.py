"""Messages that steer a run: who reads them, and what happens to one that comes too late."""

from teamgraph.nodes.hooks import through_hooks
from teamgraph.nodes.runtime import Runtime
from teamgraph.state.records import MessageRead
from teamgraph.state.tree import ThreadState, Turn, UserMessage

_ANSWERED_SHOWN = 10
"""How many messages that were already answered an aside is reminded of."""


def unread(thread: ThreadState) -> list[UserMessage]:
    """Those that steer the run, and that nobody has answered."""
    return [one for one in thread.inbox.values() if one.steers and one.answer is None]


def due_to(thread: ThreadState, turn: Turn) -> list[UserMessage]:
    """The messages for a turn's next request. Only whoever speaks to the user has any."""
    steering = [message for message in thread.inbox.values() if message.steers]
    if turn.opened.aside:
        shown = steering[-len(unread(thread)) - _ANSWERED_SHOWN :]
        return [] if turn.heard else shown
    return steering if turn.may_answer and not turn.opened.review else []


async def read_messages(runtime: Runtime, turn: Turn) -> None:
    """One that a pre-hook blocks is withheld, so that it cannot end work or void an approval."""
    hooks = [hook for part in runtime.agent(turn).chain for hook in part.hooks.pre]
    while messages := runtime.gates.messages_for(turn):  # more may come while hooks run
        for message in messages:
            text = message.text
            if not (message.reader and message.reader.path == turn.path):
                number = len(turn.heard)
                text = await through_hooks(runtime, turn, "message", hooks, text, message=number)
            changed = None if text == message.text else text
            runtime.journal.add(turn.key, MessageRead(id=message.id, text=changed))


def withdraws_answer(runtime: Runtime) -> bool:
    """Whether a message came too late for the answer, whose speaker can take another turn."""
    if not any(not message.withdrew_an_answer for message in unread(runtime.thread)):
        return False
    turn = runtime.run.root
    while turn.ending.of:
        turn = turn.sources[0]
        team = runtime.member(turn).as_team
        if team and not (team.spec.mode.lead_tools or team.spec.mode.models_choose):
            return False  # it would do all its work again
    return bool(turn.replies)
