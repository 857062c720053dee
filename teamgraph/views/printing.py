"""A run, told in the terminal as it happens."""

import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing

from teamgraph.state import events
from teamgraph.state.events import Event
from teamgraph.state.requirements import Requirement
from teamgraph.state.results import RunResult
from teamgraph.state.values import USER, Json, Path
from teamgraph.views.terminal import Part, Screen
from teamgraph.views.terminal_live import LiveArea, mark, task_line
from teamgraph.views.terminal_text import call_text, ending_text, one_line, requirement_text, who


async def show(events: AsyncGenerator[Event, None], *, show_members: bool = False) -> RunResult:
    """Print an `events="all"` stream: the work, then the answer, then how the run ended."""
    screen = Screen(sys.stdout)
    result = await watch(events, screen, show_members=show_members)
    print_answer(result, screen)
    print_ending(result, screen)
    return result


async def watch(
    stream: AsyncGenerator[Event, None], screen: Screen, *, show_members: bool = False
) -> RunResult:
    """Print the work. The answer is shown while it is written, and is left for `print_answer`."""
    area = LiveArea(show_members=show_members)
    log = _Log(screen, area, show_members)
    result = None
    with screen.showing(area):
        async with aclosing(stream):
            async for event in stream:
                area.take(event)
                log.take(event)
                if isinstance(event, events.RunEnded):
                    result = event.result
    assert result, "a stream ends with a result, or raises"
    return result


def print_answer(result: RunResult, screen: Screen) -> None:
    if result.content:
        screen.gap()
        screen.markdown(result.content)


def print_ending(result: RunResult, screen: Screen) -> None:
    """Say how the run ended, and what it waits for."""
    screen.gap()
    screen.line((ending_text(result), "dim" if result.status == "completed" else "yellow"))
    for requirement in result.requirements:
        screen.line((f"  {requirement.id}  ", "dim"), _wanted(requirement, result))


def _wanted(requirement: Requirement, result: RunResult) -> str:
    if requirement.message == result.content:  # the question was printed as the answer
        return f"{who(requirement.path)} waits for your answer"
    return requirement_text(requirement)


class _Log:
    """The lines that stay: one for each handoff, call and member's turn."""

    def __init__(self, screen: Screen, area: LiveArea, show_members: bool) -> None:
        self._screen, self._area, self._show_members = screen, area, show_members
        self._handed: set[str] = set()
        self._plans: dict[Path, list[Json]] = {}
        self._held: tuple[Path, str] | None = None
        """A member's answer that may yet be the team's, which must not be printed twice."""

    def take(self, event: Event) -> None:
        match event:
            case events.Content() if event.step:
                self._release()
            case events.Handoff() if event.to != USER:
                self._handed.add(event.turn)
                self._line(event.path, " → ", (event.to, "bold"), _aside(": ", event.task))
            case events.MemberStarted() if event.turn not in self._handed:
                self._line(event.path, (" starts", "dim"))
            case events.ToolCompleted():
                call = one_line(call_text(event.tool, event.arguments), 120)
                sign, style = ("✗", "red") if event.failed else ("→", "dim")
                outcome = f" {sign} {one_line(event.output, 120)}"
                self._line(event.path, " ", (call, "cyan"), (outcome, style))
            case events.MemberCompleted():
                self._completed(event)
            case events.PlanUpdated():
                self._planned(event)
            case events.Reasoning(type="reasoning_completed"):
                self._line(event.path, _aside(" thinks: ", event.text))
            case events.RunEnded() | events.RunFailure():
                self._release(unless=event.result.content if event.result else None)

    def _line(self, path: Path, *parts: Part) -> None:
        self._release()
        self._screen.line((who(path), "bold"), *parts)

    def _completed(self, event: events.MemberCompleted) -> None:
        response = event.response
        is_passed_up = self._held and self._held[1] == response.content
        if not is_passed_up:
            self._release()
        status = f" {response.status.replace('_', ' ')}"
        why = f": {one_line(response.error, 300)}" if response.error else ""
        self._screen.line((who(event.path), "bold"), " ", mark(response.status), status, why)
        if self._show_members and response.content and not is_passed_up:
            self._held = event.path, response.content
        if any(path != event.path[: len(path)] for path in self._area.members.values()):
            self._release()  # others are still at work, so this is not the last word

    def _release(self, unless: str | None = None) -> None:
        held, self._held = self._held, None
        if held and held[1] != unless:
            self._screen.line((who(held[0]), "bold"), (" says:", "dim"))
            self._screen.markdown(held[1], indent=4)

    def _planned(self, event: events.PlanUpdated) -> None:
        """Print a plan when its tasks change. Their progress shows in the live area."""
        tasks = [task | {"status": "waiting"} for task in event.tasks]
        if tasks != self._plans.get(event.path):
            self._plans[event.path] = tasks
            self._line(event.path, " plans:")
            for task in event.tasks:
                self._screen.line(*task_line(task))


def _aside(lead_in: str, text: str) -> Part:
    return (f"{lead_in}{one_line(text)}" if text.strip() else "", "dim")
