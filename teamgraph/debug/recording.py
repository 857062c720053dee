"""A recording as a replay reads it, and the differences from it that have been found."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.debug.steps import Step, difference, escaped, readable, steps_of
from teamgraph.prompts import templates
from teamgraph.state.records import Record
from teamgraph.state.reducer import ThreadState
from teamgraph.state.tree import RecordedStep, Turn
from teamgraph.state.values import Json, Path

_MOST_LINES = 80


@dataclass(frozen=True)
class Divergence:
    """The first place where today's code did not do what the recording did. It prints as a diff."""

    step: int | None
    """The index of the recorded step, or `None` if the difference comes after the last one."""
    reason: str
    expected: Any
    actual: Any

    def __str__(self) -> str:
        where = "" if self.step is None else f"Step {self.step}: "
        old, new = ([] if side is None else readable(side) for side in (self.expected, self.actual))
        lines = difference(old, new, "recorded", "today").splitlines()
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES:] = [f"[{len(lines) - _MOST_LINES} more lines]"]
        return "\n".join([where + escaped(self.reason), *lines])


@dataclass
class Stretch:
    """A part of a run in which the caller gave no new `state` and invited no guest."""

    opening: Record
    """Its `run` or `continued` record."""
    guests: frozenset[str]
    end: float = math.inf
    """The `seq` at which the run's next stretch opens."""


class Tape:
    """`steps_in` and `stretches` go by a run's key, and the rest by a step's or a turn's."""

    def __init__(
        self, journal: Journal, records: Sequence[Record], live: frozenset[str], strict: bool
    ) -> None:
        self.journal, self.thread = journal, journal.thread
        self.live, self.strict = live, strict
        self.steps = {step.key: step for step in steps_of(journal)}
        self.steps_in: dict[str, list[Step]] = defaultdict(list)
        for key, step in self.steps.items():
            self.steps_in[key.partition("/")[0]].append(step)
        self.screenings: dict[str, list[RecordedStep]] = defaultdict(list)
        for effect in self.thread.effects.values():
            if effect.input.get("when") == "context":
                self.screenings[effect.turn.key].append(effect)
        self.stretches = _stretches(records)
        self.started = {record.key: record.seq for record in records if record.kind == "started"}
        self.ended = {
            r.key for r in records if r.kind == "outcome" and r.body["status"] != "skipped"
        }
        self.decisions = {
            (ask.key, ask.requirement.kind): ask.decision for ask in self.thread.decided.values()
        }
        self._found: list[Divergence] = []
        self._held_at: dict[str, Divergence] = {}

    def is_live(self, path: Path) -> bool:
        return not self.live.isdisjoint(path)

    def is_cut_short(self, turn: Turn) -> bool:
        """Whether the recording leaves this turn unfinished, or stops before it begins."""
        turns = self.thread.turns
        recorded = next(turns[outer.key] for outer in turn.upward() if outer.key in turns)
        outcome = recorded.outcome
        return outcome is None or outcome.status == "skipped" or bool(recorded.stop_reason)

    def in_recorded_words(self, today: ThreadState, kind: str, key: str, body: Json) -> Json:
        """A record of today's, with the words that teamgraph itself gave it in the recording."""
        turn, call = self.thread.turns.get(key), self.thread.calls.get(key)
        if kind == "answered" and call and call.result is not None:
            if call.failed == body.get("failed", False):
                return body | {"result": call.result}
        elif kind == "objection" and turn:
            replies = turn.replies[len(today.turns[key].replies) - 1 :]
            if replies and replies[0].objection:
                return body | {"text": replies[0].objection}
        elif kind == "outcome" and turn and turn.outcome and turn.outcome.error:
            if turn.outcome.status == body["status"]:
                return body | {"error": turn.outcome.error}
        elif kind == "turn" and turn and body.get("task") in (templates.REVIEW, templates.GO_ON):
            return body | {"task": turn.terms.get("task", body["task"])}
        return body

    def failure_of(self, turn: Turn) -> str | None:
        """Why this turn failed in the recording, if a lead was told that it did."""
        outcome = self.thread.turns[turn.key].outcome if turn.key in self.thread.turns else None
        return outcome.error if outcome and outcome.status == "failed" else None

    def differs(self, key: str, reason: str, expected: Any, actual: Any) -> None:
        index = self.steps[key].index if key in self.steps else None
        self._found.append(Divergence(index, reason, expected, actual))

    def lacks(self, turn: Turn, started: Json, actual: Any) -> None:
        """Today's code has come to a step that is not recorded, as it must where the tape ends."""
        reason = f"{named(turn.path, started['kind'], started['name'])} is not in the recording."
        new = Divergence(None, reason, None, actual)
        if self.is_cut_short(turn):
            self._held_at[f"{turn.key}/"] = new
        else:
            self._held_at.setdefault("", new)
            self._found.append(new)

    def was_not_made(self, step: Step, why: str) -> None:
        """A new step that holds the way to this one is the better thing to show."""
        if new := next((n for key, n in self._held_at.items() if step.key.startswith(key)), None):
            self._found.append(dataclasses.replace(new, step=step.index))
        else:
            reason = f"{named(step.path, step.kind, step.name)} was not made. {why}"
            self.differs(step.key, reason.strip(), step.input, None)

    @property
    def divergence(self) -> Divergence | None:
        return min(self._found, key=lambda d: math.inf if d.step is None else d.step, default=None)


def _stretches(records: Sequence[Record]) -> dict[str, list[Stretch]]:
    runs: dict[str, list[Stretch]] = {}
    guests: frozenset[str] = frozenset()
    for record in records:
        if record.kind == "guest":
            guests |= {record.body["name"]}
        elif record.kind == "run":
            runs[record.key] = [Stretch(record, guests)]
        elif record.kind == "continued":
            last = runs[record.key][-1]
            if "state" in record.body or guests != last.guests:
                last.end = record.seq
                runs[record.key].append(Stretch(record, guests))
    return runs


def named(path: Path, kind: str, name: str) -> str:
    what = f"{kind} {name}" if kind in ("tool", "hook") else f"{kind} call"
    return f"The {what} of {'/'.join(path[1:]) or 'the team'}"
