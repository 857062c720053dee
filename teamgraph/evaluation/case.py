"""One thing that a team is asked in an evaluation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from teamgraph.state.files import FileSource
from teamgraph.state.values import Json

if TYPE_CHECKING:
    from teamgraph.evaluation.recorded_thread import RecordedThread
    from teamgraph.thread import Thread


@dataclass(frozen=True)
class Case:
    """A task to evaluate a team on, and the answer that is expected.

    Args:
        task: As for `run`. Or a `Thread`, to expect another answer than the one that it gave.
        expected: Whatever the scorers compare the result with.
        name: What reports call it, and how a baseline finds it. By default, the start of the task.

    `user_id`, `state`, `files` and `output_schema` are as for `run`.

    Example:
        Case("What is the capital of Peru?", expected="Lima")
    """

    task: Any
    expected: Any = None
    name: str | None = None
    _: KW_ONLY
    user_id: str | None = None
    state: Json | None = None
    files: Sequence[FileSource] | None = None
    output_schema: Any = None
    recording: RecordedThread | None = field(default=None, repr=False, compare=False)

    @property
    def thread(self) -> Thread | None:
        """The thread that it was made from. `task` is then that thread's last."""
        return self.recording.thread if self.recording else None
