"""One thing that a team is asked in an evaluation."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from teamgraph.runs.options import Schema, Task
from teamgraph.state.files import FileSource
from teamgraph.state.values import Json

if TYPE_CHECKING:
    from teamgraph.evaluation.recorded_thread import RecordedThread
    from teamgraph.thread import Thread


@dataclass(frozen=True)
class Case:
    """A task to evaluate a team on, and the answer that is expected.

    Args:
        task: As for `run`. Or a `Thread`, or the `Path` of an export, to expect another answer
            than the one that it gave.
        expected: Whatever the scorers compare the result with.
        name: What reports call it, and how a baseline finds it. By default, the start of the task,
            or the thread's id.
        user_id: As for `run`. The case gets a copy of this user's memories.
        state: As for `run`.
        files: As for `run`.
        output_schema: As for `run`.
        recording: Filled in for a case that is made from a thread.
    """

    task: Task | Thread | os.PathLike[str]
    expected: Any = None
    name: str | None = None
    _: KW_ONLY
    user_id: str | None = None
    state: Json | None = None
    files: Sequence[FileSource] | None = None
    output_schema: Schema = None
    recording: RecordedThread | None = field(default=None, repr=False, compare=False)

    @property
    def thread(self) -> Thread | None:
        """The thread that it was made from. `task` is then that thread's last."""
        return self.recording.thread if self.recording else None
