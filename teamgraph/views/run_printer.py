"""A run, told in the terminal as it happens."""

import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing

from teamgraph.state import events
from teamgraph.state.events import Event
from teamgraph.state.requirements import Requirement
from teamgraph.state.results import RunResult
from teamgraph.state.stored_files import size_in_words
from teamgraph.state.values import USER, Path
from teamgraph.views.drafts import Draft
from teamgraph.views.entries import Assignment, ItemCount, Plan, Thought, ToolUse, UserMessage
from teamgraph.views.terminal import Part, Screen
from teamgraph.views.terminal_live import LiveArea, items_text, mark, task_line
from teamgraph.views.terminal_text import call_text, ending_text, one_line, requirement_text, who
from teamgraph.views.transcript import Transcript, Update


async def show(events: AsyncGenerator[Event, None], *, show_members: bool = False) -> RunResult:
    """Print an `events="all"` stream: the work, then the answer, then how the run ended."""
    screen = Screen(sys.stdout)
    result = await watch(events, screen, show_members=show_members)
    print_answer(result, screen)
    for file in result.files:
        screen.line(
            ("It made ", "dim"), one_line(file.name), (f" ({size_in_words(file.size)})", "dim")
        )
    print_ending(result, screen)
    return result


async def watch(
    stream: AsyncGenerator[Event, None], screen: Screen, *, show_members: bool = False
) -> RunResult:
    """Print the work. The answer is shown while it is written, and is left for `print_answer`."""
    transcript = Transcript()
    log = _Log(screen, transcript, show_members)
    result = None
    with screen.showing(LiveArea(transcript, show_members=show_members)):
        async with aclosing(stream):
            async for event in stream:
                log.print(transcript.add(event))
                if isinstance(event, events.RunEnded | events.RunFailure):
                    result = event.result
                    log.finish(result)
    assert result, "a stream ends with a result, or raises"
    return result


def print_answer(result: RunResult, screen: Screen) -> None:
    if result.content:
        screen.gap()
        screen.markdown(result.content)


def print_ending(result: RunResult, screen: Screen) -> None:
    """Say how the run ended, and what it waits for."""
    screen.gap()
    style = "dim" if result.status == "completed" else "yellow"
    screen.line((ending_text(result), style))
    for requirement in result.requirements:
        screen.line((f"  {requirement.id}  ", "dim"), _wanted(requirement, result))


def _wanted(requirement: Requirement, result: RunResult) -> str:
    if requirement.message == result.content:  # the question was printed as the answer
        return f"{who(requirement.path)} waits for your answer"
    return requirement_text(requirement)


class _Log:
    """The lines that stay: one for each handoff, call and member's turn."""

    def __init__(self, screen: Screen, transcript: Transcript, show_members: bool) -> None:
        self._screen = screen
        self._transcript = transcript
        self._show_members = show_members
        self._printed_plans: dict[Path, Plan] = {}
        self._pending: Assignment | None = None
        """A turn whose answer may yet be the team's, which must not be printed twice."""

    def print(self, update: Update | None) -> None:
        match update:
            case Draft() if update.step:
                self._print_pending()
            case Assignment(status="waiting", sender=str(sender)):
                sender_path = (*update.path[:-1], sender)
                self._line(sender_path, " → ", (update.member, "bold"), _aside(": ", update.task))
            case Assignment(status="running"):
                if update.sender is None and not update.is_item:
                    self._line(update.path, (" starts", "dim"))
            case Assignment(status="finished", is_item=True) if not self._show_members:
                pass  # its count follows
            case ItemCount():
                self._line(update.path, f" {items_text(update)}", _aside(": ", update.item))
            case Assignment():
                self._print_end_of_turn(update)
            case ToolUse() if update.status != "running":
                self._print_call(update)
            case UserMessage(status="unread" | "queued"):
                self._line((USER,), _aside(" writes: ", update.text))
            case Plan():
                self._print_plan(update)
            case Thought():
                self._line(update.path, _aside(" thinks: ", update.text))

    def finish(self, result: RunResult | None) -> None:
        if result and self._is_pending(result.content):
            self._pending = None
        self._print_pending()

    def _line(self, path: Path, *parts: Part) -> None:
        self._print_pending()
        self._screen.line((who(path), "bold"), *parts)

    def _print_call(self, call: ToolUse) -> None:
        output = one_line(call.output, 120)
        outcome = (f" → {output}", "dim")
        if call.status != "finished":
            outcome = (f" ✗ {output}", "red")
        text = one_line(call_text(call.tool, call.arguments), 120)
        self._line(call.path, " ", (text, "cyan"), outcome)

    def _print_end_of_turn(self, turn: Assignment) -> None:
        is_passed_up = self._is_pending(turn.content)
        if not is_passed_up:
            self._print_pending()
        ending = f" {turn.status.replace('_', ' ')}"
        if turn.error:
            ending += f": {one_line(turn.error, 300)}"
        self._screen.line((who(turn.path), "bold"), " ", mark(turn.status), ending)
        if self._show_members and turn.content and not is_passed_up:
            self._pending = turn
        if self._are_others_at_work(turn.path):  # so this is not the last word
            self._print_pending()

    def _are_others_at_work(self, path: Path) -> bool:
        """The teams around a member do not count."""
        turns = self._transcript.open_turns.values()
        at_work = [turn.path for turn in turns if turn.status == "running"]
        return any(other != path[: len(other)] for other in at_work)

    def _is_pending(self, content: str) -> bool:
        return self._pending is not None and self._pending.content == content

    def _print_pending(self) -> None:
        if self._pending:
            self._screen.line((who(self._pending.path), "bold"), (" says:", "dim"))
            self._screen.markdown(self._pending.content, indent=4)
            self._pending = None

    def _print_plan(self, plan: Plan) -> None:
        """Only when its tasks change. Their progress shows in the live area."""
        if plan != self._printed_plans.get(plan.path):
            self._printed_plans[plan.path] = plan
            self._line(plan.path, " plans:")
            for task in plan.tasks:
                self._screen.line(*task_line(task))


def _aside(lead_in: str, text: str) -> Part:
    if not text.strip():
        return ""
    return f"{lead_in}{one_line(text)}", "dim"
