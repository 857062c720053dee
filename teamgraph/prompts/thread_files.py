"""Which of a thread's files its agents may use."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import TypeVar

from teamgraph.prompts.attribution import is_remembered
from teamgraph.state.past import RunFiles
from teamgraph.state.records import FileRef
from teamgraph.state.stored_files import files_made
from teamgraph.state.tree import Run, ThreadState

_OfRun = TypeVar("_OfRun", Run, RunFiles)


def files_by_run(
    thread: ThreadState, numbers: range, viewer: Run | None = None, edits: int | None = None
) -> list[RunFiles]:
    """Of those of these runs that have any, and were in the conversation when `viewer` began."""
    viewer = viewer or thread.run
    edits = thread.edits if edits is None else edits
    old = _among(thread.past.files, numbers) if thread.past else ()
    runs = _among(thread.runs_with_files, numbers)
    return [*old, *(_files_of(run, edits) for run in runs if not run.is_dropped_for(viewer))]


def _among(runs: Sequence[_OfRun], numbers: range) -> Sequence[_OfRun]:
    def place(number: int) -> int:
        return bisect_left(runs, number, key=lambda run: run.key.run_number)

    return runs[place(numbers.start) : place(numbers.stop)]


def _files_of(run: Run, edits: int) -> RunFiles:
    edit = run.edit_as_of(edits)
    is_answer_gone = edit and edit.whole and not edit.answer
    made = [] if is_answer_gone else files_made(run)
    attached = list(run.files_as_of(edits))
    return RunFiles(run.key, run.earlier, attached, made, is_remembered(run.root))


def usable_files(thread: ThreadState) -> list[FileRef]:
    """What tools are given, oldest first: not those of a blocked task or of a dropped message."""
    if not thread.has_files:
        return []
    refs: list[FileRef] = []
    for run in files_by_run(thread, range(len(thread.runs) + 1)):
        if run.is_remembered or run.key == thread.run.key:
            refs += run.attached
        refs += run.made
    return refs
