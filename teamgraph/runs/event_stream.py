"""A run's events, as they happen: those of its records, and the pieces of text between them."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field

from teamgraph.checkpoints.journal import Journal
from teamgraph.models.base import Listener
from teamgraph.nodes.runtime import Runtime
from teamgraph.spec.output import parse_output
from teamgraph.state import events
from teamgraph.state.event_builder import STRIDE, Narrator, ending_event, level_of, numbered
from teamgraph.state.events import LEVELS, Event, Level
from teamgraph.state.records import Record
from teamgraph.state.tree import Run, Turn
from teamgraph.state.values import Json


class EventStream:
    """Collects one stream's events. A record's events are given out once it is committed."""

    def __init__(self, level: Level) -> None:
        self._levels = LEVELS[: LEVELS.index(level) + 1]
        self._ready: list[Event] = []
        self._arrived = asyncio.Event()
        self._uncommitted: list[tuple[Record, list[Event]]] = []
        self._voices: dict[str, _Voice] = {}
        self._shown: _Voice | None = None
        """The voice whose text the reader now takes to be the answer."""
        self._seq = 0
        self._journal: Journal
        self._narrator: Narrator | None = None
        self.attempt: Runtime | None = None

    def follow(self, journal: Journal) -> None:
        self._journal = journal
        journal.observers.append(self)

    def attend(self, attempt: Runtime) -> None:
        self.attempt, attempt.audience = attempt, self

    def wake(self) -> None:
        self._arrived.set()

    async def take(self) -> list[Event]:
        """All events so far, once there are any or `wake` is called."""
        await self._arrived.wait()
        self._arrived.clear()
        ready, self._ready = self._ready, []
        return ready

    def folded(self, record: Record) -> None:
        if record.seq and self.attempt is None:
            return  # the thread's past, which is being read
        if self._narrator is None:
            self._narrator = Narrator(self._journal.thread, parse_output)
        self._uncommitted.append((record, self._narrator.tell(record)))

    def committed(self) -> None:
        uncommitted, self._uncommitted = self._uncommitted, []
        for index, (record, told) in enumerate(uncommitted):
            if not record.seq:  # added while the commit was on its way
                self._uncommitted = uncommitted[index:]
                return
            voice = self._voices.pop(record.key, None) if record.kind == "finished" else None
            if record.kind == "objection" and self._shown:
                self._shown.restart()
            for event in numbered(told, record.seq):
                if isinstance(event, events.RunEnded | events.RunFailure):
                    if self.attempt:  # not the ending of an earlier run that this one closes
                        self._settle_answer(event)
                        self._give(event)
                elif not (voice and voice.has_reasoned and event.type in _TOLD_LIVE):
                    self._give(event)
            self._seq = max(self._seq, record.seq * STRIDE + len(told) - 1)
            if voice and (record.body.get("calls") or "error" in record.body):
                voice.restart(only_if_shown="error" not in record.body)

    def retell(self, run: Run) -> None:
        """The answer and last event of a run that had already ended."""
        event = ending_event(run, self._journal.thread.id, parse_output)
        event.thread_id, event.run_id = self._journal.thread.id, run.id
        self._seq = max(self._seq, (self._journal.seq - 1) * STRIDE + STRIDE // 2)
        event.seq = self._journal.seq * STRIDE
        self._settle_answer(event)
        self._give(event)

    def _settle_answer(self, last: events.RunEnded | events.RunFailure) -> None:
        """Make the text that was streamed, less what was discarded, equal to the result's."""
        content = last.result.content if last.result else ""
        if self._shown and (last.type == "run_cancelled" or self._shown.said == content):
            return
        if self._shown:
            self._shown.restart()
        if content:
            run = next(run for run in self._journal.thread.runs[::-1] if run.id == last.run_id)
            author = run.root
            while source := author.ending.get("of"):
                author = self._journal.thread.turns[source]
            self.say(events.Content(path=author.path, content=content, level="content"), run)

    def listener(self, turn: Turn, key: str, started: Json) -> Listener:
        voice = self._voices[key] = _Voice(self, turn, key, started.get("audience"))
        return voice

    def show(self, voice: _Voice | None) -> None:
        if voice and self._shown and self._shown is not voice:
            self._shown.restart()
        self._shown = voice

    def say(self, event: Event, run: Run) -> None:
        """Give out an event that is live only."""
        event.thread_id, event.run_id, event.seq = self._journal.thread.id, run.id, self._seq + 1
        self._journal.store.feed.publish(self._journal.row.number, event)
        self._give(event)

    def _give(self, event: Event) -> None:
        self._seq = event.seq
        if event.level in self._levels:
            self._ready.append(event)
            self._arrived.set()


_TOLD_LIVE = ("reasoning_started", "reasoning_step")


@dataclass(eq=False)
class _Voice:
    """One model call, as it is streamed."""

    speaker: EventStream
    turn: Turn
    key: str
    audience: str | None
    pieces: list[str] = field(default_factory=list)
    has_reasoned: bool = False

    @property
    def said(self) -> str:
        return "".join(self.pieces)

    @property
    def level(self) -> Level:
        return "content" if self.audience == "user" else "all"

    def text(self, piece: str) -> None:
        if self.audience == "nobody" or not piece:
            return
        if self.audience == "user" and not self.pieces:
            self.speaker.show(self)
        self.pieces.append(piece)
        self._say(
            events.Content(path=self.turn.path, content=piece, step=self.key, level=self.level)
        )

    def reasoning(self, piece: str) -> None:
        where: Json = {"path": self.turn.path, "step": self.key, "level": level_of(self.turn)}
        if not self.has_reasoned:
            self.has_reasoned = True
            self._say(events.Reasoning(type="reasoning_started", **where))
        self._say(events.Reasoning(type="reasoning_step", text=piece, **where))

    def restart(self, *, only_if_shown: bool = False) -> None:
        if self.pieces and (self.audience == "user" or not only_if_shown):
            said, self.pieces = self.said, []
            if self.audience == "user":
                self.speaker.show(None)
            self._say(
                events.Text(
                    type="discarded",
                    path=self.turn.path,
                    text=said,
                    step=self.key,
                    level=self.level,
                )
            )

    def _say(self, event: Event) -> None:
        self.speaker.say(event, self.turn.run)
