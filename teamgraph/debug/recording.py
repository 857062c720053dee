"""A recording as a replay reads it, and the differences from it that have been found."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.debug.diffs import difference, escaped, readable
from teamgraph.debug.steps import Step, steps_of
from teamgraph.prompts import templates
from teamgraph.state.keys import Key
from teamgraph.state.records import (
    AnswerWithdrawn,
    Body,
    CallAnswered,
    GuestInvited,
    HookStarted,
    MessageReceived,
    MessagesEdited,
    Record,
    ReplyRefused,
    ResultSentBack,
    RunOpened,
    RunResumed,
    StepStarted,
    TurnEnded,
    TurnOpened,
)
from teamgraph.state.tree import ModelReply, ThreadState, Turn
from teamgraph.state.values import Path

_MAX_LINES = 80


@dataclass(frozen=True)
class Divergence:
    """The first place where today's code did not do what the recording did. It prints as a diff."""

    step: int | None
    """The index of the recorded step, or `None` if the difference comes after the last one."""
    reason: str
    """What differs, in a sentence."""
    expected: Any
    """What the recording has there."""
    actual: Any
    """What today's code gave in its place."""

    def __str__(self) -> str:
        where = "" if self.step is None else f"Step {self.step}: "
        old, new = _lines_of(self.expected), _lines_of(self.actual)
        lines = difference(old, new, "recorded", "today").splitlines()
        if len(lines) > _MAX_LINES:
            lines[_MAX_LINES:] = [f"[{len(lines) - _MAX_LINES} more lines]"]
        return "\n".join([where + escaped(self.reason), *lines])


def _lines_of(value: Any) -> list[str]:
    if value is None:
        return []
    return readable(value)


@dataclass
class Segment:
    """A part of a run with no new `state`, guest or edit, and no message that came out of turn."""

    opening: Record
    """The record of the task, or of what the caller changed."""
    guests: frozenset[str]
    end: float = math.inf
    """The `seq` at which the run's next segment opens."""


