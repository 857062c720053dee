"""Replies that are still being written, and what steps say of their progress."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from teamgraph.state import events
from teamgraph.state.events import Event, Level
from teamgraph.state.values import Path

_TAIL = 3000
_FENCE = re.compile(r"^ *(?:```|~~~).*\n", re.MULTILINE)


@dataclass(eq=False)
class Draft:
    """The text of one reply so far."""

    path: Path
    step: str
    """Empty for an answer that came whole, and not from one model call."""
    level: Level = "team"
    pieces: list[str] = field(default_factory=list)
    tail: str = ""
    """The end of the text, for a display whose cost must not grow with it."""
    is_complete: bool = False

    @property
    def member(self) -> str:
        return self.path[-1]

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def is_answer(self) -> bool:
        return self.level == "content"

    @property
    def is_inner(self) -> bool:
        """Whether it is meant for another agent."""
        return self.level == "all"

    def add(self, piece: str) -> None:
        self.pieces.append(piece)
        self.tail = _shortened(self.tail + piece)


def _shortened(text: str) -> str:
    if len(text) <= 2 * _TAIL:
        return text
    cut = text.find("\n", -_TAIL, -_TAIL // 2) + 1 or len(text) - _TAIL
    fences = _FENCE.findall(text, 0, cut)
    if len(fences) % 2:  # the cut is inside a code block, which must stay open
        return str(fences[-1]) + text[cut:]
    return text[cut:]


class Drafts(dict[str, Draft]):
    """By step. A draft of the run's answer stays until the run ends; others go once complete."""

    def __init__(self) -> None:
        self.progress: dict[str, events.ToolProgress] = {}
        """The latest of each step that is at work."""

    def add(self, event: Event) -> None:
        match event:
            case events.ToolProgress():
                self.progress[event.step] = event
            case events.ToolCompleted():
                self.progress.pop(event.step, None)
            case events.MemberCompleted():
                self._end_progress(lambda last: last.step.startswith(f"{event.turn}/"))
            case events.Activity(type="hook_completed"):
                self._end_progress(lambda last: (last.path, last.tool) == (event.path, event.name))
            case events.Content():
                if event.step not in self:
                    self[event.step] = Draft(event.path, event.step, event.level)
                self[event.step].add(event.content)
            case events.Text() if event.step in self:
                draft = self[event.step]
                draft.is_complete = True
                if event.type == "discarded" or not draft.is_answer:
                    del self[event.step]
            case events.RunEnded() | events.RunFailure():
                self.clear()
                self.progress = {}

    def _end_progress(self, has_ended: Callable[[events.ToolProgress], bool]) -> None:
        self.progress = {step: last for step, last in self.progress.items() if not has_ended(last)}
