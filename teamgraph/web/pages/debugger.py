"""The debugger: a thread's timeline, its drawing, and each step in full."""

import asyncio
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Self

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import Response

from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.debug.search import steps_with
from teamgraph.debug.steps import Step
from teamgraph.debug.timeline import Timeline, waits_of
from teamgraph.errors import DefinitionError, InvalidInput
from teamgraph.state.values import digest
from teamgraph.views.drawing.picture import job_of, path_text
from teamgraph.views.related_threads import related_threads
from teamgraph.views.thread_reader import svg_of
from teamgraph.web.conversation import Conversation
from teamgraph.web.pages.trials import models_of
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page
from teamgraph.web.site import Visitor, thread_at

STEPS_IN_TIMELINE = 2000
STEPS_IN_LIST = 100
_LONGEST_QUERY = 500
_SECONDS_A_REDRAW = 2
"""While a thread runs, so that the bars of its running steps grow."""


@dataclass(frozen=True)
class Choice:
    """What the address asks to see."""

    step: str
    """Empty to follow the thread."""
    view: str
    query: str
    member: str
    job: str

    @classmethod
    def of(cls, request: Request) -> Self:
        given = request.query_params
        view = "graph" if given.get("view") == "graph" else "team"
        query = given.get("q", "")[:_LONGEST_QUERY]
        return cls(
            given.get("step", ""), view, query, given.get("member", ""), given.get("job", "")
        )

    def is_at_node(self, step: Step) -> bool:
        is_inside = not self.member or f"{path_text(step.path)}/".startswith(f"{self.member}/")
        return is_inside and self.job in ("", job_of(step.kind))


def _stamp(*facts: object) -> str:
    return digest(ascii(facts).encode())[:12]


def _version(row: ThreadRow) -> tuple[object, ...]:
    return row.created_at, row.seq, row.true_status


def _moment(row: ThreadRow) -> float:
    return row.now // _SECONDS_A_REDRAW if row.true_status == "running" else 0


def _page_stamp(row: ThreadRow, choice: Choice) -> str:
    return _stamp(_version(row), _moment(row), choice)


class Debugger:
    """One view of a thread. It blocks, and works out each part only if that is shown."""

    def __init__(self, thread: Conversation, choice: Choice) -> None:
        self.thread, self.choice = thread, choice
        self._stored = thread.thread
        self.steps = self._stored.steps()
        self.row = thread.row = self._stored.row
        self.step = self._chosen_step()
        self.index = self.step.index if self.step else 0
        self.first_in_timeline = self.index - self.index % STEPS_IN_TIMELINE

    def _chosen_step(self) -> Step | None:
        wanted = self.choice.step
        if not wanted:
            latest = [step for step in self.steps if step.is_running] or self.steps
            return latest[-1] if latest else None
        if not (wanted.isdecimal() and len(wanted) <= 20 and int(wanted) < len(self.steps)):
            raise Problem(404, f"This thread has no step {wanted[:20]!r}.", field="step")
        return self.steps[int(wanted)]

    @property
    def member(self) -> str:
        """The chosen step's, as the drawing names it."""
        return path_text(self.step.path) if self.step else ""

    @property
    def stamps(self) -> dict[str, str]:
        """For each part of the page, a text that changes whenever the part does."""
        version, choice, step = _version(self.row), self.choice, self.step
        outcome = step and (step.key, step.duration, step.error, step.replaced)
        return {
            "position": _page_stamp(self.row, choice),
            "timeline": _stamp("timeline", version, _moment(self.row), self.first_in_timeline),
            "drawing": _stamp("drawing", version, choice.view, choice.step),
            "found": _stamp("found", version, choice),
            "detail": _stamp("detail", self.index, outcome),
        }

    @cached_property
    def timeline(self) -> Timeline:
        first, journal = self.first_in_timeline, self._stored.read()
        waits = waits_of(journal, self.steps)
        return Timeline(self.steps[first : first + STEPS_IN_TIMELINE], waits, journal.now())

    @cached_property
    def drawing(self) -> Markup | str:
        """The SVG, or as plain text, why there is none."""
        if not find_spec("pygraphviz"):
            return 'Drawing needs the draw extra: pip install ".[draw]". The steps work without it.'
        upto = self.index if self.choice.step else None
        try:
            self.thread.restore_guests()
            svg = svg_of(self.thread.team, self._stored, self.choice.view, upto)
        except (InvalidInput, DefinitionError) as error:
            return f"This thread cannot be drawn. {error}"
        return Markup(svg[svg.index("<svg") :])  # its labels were escaped when it was drawn

    @cached_property
    def found(self) -> list[Step]:
        return steps_with([*filter(self.choice.is_at_node, self.steps)], self.choice.query)

    @property
    def listed(self) -> range:
        """The places in `found` that the list shows: those around the chosen step."""
        before = sum(step.index < self.index for step in self.found)
        first = max(min(before - STEPS_IN_LIST // 2, len(self.found) - STEPS_IN_LIST), 0)
        return range(first, min(first + STEPS_IN_LIST, len(self.found)))

    @property
    def later_tools(self) -> list[str]:
        """Those whose recorded results a fork from the chosen step could take."""
        later = self.steps[self.index :]
        return sorted({step.name for step in later if step.kind in ("tool", "function")})

    @property
    def models(self) -> list[str]:
        return list(models_of(self.thread))


async def debugged_thread(request: Request) -> Conversation:
    Visitor.of(request).check_trusted("use the debugger")
    return await thread_at(request)


async def _respond(
    request: Request, template: str, thread: Conversation, **values: object
) -> Response:
    def write() -> Response:
        debugger = Debugger(thread, Choice.of(request))
        return page(request, template, thread=thread, debugger=debugger, **values)

    return await asyncio.to_thread(write)


async def show(request: Request) -> Response:
    thread, visitor = await debugged_thread(request), Visitor.of(request)
    others = await related_threads(thread.team.storage, thread.row, visitor.user)
    listed = {thread.id, *(row.id for rows in others.values() for row in rows)}
    recent = await visitor.rows(thread.listed, limit=50)
    others["Recent threads"] = [row for row in recent if row.id not in listed]
    return await _respond(request, "debug/page.html", thread, others=others)


async def show_changes(request: Request) -> Response:
    """The parts of the page whose stamps are not among those `seen`."""
    thread, seen = await debugged_thread(request), request.query_params.getlist("seen")
    if _page_stamp(thread.row, Choice.of(request)) in seen:
        return Response(status_code=204)
    return await _respond(request, "debug/update.html", thread, seen=seen)