class Recording:
    """`steps_in` and `segments` go by a run's key, and the rest by a step's or a turn's."""

    def __init__(
        self, journal: Journal, records: Sequence[Record], live: frozenset[str], strict: bool
    ) -> None:
        self.journal, self.thread = journal, journal.thread
        self.live, self.strict = live, strict
        self.steps = {step.key: step for step in steps_of(journal)}
        self.steps_in: dict[str, list[Step]] = defaultdict(list)
        for step in self.steps.values():
            self.steps_in[Key(step.key).run].append(step)
        self.context_hook_steps: dict[Key, list[tuple[Key, HookStarted]]] = defaultdict(list)
        for key, recorded in self.thread.steps.items():
            if isinstance(recorded.started, HookStarted) and recorded.started.when == "context":
                self.context_hook_steps[key.parent].append((key, recorded.started))
        self.segments = _segments(records)
        self.messages: dict[str, list[Record]] = defaultdict(list)
        """By run, the records of the messages that came to steer it."""
        for record in records:
            if isinstance(record.body, MessageReceived) and record.body.how == "steer":
                self.messages[record.key].append(record)
        self.started = {record.key: record.seq for record in records if record.kind == "started"}
        endings = ((r.key, r.body) for r in records if isinstance(r.body, TurnEnded))
        self.ended = {key for key, ended in endings if ended.status != "skipped"}
        decided = self.thread.decided.values()
        self.decisions = {(one.key, one.requirement.kind): one.decision for one in decided}
        self._found: list[Divergence] = []
        self._new_steps: dict[str, Divergence] = {}
        """Steps that are not recorded, by the key prefix of the steps that each one blocks."""

    def is_live(self, path: Path) -> bool:
        return not self.live.isdisjoint(path)

    def is_cut_short(self, turn: Turn) -> bool:
        """Whether the recording leaves this turn unfinished, or stops before it begins."""
        turns = self.thread.turns
        recorded = next(turns[outer.key] for outer in turn.upward() if outer.key in turns)
        outcome = recorded.outcome
        return outcome is None or outcome.status == "skipped" or bool(recorded.stop_reason)

    def comes_after(self, step: Key, segment: Segment) -> bool:
        return self.started.get(step, 0) > segment.end

    def reply_at(self, key: Key) -> ModelReply | None:
        """The recorded reply, unless its agent is live."""
        step = self.thread.steps.get(key)
        if step is None or self.is_live(step.path):
            return None
        return next((reply for reply in step.turn.replies if reply.key == key), None)

    def with_recorded_wording(self, today: ThreadState, key: Key, body: Body) -> Body:
        """A record of today's, with the words that teamgraph itself gave it in the recording."""
        turn, call = self.thread.turns.get(key), self.thread.calls.get(key)
        match body:
            case CallAnswered() if call and call.result is not None and call.failed == body.failed:
                return dataclasses.replace(body, result=call.result)
            case ReplyRefused() | ResultSentBack() if turn:
                replies = turn.replies[len(today.turns[key].replies) - 1 :]
                if replies and replies[0].objection:
                    return dataclasses.replace(body, text=replies[0].objection)
            case TurnEnded() if turn and turn.ending.error and turn.ending.status == body.status:
                return dataclasses.replace(body, error=turn.ending.error)
            case TurnOpened(task=templates.REVIEW | templates.GO_ON) if turn and turn.opened.task:
                return dataclasses.replace(body, task=turn.opened.task)
        return body

    def failure_of(self, turn: Turn) -> str | None:
        """Why this turn failed in the recording, if a lead was told that it did."""
        recorded = self.thread.turns.get(turn.key)
        if recorded and recorded.outcome and recorded.outcome.status == "failed":
            return recorded.outcome.error
        return None

    def note_difference(self, key: str, reason: str, expected: Any, actual: Any) -> None:
        index = self.steps[key].index if key in self.steps else None
        self._found.append(Divergence(index, reason, expected, actual))

    def note_new_step(self, turn: Turn, started: StepStarted, actual: Any) -> None:
        """Today's code has come to a step that is not recorded, as it must at the end."""
        reason = (
            f"{step_title(turn.path, started.step_kind, started.name)} is not in the recording."
        )
        new = Divergence(None, reason, None, actual)
        if self.is_cut_short(turn):
            self._new_steps[f"{turn.key}/"] = new
        else:
            self._new_steps.setdefault("", new)
            self._found.append(new)

    def note_missing_step(self, step: Step, why: str) -> None:
        """If a new step kept the replay from reaching this one, the new step is what is shown."""
        for key, new in self._new_steps.items():
            if step.key.startswith(key):
                self._found.append(dataclasses.replace(new, step=step.index))
                return
        reason = f"{step_title(step.path, step.kind, step.name)} was not made. {why}"
        self.note_difference(step.key, reason.strip(), step.input, None)

    @property
    def divergence(self) -> Divergence | None:
        """The earliest. One that comes after the last step is the latest."""
        at_steps = [found for found in self._found if found.step is not None]
        if at_steps:
            return min(at_steps, key=lambda found: found.step or 0)
        return next(iter(self._found), None)


def _segments(records: Sequence[Record]) -> dict[str, list[Segment]]:
    runs: dict[str, list[Segment]] = {}
    guests: frozenset[str] = frozenset()
    run = Key()
    for record in records:
        match body := record.body:
            case GuestInvited():
                guests |= {body.name}
            case RunOpened():
                run = record.key
                runs[run] = [Segment(record, guests)]
            case RunResumed() if body.state or body.removed_state or guests != runs[run][-1].guests:
                _open_segment(runs[run], Segment(record, guests))
            case MessagesEdited() | AnswerWithdrawn() | TurnOpened(aside=True):
                _open_segment(runs[run], Segment(record, guests))
    return runs


def _open_segment(segments: list[Segment], segment: Segment) -> None:
    segments[-1].end = segment.opening.seq
    segments.append(segment)


def step_title(path: Path, kind: str, name: str) -> str:
    what = f"{kind} {name}" if kind in ("tool", "hook", "function") else f"{kind} call"
    return f"The {what} of {'/'.join(path[1:]) or 'the team'}"
