"""How each piece of a run's work stands. Events do not say who waits, or who was cut off."""

from collections import Counter
from dataclasses import dataclass, field

from teamgraph.state.event_builder import board_of
from teamgraph.state.keys import Key
from teamgraph.state.outputs import item_label
from teamgraph.state.tree import RecordedStep, ThreadState, Turn
from teamgraph.state.values import Path
from teamgraph.views.entries import PlannedTask

_WHEN_NOT_RUNNING = {"paused": "waiting", "queued": "waiting", "interrupted": "interrupted"}
_MOST_TELLING = ("running", "interrupted", "failed", "waiting", "cancelled")
_ITEMS_NAMED = 5
"""Of each status that is worth naming."""


@dataclass
class Items:
    """The items of one `Map`."""

    team: Path
    by_status: Counter[str] = field(default_factory=Counter)
    named: list[tuple[str, str]] = field(default_factory=list)
    """The label and status of a few that are at work, or have failed."""
    done: int = 0
    """However they ended."""

    @property
    def total(self) -> int:
        return self.by_status.total()


class WorkStatus:
    """Of a thread's latest run, at one moment. `status` is the thread's own."""

    def __init__(self, thread: ThreadState, status: str) -> None:
        self._thread, self._status = thread, status
        self._asked = {asked.key for asked in thread.run.undecided}
        steps = [step for step in thread.steps.values() if step.turn.run is thread.run]
        self.open_steps = {step.key: step for step in steps if self._is_in_progress(step)}
        self._at_work = _with_their_teams([step.turn for step in self.open_steps.values()])
        self._failed = self._failed_turns(steps)

    def _is_in_progress(self, step: RecordedStep) -> bool:
        """A call that was cut off stays open while a person is asked, and if they skip it."""
        call = self._thread.calls.get(step.key)
        if not step.is_open or (call and call.result is not None):
            return False
        return self._status != "running" or step.key not in self._asked

    def _failed_turns(self, steps: list[RecordedStep]) -> set[Key]:
        """A turn that fails is left open if no lead will read of it, to be tried again."""
        last_steps = {step.turn: step for step in steps}
        failed = [turn for turn, step in last_steps.items() if _has_failed(step)]
        run = self._thread.run
        if self._status != "failed" or run.ended is None:  # a Map goes on with its other items
            return {one.key for turn in failed for one in turn.upward() if one.item}
        reason = run.ended.reason or ""
        open_turns = [turn for turn in run.root.downward() if turn.outcome is None]
        named = [turn for turn in open_turns if reason.startswith(f"{'/'.join(turn.path)} failed")]
        return _with_their_teams(failed or named)

    def of_turn(self, turn: Turn) -> str:
        if turn.outcome:
            return turn.outcome.status
        if turn.key in self._failed:
            return "failed"
        return self._of_open_work(is_at_work=turn.key in self._at_work)

    def _of_open_work(self, *, is_at_work: bool) -> str:
        if self._status == "completed":
            return "completed"
        if self._status in ("running", "interrupted") and not is_at_work:
            return "waiting"
        if self._status == "running":
            return "running"
        return _WHEN_NOT_RUNNING.get(self._status, "cancelled")

    def of_entry(self, key: str) -> str | None:
        """Of a turn or a step whose end no event has told. `None` if an event is about to."""
        turn = self._thread.turns.get(Key(key))
        if turn and turn.outcome and turn.opened.lead:  # a lead's end has no event
            return turn.outcome.status
        if self._status == "completed" or (turn and turn.outcome):
            return None
        if turn:
            return self.of_turn(turn)
        is_cut_off = key in self._asked and self._status != "interrupted"
        return self._of_open_work(is_at_work=not is_cut_off)

    def of_members(self) -> dict[Path, str]:
        """Of those who have a turn. Of several turns, an open one counts, or else the last."""
        ended: dict[Path, str] = {}
        unfinished: dict[Path, set[str]] = {}
        for turn in self._thread.run.root.downward():
            status = self.of_turn(turn)
            if turn.outcome or status == "completed":
                ended[turn.path] = status
            else:
                unfinished.setdefault(turn.path, set()).add(status)
        return ended | {
            path: min(statuses, key=_MOST_TELLING.index) for path, statuses in unfinished.items()
        }

    def of_items(self) -> list[Items]:
        """Of each `Map` that has begun. One that runs several times has them all counted."""
        maps: dict[Path, Items] = {}
        for team in self._thread.run.root.downward():
            for work in team.delegations:
                if not work.opened.is_item:
                    continue
                if team.path not in maps:
                    maps[team.path] = Items(team.path)
                items, status = maps[team.path], self.of_turn(work.turns[-1])
                items.by_status[status] += 1
                items.done += work.outcome is not None
                is_notable = status in ("running", "failed", "interrupted")
                if is_notable and items.by_status[status] <= _ITEMS_NAMED:
                    items.named.append((item_label(work.opened.task), status))
        return list(maps.values())

    def plan_of(self, lead: Path) -> list[PlannedTask]:
        """The tasks on that lead's latest board."""
        turns = self._thread.run.root.downward()
        planners = [turn for turn in turns if turn.path == lead and turn.board]
        if not planners:
            return []
        board = planners[-1].board
        assert board
        tasks = []
        for task in map(PlannedTask.of, board_of(self._thread, planners[-1])):
            delegation = self._thread.delegations.get(Key(board.tasks[task.id].slot or ""))
            if delegation and not delegation.outcome:
                tasks.append(task.with_status(self.of_turn(delegation.turns[-1])))
            else:
                tasks.append(task)
        return tasks


def _has_failed(step: RecordedStep) -> bool:
    """A tool's error is only told to its model."""
    if step.failure is None or step.turn.outcome or step.kind == "tool":
        return False
    return not step.failure.interrupted


def _with_their_teams(turns: list[Turn]) -> set[Key]:
    return {outer.key for turn in turns for outer in turn.upward()}
