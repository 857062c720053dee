"""A run's events, as they happen: those of its records, and the pieces of text between them."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field, replace

from teamgraph.checkpoints.journal import Journal
from teamgraph.models.base import Listener
from teamgraph.nodes.runtime import Runtime
from teamgraph.spec.output import parse_output
from teamgraph.state import events
from teamgraph.state.event_builder import STRIDE, EventBuilder, ending_event, level_of, numbered
from teamgraph.state.events import LEVELS, Event, Level
from teamgraph.state.keys import Key
from teamgraph.state.records import ModelStarted, Record, ReplyRefused, StepFailed, TextFinished
from teamgraph.state.tree import Run, Turn, UserMessage
from teamgraph.state.values import Json


class EventStream:
    """Collects one stream's events. A record's events are delivered once it is committed."""

    def __init__(self, level: Level) -> None:
        self._levels = LEVELS[: LEVELS.index(level) + 1]
        self._ready: list[Event] = []
        self._arrived = asyncio.Event()
        self._uncommitted: list[tuple[Record, list[Event]]] = []
        self._replies: dict[str, _StreamedReply] = {}
        self._shown: _StreamedReply | None = None
        """The reply whose text the reader now takes to be the answer."""
        self._seq = 0
        self._journal: Journal
        self._builder: EventBuilder | None = None
        self._message: UserMessage | None = None
        self.runtime: Runtime | None = None

    def follow(self, journal: Journal) -> None:
        self._journal = journal
        journal.observers.append(self)

    def follow_message(self, message: UserMessage) -> None:
        """Also deliver what another runner records for the run that has this message."""
        self._message = message

    def attach(self, runtime: Runtime) -> None:
        self.runtime, runtime.listeners = runtime, self

    def wake(self) -> None:
        self._arrived.set()

    async def take(self) -> list[Event]:
        """All events so far, once there are any or `wake` is called."""
        await self._arrived.wait()
        self._arrived.clear()
        ready, self._ready = self._ready, []
        return ready

    def added(self, record: Record) -> None:
        own_run = self.runtime.run if self.runtime else self._message and self._message.run
        if own_run is not self._journal.thread.run and (record.seq or self.runtime):
            return  # the thread's past, which is being read, or another message's run
        if self._builder is None:
            journal = self._journal
            self._builder = EventBuilder(journal.thread, parse_output, journal.open_file)
        self._uncommitted.append((record, self._builder.events_of(record)))

    def committed(self) -> None:
        uncommitted, self._uncommitted = self._uncommitted, []
        for index, (record, built) in enumerate(uncommitted):
            if not record.seq:  # added while the commit was on its way
                self._uncommitted = uncommitted[index:]
                return
            self._deliver_events_of(record, built)

    def _deliver_events_of(self, record: Record, built: list[Event]) -> None:
        reply = self._replies.pop(record.key, None) if record.kind == "finished" else None
        if isinstance(record.body, ReplyRefused) and self._shown:
            self._shown.restart()
        for event in numbered(built, record.seq):
            was_streamed = reply and reply.has_reasoned and event.type in _STREAMED_LIVE
            if isinstance(event, events.RunEnded | events.RunFailure):
                if self.runtime:  # not the ending of an earlier run that this one closes
                    self._correct_answer(event)
                    self._deliver(event)
            elif not was_streamed:
                self._deliver(event)
        self._seq = max(self._seq, record.seq * STRIDE + len(built) - 1)
        if reply and isinstance(record.body, StepFailed):
            reply.restart()
        elif reply and isinstance(record.body, TextFinished) and record.body.calls:
            reply.restart(only_if_shown=True)

    def repeat_ending(self, run: Run, changes: Json) -> None:
        """The answer and last event of a run that had already ended, with changes to its result."""
        event = ending_event(run, self._journal.thread.id, parse_output, self._journal.open_file)
        if isinstance(event, events.RunEnded):
            event.result = replace(event.result, **changes)
        event.thread_id, event.run_id = self._journal.thread.id, run.id
        self._seq = max(self._seq, (self._journal.seq - 1) * STRIDE + STRIDE // 2)
        self._correct_answer(event)
        event.seq = max(self._journal.seq * STRIDE, self._seq + 1)
        self._deliver(event)

    def _correct_answer(self, last: events.RunEnded | events.RunFailure) -> None:
        """Make the text that was streamed, less what was discarded, equal to the result's."""
        content = last.result.content if last.result else ""
        if self._shown and (last.type == "run_cancelled" or self._shown.streamed_text == content):
            return
        if self._shown:
            self._shown.restart()
        if content:
            run = next(run for run in reversed(self._journal.thread.runs) if run.id == last.run_id)
            author = run.root
            while author.ending.of:
                author = self._journal.thread.turns[author.ending.of]
            self.emit(events.Content(path=author.path, content=content, level="content"), run)

    def listener(self, turn: Turn, key: Key, started: ModelStarted) -> Listener:
        reply = self._replies[key] = _StreamedReply(self, turn, key, started.audience)
        reply.is_withheld = self._journal.redact is not None  # a piece cannot be redacted
        return reply

    def show(self, reply: _StreamedReply | None) -> None:
        if reply and self._shown and self._shown is not reply:
            self._shown.restart()
        self._shown = reply

    def emit(self, event: Event, run: Run) -> None:
        """Deliver an event that has no record, such as a piece of text."""
        event.thread_id, event.run_id, event.seq = self._journal.thread.id, run.id, self._seq + 1
        self._journal.store.notifier.publish(self._journal.row.number, event)
        self._deliver(event)

    def _deliver(self, event: Event) -> None:
        self._seq = event.seq
        if event.level in self._levels:
            self._ready.append(event)
            self._arrived.set()


_STREAMED_LIVE = ("reasoning_started", "reasoning_step")


@dataclass(eq=False)
class _StreamedReply:
    """One model call, as it is streamed."""

    stream: EventStream
    turn: Turn
    key: str
    audience: str | None
    pieces: list[str] = field(default_factory=list)
    has_reasoned: bool = False
    is_withheld: bool = False

    @property
    def streamed_text(self) -> str:
        return "".join(self.pieces)

    @property
    def level(self) -> Level:
        return "content" if self.audience == "user" else "all"

    def text(self, piece: str) -> None:
        if self.audience == "nobody" or self.is_withheld or not piece:
            return
        if self.audience == "user" and not self.pieces:
            self.stream.show(self)
        self.pieces.append(piece)
        self._emit(
            events.Content(path=self.turn.path, content=piece, step=self.key, level=self.level)
        )

    def reasoning(self, piece: str) -> None:
        if self.is_withheld:
            return
        where: Json = {"path": self.turn.path, "step": self.key, "level": level_of(self.turn)}
        if not self.has_reasoned:
            self.has_reasoned = True
            self._emit(events.Reasoning(type="reasoning_started", **where))
        self._emit(events.Reasoning(type="reasoning_step", text=piece, **where))

    def restart(self, *, only_if_shown: bool = False) -> None:
        if self.pieces and (self.audience == "user" or not only_if_shown):
            discarded, self.pieces = self.streamed_text, []
            if self.audience == "user":
                self.stream.show(None)
            self._emit(
                events.Text(
                    type="discarded",
                    path=self.turn.path,
                    text=discarded,
                    step=self.key,
                    level=self.level,
                )
            )

    def _emit(self, event: Event) -> None:
        self.stream.emit(event, self.turn.run)
