"""The messages that steered a recorded run, sent again at the same point of today's."""

import bisect
from collections import deque

from teamgraph.checkpoints.journal import Journal
from teamgraph.state.records import MessageReceived
from teamgraph.state.tree import Run, ThreadState


class Steering:
    """A message is due once as many model calls have begun as when it first came."""

    def __init__(self, thread: ThreadState, run: Run | None = None) -> None:
        self._calls = 0
        self._waiting: deque[tuple[int, MessageReceived]] = deque()
        if run and run.messages:
            steps = (step for step in thread.steps.values() if step.turn.run is run)
            starts = sorted(step.started_at for step in steps if step.kind == "model")
            for message in run.messages:
                self._waiting.append((bisect.bisect(starts, message.at), message.received))

    def note_model_call(self, journal: Journal) -> None:
        self._calls += 1
        self.send_due(journal)

    def send_due(self, journal: Journal) -> None:
        while self._waiting and self._waiting[0][0] <= self._calls:
            _, received = self._waiting.popleft()
            journal.add(journal.thread.run.key, received)

    def take_unsent(self) -> str | None:
        """The next message that today's run ended too soon for."""
        if not self._waiting:
            return None
        _, received = self._waiting.popleft()
        return received.opened.task
