"""When a thread's snapshot is saved, and what goes into it."""

from collections.abc import Iterator
from itertools import pairwise

from teamgraph.checkpoints.driver import Queries
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.snapshots import save_snapshot
from teamgraph.prompts.messages import summary_at
from teamgraph.prompts.render_cache import saved_histories
from teamgraph.prompts.summaries import stands_for
from teamgraph.prompts.thread_files import files_by_run
from teamgraph.state.keys import Key
from teamgraph.state.order import last_speaker, turns_before
from teamgraph.state.past import Boundary, Past, SavedSummary
from teamgraph.state.records import ModelStarted, SummaryStarted
from teamgraph.state.snapshot import Snapshot
from teamgraph.state.tree import Run, ThreadState

FIRST = 16
"""A thread of fewer runs has no snapshot."""
EVERY = 8
RECENT = 4
"""The fewest turns after the boundary: the last, and those that a handoff carries by default."""


async def save_if_due(journal: Journal, tx: Queries) -> None:
    """Called as a run ends or pauses, inside `locked`."""
    thread = journal.thread
    count = len(thread.runs)
    if count < FIRST or not journal.uses_snapshots:
        return
    if count % EVERY and journal.runs_read < EVERY:
        return
    starts = [run for run in thread.recent_runs if run.seq]
    if starts:
        shown = _first_turn_shown(thread)
        first = next((run for run in reversed(starts) if run.earlier <= shown), starts[0])
        await save_snapshot(tx, journal.row, Snapshot.of(thread, _past(thread, first)))


def _first_turn_shown(thread: ThreadState) -> int:
    """Of those that the last run wrote out afresh. The next is likely to need them too."""
    firsts = [thread.run.earlier + 1 - RECENT]
    for step in thread.of_latest_runs(thread.steps, len(thread.runs)):
        if not isinstance(step.started, ModelStarted):
            continue
        ref = step.started.ref
        if ref.slice_from is not None:
            firsts.append(ref.slice_from)
        if ref.screened and ref.holds_conversation and step.turn.team is thread.run.root:
            firsts.append(summary_at(thread, ref.history, ref.window)[1])
    return min(firsts)


def _past(thread: ThreadState, first: Run) -> Past:
    """What the runs before this one leave."""
    old, boundary = thread.past, _boundary_before(first)
    past = Past(
        boundary, list(_earlier_boundaries(thread, first)), thread.state_before(first.number)
    )
    ids = (*(old.request_ids if old else ()), *thread.requests, *thread.user_messages)
    past.request_ids = list(dict.fromkeys(ids))
    past.files = files_by_run(thread, range(first.number))
    past.summaries = list(_summaries(thread, first))
    for team, length in boundary.turns:
        speaker = last_speaker(thread, team, thread.conversations[team][:length])
        past.last_speakers.append((team, speaker))
    past.histories = list(saved_histories(thread, past))
    return past


def _boundary_before(run: Run) -> Boundary:
    assert run.seq
    lengths = []
    for conversation, turns in run.conversations.items():
        is_an_items = isinstance(conversation[-1], Key)  # it ends with its run
        length = turns_before(turns, run.number)
        if length and not is_an_items:
            lengths.append((conversation, length))
    return Boundary(run.seq, run.number - 1, run.earlier_edits, lengths)


def _earlier_boundaries(thread: ThreadState, first: Run) -> Iterator[Boundary]:
    """Each is up to three times as far back as the one before, so they are few."""
    known: list[Boundary | Run] = [run for run in thread.recent_runs[::-1] if run.seq]
    if thread.past:
        known += thread.past.earlier_boundaries
    distances = [first.number - _number_after(place) for place in known]
    distances.append(first.number)  # of the thread's start
    last_kept = RECENT
    for place, (distance, following) in zip(known, pairwise(distances), strict=True):
        if distance > 0 and following > 3 * last_kept:
            last_kept = max(distance, last_kept)
            yield place if isinstance(place, Boundary) else _boundary_before(place)


def _number_after(place: Boundary | Run) -> int:
    return place.runs + 1 if isinstance(place, Boundary) else place.number


def _summaries(thread: ThreadState, first: Run) -> Iterator[SavedSummary]:
    """The latest of each scope that later runs can use."""
    for steps in thread.summaries.values():
        for step in reversed(steps):
            started = step.started
            assert isinstance(started, SummaryStarted)
            if started.cut == "own" or step.key.run_number >= first.number:
                continue
            team = started.by[:-1] if started.cut == "history" else first.root.path
            if stands_for(thread, started, thread.conversations.get(team, ())):
                yield SavedSummary(step.key, started, step.text)
                break
