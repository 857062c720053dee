"""What a function member is given, and what it may give back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from teamgraph.state.files import File
from teamgraph.state.tree import Message, Outcome


@dataclass(frozen=True)
class Assignment:
    """One piece of work, which a function member is given as its argument."""

    request: str
    """The team's task."""
    task: str
    """What this member is asked to do. It is the request, if nothing more was said."""
    results: Sequence[Outcome] = ()
    """The outcomes that it is shown, the latest last."""
    input: Any = None
    """The previous result's `output`, or else its text. In a `Map`, the item. At first, `task`."""
    text: str = ""
    """The request, the results and the task as one text, to give to a model."""
    history: Sequence[Message] = ()
    """The thread's latest earlier questions and answers, as the team's `History` allows."""


@dataclass(frozen=True)
class MemberResult:
    """What a function member returns to give text for people beside an `output`, or files.

    Args:
        text: What people and later agents read.
        output: A value that pydantic can dump, for `result.output` and the next member's `input`.
        files: They are stored with the thread, and listed in `result.files`.
    """

    text: str
    output: Any = None
    files: Sequence[File] = ()
