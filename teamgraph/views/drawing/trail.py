"""The way that a thread took, up to one of its steps."""

from collections import defaultdict
from collections.abc import Sequence

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import InvalidInput
from teamgraph.state.activity import is_in_progress, overlaps_start
from teamgraph.state.records import ToolFinished
from teamgraph.state.requirements import Requirement
from teamgraph.state.tree import RecordedStep, ThreadState, Turn
from teamgraph.state.values import Path
from teamgraph.views.drawing.picture import Card, Line
from teamgraph.views.terminal_text import counted

_WANTED = {
    "approval": "approval",
    "input": "an answer",
    "external": "a result",
    "limit": "a higher limit",
    "uncertain": "a decision",
}


class Trail:
    """With no journal it is empty, and marks nothing."""

    def __init__(self, journal: Journal | None, upto: int | None) -> None:
        thread = journal.thread if journal else ThreadState("")
        steps = list(thread.steps.values())
        if upto is not None and not 0 <= upto < len(steps):
            raise InvalidInput(f"There is no step {upto}: the thread has {len(steps)}.")
        shown = steps if upto is None else steps[: upto + 1]
        self.is_whole = len(shown) == len(steps)
        self.steps: defaultdict[Path, list[RecordedStep]] = defaultdict(list)
        self.steps_in: defaultdict[Turn, list[RecordedStep]] = defaultdict(list)
        for step in shown:
            self.steps[step.path].append(step)
            self.steps_in[step.turn].append(step)
        self._begun = {turn for own in self.steps_in for turn in own.upward()}
        self._has_later_steps = {
            turn for step in steps[len(shown) :] for turn in step.turn.upward()
        }
        self.turns = [turn for turn in thread.turns.values() if self.has(turn)]
        self.turns_of: defaultdict[Path, list[Turn]] = defaultdict(list)
        for turn in self.turns:
            self.turns_of[turn.path].append(turn)
        self.current: set[RecordedStep] = set()
        if journal and journal.exists and journal.row.is_leased:
            self.current = {step for step in shown if is_in_progress(thread, step)}
        if upto is not None:
            self.current |= {step for step in shown if overlaps_start(step, shown[-1])}
            self.current.add(shown[-1])
        self.waiting: list[Requirement] = []
        if thread.runs and self.is_whole:
            self.waiting = thread.run.requirements
        shown_keys = {step.key for step in shown}
        self.decided = [
            asked.requirement
            for asked in thread.decided.values()
            if self.is_whole or asked.key in shown_keys
        ]

    def has(self, turn: Turn) -> bool:
        """Whether work had reached this turn."""
        skipped = turn.outcome and turn.outcome.status == "skipped"
        return turn in self._begun or (self.is_whole and not skipped)

    def has_ended(self, turn: Turn) -> bool:
        return turn.outcome is not None and self.has(turn) and turn not in self._has_later_steps

    def waits_at(self, path: Path) -> list[Requirement]:
        return [requirement for requirement in self.waiting if requirement.path == path]

    def failed_turns(self, path: Path) -> int:
        ended = (turn for turn in self.turns_of[path] if self.has_ended(turn))
        return sum(bool(turn.outcome and turn.outcome.status == "failed") for turn in ended)

    def mark(
        self,
        card: Card,
        counts: dict[str, int],
        steps: Sequence[RecordedStep] = (),
        waiting: Sequence[Requirement] = (),
        failed_turns: int = 0,
    ) -> None:
        """Write on a card what was done there, what failed and what it waits for."""
        done = " · ".join(counted(count, what) for what, count in counts.items() if count)
        if done:
            card.states.append("visited")
            card.lines.append(Line(done, "visited"))
        failures = max(sum(map(_failed, steps)), failed_turns)
        if failures:
            card.states.append("failed")
            card.lines.append(Line(counted(failures, "failure"), "failed"))
        if not self.current.isdisjoint(steps):
            card.states.append("current")
        if waiting:
            card.states.append("waiting")
        for wanted in dict.fromkeys((_WANTED[r.kind], r.tool) for r in waiting):
            card.lines.append(Line(f"waits for {': '.join(filter(None, wanted))}", "waiting"))


def _failed(step: RecordedStep) -> bool:
    if step.failure is not None:
        return True
    return isinstance(step.output, ToolFinished) and step.output.failed
