"""Today's code against a recording: no model is called and nothing is done, unless named `live`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.store import Store
from teamgraph.debug.playback import Playback
from teamgraph.debug.recording import Divergence, Stretch, Tape
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.runtime import attached_files
from teamgraph.runs.dynamic import bind_afresh as cast
from teamgraph.runs.guests import guests_of
from teamgraph.spec.context import RunContext
from teamgraph.spec.output import parse_output
from teamgraph.state.results import RunResult
from teamgraph.state.run_results import result_of
from teamgraph.state.tree import Run
from teamgraph.state.values import Json
from teamgraph.tools import resources

__all__ = ["Divergence", "Replay", "replay"]


@dataclass(frozen=True)
class Replay:
    """What came of running today's code against a recording."""

    divergence: Divergence | None
    result: RunResult | None
    """Of the last run, if the replay got to its end and that was not a failure."""

    @property
    def matches(self) -> bool:
        return self.divergence is None


class _ScratchJournal(Journal):
    """The replay's own journal, in memory."""

    def __init__(self, tape: Tape) -> None:
        super().__init__(Store.at(None), tape.thread.id)
        self._tape = tape

    def add(self, kind: str, key: str, body: Json, *, at: float | None = None) -> None:
        super().add(kind, key, self._tape.in_recorded_words(self.thread, kind, key, body), at=at)


async def replay(
    recording: Journal, team: BoundTeam, live: frozenset[str], strict: bool, deps: Any
) -> Replay:
    await recording.load()
    tape = Tape(recording, await recording.read(0, recording.seq), live, strict)
    journal = _ScratchJournal(tape)
    journal.blobs |= recording.blobs
    result = None
    for recorded in recording.thread.runs:
        for stretch in tape.stretches[recorded.key]:
            playback = await _play(journal, team, tape, stretch, deps)
        _compare_ends(tape, recorded, playback)
        if recorded.root.outcome and not playback.run.root.outcome:
            return Replay(tape.divergence, None)  # later runs would build on an answer it lacks
        result = _end_as_recorded(journal, recorded)
    return Replay(tape.divergence, result)


async def _play(
    journal: Journal, team: BoundTeam, tape: Tape, stretch: Stretch, deps: Any
) -> Playback:
    from teamgraph.runs.driving import LoopHost

    opening, name = stretch.opening, team.spec.name
    async with journal.locked({"team": name}):
        journal.add(opening.kind, opening.key, opening.body | {"team": name}, at=opening.at)
        journal.claim(lease=False)
    ctx = RunContext(
        deps=deps,
        state=journal.thread.run.state.after(()),
        user_id=tape.journal.row.user_id,
        thread_id=journal.thread.id,
        run_id=journal.thread.run.id,
        path=team.path,
        files=await attached_files(journal),
    )
    guests = [guest for guest in guests_of(tape.journal, team.spec) if guest.name in stretch.guests]
    playback = Playback(journal, await cast(team, journal, ctx, guests), tape, stretch, deps)
    try:
        await LoopHost(playback).drive()
    finally:
        await resources.release(playback.scope, paused=False)
    return playback


def _compare_ends(tape: Tape, recorded: Run, playback: Playback) -> None:
    for step in tape.steps_in[recorded.key]:
        # A summary is only wanted by another step, and a live agent may find its own way.
        is_owed = step.kind != "summary" and not tape.is_live(step.path)
        if is_owed and step.key not in playback.thread.effects:
            tape.was_not_made(step, _obstacle(playback, step.key))
            break
    expected, actual = (t.outcome and t.outcome.content for t in (recorded.root, playback.run.root))
    if expected != actual:
        reason = f"The answer is different. {_obstacle(playback, '')}"
        tape.differs("", reason.strip(), expected, actual)


def _obstacle(playback: Playback, key: str) -> str:
    """The error that kept the replay from this place in the tree, if there was one."""
    while key := key.rpartition("/")[0]:
        turn, call = playback.thread.turns.get(key), playback.thread.calls.get(key)
        if turn and turn.outcome and turn.outcome.error:
            return turn.outcome.error
        if call and call.failed:
            return str(call.result)
    return str(playback.halt["reason"]) if playback.halt else ""


def _end_as_recorded(journal: Journal, recorded: Run) -> RunResult | None:
    run = journal.thread.run
    if recorded.ending is None:
        return None
    journal.add("ended", run.key, recorded.ending, at=run.resumed_at + recorded.duration)
    run.asks = dict(recorded.asks)
    return None if run.status == "failed" else result_of(run, journal.thread.id, parse_output)
