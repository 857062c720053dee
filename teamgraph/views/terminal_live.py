"""The part of a run's display that changes: the plan, who is at work, and text as it is written.

A frame never shows more than a screenful, so its cost does not grow with the answer.
"""

import re
import time
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.segment import SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from teamgraph.state import events
from teamgraph.state.events import Event
from teamgraph.state.values import Json, Path
from teamgraph.views.terminal import Part, SafeMarkdown, styled
from teamgraph.views.terminal_text import call_text, one_line, who

_TAIL = 3000
_FENCE = re.compile(r"^ *(?:```|~~~).*\n", re.MULTILINE)
_MARKS = {
    "finished": ("✓", "green"),
    "failed": ("✗", "red"),
    "running": ("▸", "cyan"),
    "waiting": ("·", "dim"),
    "skipped": ("-", "dim"),
}


def mark(status: str) -> Part:
    """The sign of a member's or a task's status."""
    return _MARKS.get(status, ("!", "yellow"))


def task_line(task: Json) -> list[Part]:
    after = f" (after {', '.join(task['depends_on'])})" if task["depends_on"] else ""
    what = f" {task['id']}, {task['member']}: {one_line(task['task'], 80)}"
    return ["  ", mark(task["status"]), what, (after, "dim")]


@dataclass
class _Draft:
    """The end of a text that is being written."""

    path: Path
    is_answer: bool
    tail: str = ""

    def add(self, piece: str) -> None:
        text = self.tail + piece
        if len(text) > 2 * _TAIL:
            cut = text.find("\n", -_TAIL, -_TAIL // 2) + 1 or len(text) - _TAIL
            fences = _FENCE.findall(text, 0, cut)
            text = (fences[-1] if len(fences) % 2 else "") + text[cut:]  # a code block stays open
        self.tail = text


class LiveArea:
    """Events change it on the run's thread, and rich draws it on another, from copies."""

    def __init__(self, *, show_members: bool) -> None:
        self._show_members = show_members
        self._began = time.monotonic()
        self._spinner = Spinner("dots")
        self._plans: dict[Path, list[Json]] = {}
        self._drafts: dict[str, _Draft] = {}
        self._calls: dict[str, tuple[Path, str]] = {}
        self._team = ""
        self.members: dict[str, Path] = {}
        """Who is at work, by turn."""

    def take(self, event: Event) -> None:
        self._team = event.path[0]
        match event:
            case events.Content():
                draft = _Draft(event.path, is_answer=event.level == "content")
                self._drafts.setdefault(event.step, draft).add(event.content)
            case events.Text() if event.step in self._drafts:
                if event.type == "discarded" or not self._drafts[event.step].is_answer:
                    del self._drafts[event.step]
            case events.MemberStarted():
                self.members[event.turn] = event.path
                self._mark_running(event)
            case events.MemberCompleted():
                self.members.pop(event.turn, None)
            case events.ToolStarted():
                call = one_line(call_text(event.tool, event.arguments))
                self._calls[event.step] = event.path, call
            case events.ToolCompleted():
                self._calls.pop(event.step, None)
            case events.PlanUpdated():
                self._plans[event.path] = event.tasks

    def _mark_running(self, event: events.MemberStarted) -> None:
        """A plan is told again when a task ends, but not when one starts."""
        started = {"status": "waiting", "member": event.member, "task": event.task}
        for lead, plan in self._plans.items():
            if lead[:-1] == event.path[:-1]:
                self._plans[lead] = [
                    task | {"status": "running"} if started.items() <= task.items() else task
                    for task in plan
                ]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        room = max(options.size.height - 2, 1)  # what scrolls off the top cannot be erased
        status = self._status()[-max(room // 2, 1) :]
        for line in status:
            line.truncate(options.max_width, overflow="ellipsis")
        drafts = (d for d in self._drafts.copy().values() if d.is_answer)
        if (answer := next(drafts, None)) and (room := room - len(status)) > 0:
            lines = console.render_lines(SafeMarkdown(answer.tail), options, pad=False)
            yield SegmentLines([[], *lines][-room:], new_lines=True)
        yield Group(*status)

    def _status(self) -> list[Text]:
        lines = [styled(*task_line(task)) for plan in self._plans.copy().values() for task in plan]
        doing: dict[Path, list[str]] = {path: [] for path in self.members.copy().values()}
        for path, call in self._calls.copy().values():
            doing.setdefault(path, []).append(call)
        for draft in self._drafts.copy().values():
            is_shown = self._show_members and not draft.is_answer
            words = one_line(draft.tail[-60:]) if is_shown else "writing"
            doing.setdefault(draft.path, []).append(words)
        now = time.monotonic()
        spinner = (str(self._spinner.render(now)), "cyan")
        for path, what in doing.items():
            lines.append(styled(spinner, (f" {who(path)} ", "bold"), (", ".join(what), "dim")))
        return [*lines, styled(spinner, (f" {self._team} {now - self._began:.0f} s", "dim"))]
