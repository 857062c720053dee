"""One case, run once on today's team in a scratch store."""

from __future__ import annotations

import dataclasses
import functools
import uuid
from typing import Any, cast

from teamgraph.agent import Agent
from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import TeamGraphError
from teamgraph.evaluation.case import Case
from teamgraph.evaluation.effects import Playback, TrialEffects
from teamgraph.evaluation.matching import RecordedDecisions, RecordedResults
from teamgraph.evaluation.recorded_thread import RecordedThread
from teamgraph.evaluation.steering import Steering
from teamgraph.nodes.bound import BoundTeam
from teamgraph.runs import ending, runner
from teamgraph.runs.guests import with_guests
from teamgraph.runs.options import Task
from teamgraph.runs.request import RunRequest
from teamgraph.spec.limits import Limits
from teamgraph.state.keys import Key
from teamgraph.state.records import CallAnswered, RunResumed
from teamgraph.state.requirements import Requirement
from teamgraph.state.results import RunResult
from teamgraph.state.tree import RecordedRequirement, Run, ThreadState
from teamgraph.state.usage import Usage
from teamgraph.team import Team
from teamgraph.tools import resources
from teamgraph.views.terminal_text import one_line, requirement_text

AnyTeam = Team | Agent
"""An agent is evaluated as its team of one."""
_MOST_QUOTED = 300


class NoRecord(TeamGraphError):
    """The run needs a result or a decision that the recording does not have."""


def request_of(case: Case, thread_id: str | None = None) -> RunRequest:
    """For a case that has no recording."""
    return RunRequest.read(
        "",
        cast(Task, case.task),
        thread_id=thread_id,
        user_id=case.user_id,
        state=case.state,
        files=case.files,
        output_schema=case.output_schema,
    )


class TrialRun:
    """It plays the caller's part: it gives each task, and each decision that the run waits for."""

    def __init__(self, team: AnyTeam, case: Case, live: frozenset[str], deps: Any) -> None:
        self.thread_id = uuid.uuid4().hex[:20]
        self.usage = Usage()
        self._team, self._case, self._deps = team, case, deps
        recording = case.recording
        self._recorded = recording.tree if recording else ThreadState("")
        self._decisions = RecordedDecisions(self._recorded)
        blobs = recording.journal.blobs if recording else {}
        self._playback = Playback(
            RecordedResults(self._recorded), blobs, live, Steering(self._recorded)
        )

    async def run(self) -> RunResult:
        """The result of the last run. Raises `NoRecord`, or whatever a run raises."""
        try:
            return await self._run_all()
        finally:  # a run that is left paused would hold what its live tools opened
            await resources.release((self._team.storage, self.thread_id), paused=False)

    async def _run_all(self) -> RunResult:
        recording = self._case.recording
        if recording is None:
            result = await self._ask(self._team.bound, request_of(self._case, self.thread_id))
            self._check_is_whole(result)
            return result
        for run in recording.tree.current_runs:
            result = await self._ask_again(recording, run)
            if run.status == "completed" or run is recording.tree.run:
                self._check_is_whole(result)
            else:  # the recorded run was broken off too, and its caller went on to the next task
                self._playback.missing.clear()
                await ending.cancel(
                    self._team.storage, self._team.name, self.thread_id, graceful=False
                )
        return result

    async def _ask(self, team: BoundTeam, request: RunRequest) -> RunResult:
        request = dataclasses.replace(request, deps=self._deps, usage=self.usage)
        effects = functools.partial(TrialEffects, self._playback)
        return await runner.run(self._team.storage, team, request, effects=effects)

    async def _ask_again(self, recording: RecordedThread, run: Run) -> RunResult:
        self._playback.run, self._playback.steering = run.key, Steering(recording.tree, run)
        team = self._team.bound
        guests = recording.guests_in(run, team.spec)
        if guests:
            team = BoundTeam(with_guests(team.spec, guests))
        after_stops = recording.resumptions_after_stops(run)
        result = await self._ask(team, recording.request_for(run, self.thread_id))
        while not self._playback.missing:
            request = None
            if result.status == "paused":
                request = self._request_to_resume(await self._decide(recording))
            elif result.status == "stopped" and after_stops:
                request = self._request_to_resume(after_stops.pop(0))
            elif result.status == "completed":
                request = self._request_for_unsent(recording, run)
            if request is None:
                break
            result = await self._ask(team, request)
        return result

    def _request_for_unsent(self, recording: RecordedThread, run: Run) -> RunRequest | None:
        """A message that comes after the answer starts a run of its own."""
        text = self._playback.steering.take_unsent()
        if text is None:
            return None
        first = recording.request_for(run, self.thread_id)
        return RunRequest(self.thread_id, text=text, user_id=first.user_id, schema=first.schema)

    def _request_to_resume(self, resumed: RunResumed | None) -> RunRequest | None:
        if resumed is None:
            return None
        return RunRequest(
            self.thread_id,
            state=resumed.state,
            removed_state=resumed.removed_state,
            metadata=resumed.metadata,
            limits=Limits(**resumed.limits) if resumed.limits else None,
        )

    async def _decide(self, recording: RecordedThread) -> RunResumed | None:
        """Give the decisions that the recording has. Returns how its caller then went on."""
        resumed = None
        journal = Journal(self._team.storage, self.thread_id)
        async with journal.locked():
            for asked in journal.thread.run.undecided:
                wanted = asked.requirement
                tool = self._playback.tool(wanted.path, wanted.tool)
                recorded = self._decisions.take(self._playback.run, wanted, tool)
                if recorded:
                    self._copy_decision(journal, asked, recorded)
                    resumed = recording.resumed_with.get(recorded.requirement.id, RunResumed())
        return resumed

    def _copy_decision(
        self, journal: Journal, asked: RecordedRequirement, recorded: RecordedRequirement
    ) -> None:
        assert recorded.decision
        decision = dataclasses.replace(recorded.decision, id=asked.requirement.id, run_id=None)
        journal.add(asked.key, decision)
        if decision.withheld:
            self._copy_call(journal, asked.key, recorded.key)

    def _copy_call(self, journal: Journal, key: Key, recorded: Key) -> None:
        """A secret was never stored, so its call cannot be checked again, and ends as it did."""
        call = self._recorded.calls[recorded]
        if call.started and call.step and call.step.output:
            version = journal.thread.run.state.version + 1
            journal.add(key, dataclasses.replace(call.started, carried=True))
            journal.add(key, dataclasses.replace(call.step.output, version=version))
        elif call.result is not None:
            journal.add(key, CallAnswered(result=call.result, failed=call.failed))

    def _check_is_whole(self, result: RunResult) -> None:
        if self._playback.missing:
            raise NoRecord(self._playback.missing[0])
        for requirement in result.requirements:
            if not self._may_stay_open(requirement):
                waits = one_line(requirement_text(requirement), _MOST_QUOTED)
                raise NoRecord(f"No decision is recorded for this: {waits}")

    def _may_stay_open(self, requirement: Requirement) -> bool:
        if self._case.recording is None:  # a question to the user is an answer that can be scored
            return requirement.kind == "input" and requirement.tool is None
        tool = self._playback.tool(requirement.path, requirement.tool)
        is_last_run = self._playback.run == self._recorded.run.key
        return is_last_run and self._decisions.was_left_open(self._playback.run, requirement, tool)
