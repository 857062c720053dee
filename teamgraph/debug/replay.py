"""Today's code against a recording: no model is called and nothing is done, unless named `live`."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.new_thread import NewThread
from teamgraph.checkpoints.store import Store
from teamgraph.debug.recorded_effects import RecordedEffects
from teamgraph.debug.recorded_gates import RecordedGates
from teamgraph.debug.recording import Divergence, Recording, Segment
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.runtime import Runtime, attached_files
from teamgraph.runs.dynamic import bind_afresh
from teamgraph.runs.guests import guests_of
from teamgraph.spec.context import RunContext
from teamgraph.spec.output import parse_output
from teamgraph.state.keys import Key
from teamgraph.state.records import AnswerWithdrawn, Body, HookStarted, RunOpened, TurnOpened
from teamgraph.state.results import RunResult
from teamgraph.state.run_results import result_of
from teamgraph.state.tree import Run
from teamgraph.tools import resources

__all__ = ["Divergence", "Replay", "replay"]


@dataclass(frozen=True)
class Replay:
    """What came of running today's code against a recording."""

    divergence: Divergence | None
    """The first difference from the recording, if there is one."""
    result: RunResult | None
    """Of the last run, if the replay got to its end and that was not a failure."""

    @property
    def matches(self) -> bool:
        """Whether today's code did all that the recording did, and nothing else."""
        return self.divergence is None


class _ScratchJournal(Journal):
    """The replay's own journal, in memory."""

    def __init__(self, recording: Recording) -> None:
        super().__init__(Store.at(None), recording.thread.id)
        self._recording = recording

    def add(self, key: Key, body: Body, *, at: float | None = None) -> None:
        super().add(key, self._recording.with_recorded_wording(self.thread, key, body), at=at)


async def replay(
    source: Journal, team: BoundTeam, live: frozenset[str], strict: bool, deps: Any
) -> Replay:
    await source.load()
    recording = Recording(source, await source.read(0, source.seq), live, strict)
    journal = _ScratchJournal(recording)
    journal.blobs |= source.blobs
    journal.redact = team.redact
    result = None
    for recorded in recording.thread.runs:
        for segment in recording.segments[recorded.key]:
            if _can_open(journal, team, segment):
                runtime = await _replay_segment(journal, team, recording, segment, deps)
        _compare_ends(recording, recorded, runtime)
        if recorded.root.outcome and not runtime.run.root.outcome:
            # Later runs would build on an answer that the replay lacks.
            return Replay(recording.divergence, None)
        result = _end_as_recorded(journal, recorded)
    return Replay(recording.divergence, result)


def _can_open(journal: Journal, team: BoundTeam, segment: Segment) -> bool:
    """False if today's code has not come to the place where a message was answered."""
    match segment.opening.body:
        case AnswerWithdrawn():
            return journal.thread.run.root.outcome is not None
        case TurnOpened(member=member):
            turn = journal.thread.turns.get(segment.opening.key.parent.parent)
            if turn is None:
                return False
            return team.spec.is_dynamic or team.find_agent((*turn.path, member)) is not None
    return True


async def _replay_segment(
    journal: Journal, team: BoundTeam, recording: Recording, segment: Segment, deps: Any
) -> Runtime:
    from teamgraph.runs.graph_run import invoke_graph

    opening, name = segment.opening, team.spec.name
    body = opening.body
    if isinstance(body, RunOpened):
        body = dataclasses.replace(body, team=name)
    async with journal.locked(NewThread(team=name)):
        journal.add(opening.key, body, at=opening.at)
        for message in recording.messages[opening.key] if isinstance(body, RunOpened) else ():
            journal.add(message.key, message.body, at=message.at)
        journal.claim(lease=False)
    ctx = RunContext(
        deps=deps,
        state=journal.thread.run.state.after(()),
        user_id=recording.journal.row.user_id,
        thread_id=journal.thread.id,
        run_id=journal.thread.run.id,
        path=team.path,
        files=await attached_files(journal),
    )
    guests = guests_of(recording.journal, team.spec)
    invited = [guest for guest in guests if guest.name in segment.guests]
    runtime = Runtime(
        journal,
        await bind_afresh(team, journal, ctx, invited),
        deps=deps,
        user_id=ctx.user_id,
        gates=lambda runtime: RecordedGates(runtime, recording, segment),
        effects=lambda runtime: RecordedEffects(runtime, recording, segment),
    )
    # A live agent does spend, and is given what the recorded run was.
    recorded = recording.thread.turns[runtime.run.key].run
    runtime.run.limits, runtime.run.extended = recorded.limits, recorded.extended
    runtime.thread.extended = recording.thread.extended
    root = recorded.root
    try:
        if root.delegations or root.outcome or recording.steps_in[recorded.key]:  # it had begun
            await invoke_graph(runtime)
    finally:
        await resources.release(runtime.scope, paused=False)
    return runtime


def _compare_ends(recording: Recording, recorded: Run, runtime: Runtime) -> None:
    for step in recording.steps_in[recorded.key]:
        # A summary is only wanted by another step, and a live agent may find its own way.
        started = recording.thread.steps[Key(step.key)].started
        is_for_an_edit = isinstance(started, HookStarted) and started.when == "edited"
        is_expected = not (step.kind == "summary" or is_for_an_edit or recording.is_live(step.path))
        if is_expected and step.key not in runtime.thread.steps:
            recording.note_missing_step(step, _error_above(runtime, Key(step.key)))
            break
    old, new = recorded.root.outcome, runtime.run.root.outcome
    expected, actual = old and old.content, new and new.content
    if expected != actual:
        reason = f"The answer is different. {_error_above(runtime, Key())}"
        recording.note_difference("", reason.strip(), expected, actual)


def _error_above(runtime: Runtime, key: Key) -> str:
    """The error that kept the replay from this place in the tree, if there was one."""
    while key.parent:
        key = key.parent
        turn, call = runtime.thread.turns.get(key), runtime.thread.calls.get(key)
        if turn and turn.outcome and turn.outcome.error:
            return turn.outcome.error
        if call and call.failed:
            return str(call.result)
    return (runtime.ending and runtime.ending.reason) or ""


def _end_as_recorded(journal: Journal, recorded: Run) -> RunResult | None:
    run = journal.thread.run
    if recorded.ended is None:
        return None
    journal.add(run.key, recorded.ended, at=run.resumed_at + recorded.duration)
    run.asked = dict(recorded.asked)
    if run.status == "failed":
        return None
    return result_of(run, journal.thread.id, parse_output, journal.open_file)
