"""A thread as an evaluation reads it: what its caller asked, and what its agents remembered."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from teamgraph.checkpoints.journal import Journal
from teamgraph.runs.guests import guests_of
from teamgraph.runs.request import RunRequest
from teamgraph.spec.agent import AgentSpec
from teamgraph.spec.limits import Limits
from teamgraph.spec.output import OutputSchema, parse_output
from teamgraph.spec.team import TeamSpec
from teamgraph.state import records
from teamgraph.state.keys import Key
from teamgraph.state.reducer import reduced
from teamgraph.state.results import RunResult
from teamgraph.state.run_results import result_of
from teamgraph.state.tree import Run
from teamgraph.thread import Thread

_FACT = re.compile(r"^\[(\w+)\] (.+)$", re.MULTILINE)
_REMEMBERED = re.compile(r"Remembered as \[(\w+)\]")


@dataclass
class _CallerActions:
    """What the caller did during one run."""

    guests: set[str]
    after_stops: list[records.RunResumed] = field(default_factory=list)


class RecordedThread:
    """It is read once, and serves any number of trials."""

    def __init__(self, thread: Thread, journal: Journal, kept: Sequence[records.Record]) -> None:
        self.thread, self.journal = thread, journal
        self.tree = reduced(thread.id, kept)
        self.resumed_with: dict[str, records.RunResumed] = {}
        """How the run was taken up again after each decision, by the requirement's id."""
        self._actions: dict[Key, _CallerActions] = {}
        self._read_caller_actions(kept)

    @classmethod
    async def read(cls, thread: Thread, until: int | None = None) -> RecordedThread:
        """`until` is the `seq` of the last record to keep."""
        journal = Journal(thread.store, thread.id)
        await journal.refresh()
        kept = await journal.read(0, min(until or journal.seq, journal.seq))
        await journal.load()
        return cls(thread, journal, kept)

    def _read_caller_actions(self, kept: Sequence[records.Record]) -> None:
        actions = _CallerActions(set())
        decided: list[str] = []
        was_stopped = False
        for record in kept:
            match body := record.body:
                case records.RunOpened():
                    actions = self._actions[record.key] = _CallerActions(set(actions.guests))
                    decided, was_stopped = [], False
                case records.GuestInvited():
                    actions = _CallerActions(actions.guests | {body.name}, actions.after_stops)
                case records.RequirementDecided():
                    decided.append(body.id)
                case records.RunEnded():
                    was_stopped = body.status == "stopped"
                case records.RunResumed():
                    self._actions[record.key] = actions
                    self.resumed_with |= dict.fromkeys(decided, body)
                    if was_stopped:
                        actions.after_stops.append(body)
                    decided, was_stopped = [], False

    @property
    def user_id(self) -> str | None:
        return self.journal.row.user_id

    @property
    def earlier_tasks(self) -> list[str]:
        return [run.opened.task for run in self.tree.current_runs[:-1]]

    @property
    def task(self) -> str:
        """Of its last run, with the messages that steered that."""
        run = self.tree.run
        steering = (message.received.opened.task for message in run.messages)
        return "\n\n".join([run.opened.task, *steering])

    @property
    def result(self) -> RunResult | None:
        """Of its last run, unless that failed, or was cancelled or cut off."""
        if self.tree.run.status in ("running", "failed", "cancelled"):
            return None
        return result_of(self.tree.run, self.thread.id, parse_output, self.journal.open_file)

    def request_for(self, run: Run, thread_id: str) -> RunRequest:
        """What the caller asked, for another thread."""
        opened = run.opened
        return RunRequest(
            thread_id,
            text=opened.task,
            before=opened.before,
            user_id=self.user_id,
            # An edit begins with the state that the runs which it drops have left.
            state=run.state.after(()) if opened.replaces else opened.state,
            removed_state=opened.removed_state,
            metadata=opened.metadata,
            files=[self.journal.open_file(ref) for ref in opened.files],
            schema=OutputSchema.recall(opened.schema) if opened.schema else None,
            limits=Limits(**opened.limits) if opened.limits else None,
        )

    def resumptions_after_stops(self, run: Run) -> list[records.RunResumed]:
        """One for each time that the caller went past a stop."""
        return list(self._actions[run.key].after_stops)

    def guests_in(self, run: Run, team: TeamSpec) -> list[AgentSpec]:
        invited = self._actions[run.key].guests
        if not invited:
            return []
        return [guest for guest in guests_of(self.journal, team) if guest.name in invited]

    def facts(self) -> dict[str, set[str]]:
        """The facts that were there before the thread began, with the agents that saw each."""
        seen_by: dict[str, set[str]] = defaultdict(set)
        made_here: set[str] = set()
        for step in self.tree.steps.values():
            if step.name == "remember" and isinstance(step.output, records.ToolFinished):
                made_here.update(_REMEMBERED.findall(step.output.result))
            elif step.kind == "memory" and step.output:
                for id, text in _FACT.findall(step.text):
                    if id not in made_here or text in seen_by:
                        seen_by[text].add(step.turn.member)
        return seen_by
