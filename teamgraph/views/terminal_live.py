"""The part of a run's display that changes: the plan, who is at work, and text as it is written.

A frame never shows more than a screenful, so its cost does not grow with the answer.
"""

import time
from collections import defaultdict

from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.segment import SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from teamgraph.state.values import Path
from teamgraph.views.entries import ItemCount, PlannedTask, ToolUse
from teamgraph.views.terminal import Part, SafeMarkdown, styled
from teamgraph.views.terminal_text import call_text, counted, one_line, who
from teamgraph.views.transcript import Transcript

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


def task_line(task: PlannedTask) -> list[Part]:
    line = ["  ", mark(task.status), f" {task.id}, {task.member}: {one_line(task.task, 80)}"]
    if task.depends_on:
        line.append((f" (after {', '.join(task.depends_on)})", "dim"))
    return line


def items_text(count: ItemCount) -> str:
    return f"{count.done:,} of {counted(count.total, 'item')}"


class LiveArea:
    """Rich draws it on its own thread while the transcript changes, so it reads only copies."""

    def __init__(self, transcript: Transcript, *, show_members: bool) -> None:
        self._transcript = transcript
        self._show_members = show_members
        self._began = time.monotonic()
        self._spinner = Spinner("dots")
        self._call_lines: dict[ToolUse, str] = {}

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        room = max(options.size.height - 2, 1)  # what scrolls off the top cannot be erased
        status = self._status_lines()[-max(room // 2, 1) :]
        for line in status:
            line.truncate(options.max_width, overflow="ellipsis")
        room -= len(status)
        answers = [draft for draft in self._transcript.drafts.copy().values() if draft.is_answer]
        if answers and room > 0:
            lines = console.render_lines(SafeMarkdown(answers[0].tail), options, pad=False)
            yield SegmentLines([[], *lines][-room:], new_lines=True)
        yield Group(*status)

    def _status_lines(self) -> list[Text]:
        lines: list[Text] = []
        for plan in self._transcript.plans.copy().values():
            lines += [styled(*task_line(task)) for task in plan.tasks]
        for count in self._transcript.open_maps.copy().values():
            lines.append(styled("  ", mark("running"), f" {who(count.path)} {items_text(count)}"))
        now = time.monotonic()
        spinner = (str(self._spinner.render(now)), "cyan")
        for path, what in self._activities().items():
            lines.append(styled(spinner, (f" {who(path)} ", "bold"), (", ".join(what), "dim")))
        elapsed = f" {self._transcript.team} {now - self._began:.0f} s"
        return [*lines, styled(spinner, (elapsed, "dim"))]

    def _activities(self) -> dict[Path, list[str]]:
        """What each member at work is doing."""
        transcript = self._transcript
        activities: dict[Path, list[str]] = defaultdict(list)
        for turn in transcript.open_turns.copy().values():
            if turn.status == "running":
                activities[turn.path] = []
        for call in transcript.open_calls.copy().values():
            if call not in self._call_lines:  # long arguments are slow to write out
                self._call_lines[call] = one_line(call_text(call.tool, call.arguments))
            activities[call.path].append(self._call_lines[call])
        for progress in transcript.drafts.progress.copy().values():
            activities[progress.path].append(one_line(progress.text))
        for draft in transcript.drafts.copy().values():
            if self._show_members and not draft.is_answer:
                activities[draft.path].append(one_line(draft.tail[-60:]))
            else:
                activities[draft.path].append("writing")
        return activities
