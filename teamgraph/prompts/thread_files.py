"""Which of a thread's files its agents may use."""

from teamgraph.prompts.attribution import is_remembered
from teamgraph.state.records import FileRef
from teamgraph.state.stored_files import files_made
from teamgraph.state.tree import Run, ThreadState


def runs_with_any_files(thread: ThreadState) -> list[Run]:
    runs = {*thread.runs_with_files, *thread.runs_that_made_files}
    return sorted((run for run in runs if run.replaced_by is None), key=lambda run: run.number)


def usable_files(thread: ThreadState) -> list[FileRef]:
    """What tools are given, oldest first: not those of a blocked task or of a dropped message."""
    refs: list[FileRef] = []
    for run in runs_with_any_files(thread):
        if run is thread.run or is_remembered(run.root):
            refs += run.files_as_of(thread.edits)
        edit = run.edit_as_of(thread.edits)
        if not (edit and edit.whole and not edit.answer):
            refs += files_made(run)
    return refs
