"""The user's messages in a stored thread, by the ids that their events have."""

from teamgraph.state.records import FileRef
from teamgraph.state.run_results import messages_of
from teamgraph.state.tree import Message, Run, ThreadState


class SentMessages:
    """A message's id is that of the run that it began, or its own if the thread was busy."""

    def __init__(self, thread: ThreadState) -> None:
        self._thread = thread

    def files(self, id: str) -> list[FileRef]:
        if id in self._thread.user_messages:
            return self._thread.user_messages[id].received.opened.files
        return self._thread.requests[id].opened.files

    def waiting_files(self) -> list[FileRef]:
        """Of the messages that have not yet had their run."""
        return [ref for id in self._thread.inbox for ref in self.files(id)]

    def is_left_behind(self, id: str) -> bool:
        """Whether it was queued for the thread that this is a fork of, and so never runs here."""
        return id not in self._thread.inbox and self._thread.user_messages[id].run is None

    def kept_before(self, id: str) -> list[Message]:
        """For an edit in the middle of a run: what had been said in that run before it."""
        kept = self._thread.requests[id].opened.kept
        return [Message(role=role, content=content, name=name) for role, content, name in kept]

    def index(self, id: str, kept: int | None = None) -> int | None:
        """Its place in `Thread.messages`, or that of one of the messages kept before it."""
        before = 0
        for run in self._thread.current_runs:
            messages = messages_of(run)
            place = _place(run, messages, id, kept)
            if place is not None:
                return before + place
            before += len(messages)
        return None


def _place(run: Run, messages: list[Message], id: str, kept: int | None) -> int | None:
    first = len(run.opened.kept)
    if run.id == id:
        return first if kept is None else min(kept, first)
    for message in run.messages:
        if message.id == id:
            alike = [other for other in run.messages if other.text == message.text]
            said = Message(role="user", content=message.text)
            places = [place for place in range(first + 1, len(messages)) if messages[place] == said]
            return places[alike.index(message)]
    return None
