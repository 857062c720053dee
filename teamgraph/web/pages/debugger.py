"""The debugger: a thread step by step, forks, and two threads side by side."""

import asyncio
import dataclasses
import difflib
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import zip_longest
from typing import Any

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import Response

from teamgraph.debug.fork import UNCHANGED
from teamgraph.debug.steps import Step, load_prompts, steps_of, timeline
from teamgraph.state.values import Json
from teamgraph.views.drawing import render
from teamgraph.web.addresses import link
from teamgraph.web.conversation import Conversation
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem
from teamgraph.web.rendering import go_to, page
from teamgraph.web.site import Visitor, thread_at


async def _thread(request: Request) -> Conversation:
    Visitor.of(request).check_trusted("use the debugger")
    return await thread_at(request)


async def _steps(thread: Conversation) -> list[Step]:
    await load_prompts(journal := await thread.read())
    return steps_of(journal)


def _stamp(thread: Conversation) -> str:
    return f"{thread.row.seq}-{thread.row.true_status}"


def _drawing(thread: Conversation, view: str, step: Step | None, is_past: bool) -> Markup | None:
    """The way up to a step. Its labels are escaped where it is drawn."""
    if not find_spec("pygraphviz"):
        return None
    upto = step.index if step and (is_past or thread.row.true_status == "running") else None
    svg = str(render(thread.bound(), "svg", view=view, journal=thread.journal, upto=upto))
    return Markup(svg[svg.index("<svg") :])


async def _frame(request: Request, thread: Conversation) -> Json:
    """The step that is asked for. With none, the latest, which the page then follows."""
    steps, wanted = await _steps(thread), request.query_params.get("step", "")
    if wanted and not (wanted.isdecimal() and int(wanted[:9]) < len(steps)):
        raise Problem(404, f"This thread has no step {wanted[:20]!r}.", field="step")
    step = steps[int(wanted or -1)] if steps else None
    view = "graph" if request.query_params.get("view") == "graph" else "team"
    return {
        "thread": thread,
        "steps": steps,
        "step": step,
        "view": view,
        "stamp": _stamp(thread),
        "is_following": not wanted,
        "graph": await asyncio.to_thread(_drawing, thread, view, step, wanted != ""),
    }


async def show(request: Request) -> Response:
    thread = await _thread(request)
    rows = await Visitor.of(request).rows(thread.listed, limit=50)
    others = [row for row in rows if row.id != thread.id]
    return page(request, "debug/page.html", others=others, **await _frame(request, thread))


async def show_step(request: Request) -> Response:
    thread = await _thread(request)
    if request.query_params.get("seen") == _stamp(thread):
        return Response(status_code=204)
    return page(request, "debug/update.html", **await _frame(request, thread))


async def fork(request: Request) -> Response:
    thread, form = await _thread(request), await Form.of(request)
    index = form.number("step", "The step")
    output: Any = UNCHANGED
    if form.text("how") == "edit":
        output = form.raw("text")
        if "calls" in form:
            calls = form.json("calls", "The calls") if form.text("calls") else []
            output = {"text": output, "calls": calls}
        elif not output and await _is_hook(thread, index):
            output = None  # it replaces nothing
    thread.seat_guests()
    made = await asyncio.to_thread(thread.thread.fork, index, output=output)
    forked = dataclasses.replace(thread, row=made.row)
    await forked.save_options()
    (await forked.start(None)).leave()
    return go_to(request, link(request, *forked.address))


async def _is_hook(thread: Conversation, index: float | None) -> bool:
    return any(step.index == index and step.kind == "hook" for step in await _steps(thread))


async def compare(request: Request) -> Response:
    thread = await _thread(request)
    other = await Visitor.of(request).thread(request.query_params.get("with", ""), thread.row.team)
    steps = await _steps(thread), await _steps(other)
    blocks = await asyncio.to_thread(lambda: list(_side_by_side(*map(timeline, steps))))
    return page(request, "debug/compare.html", thread=thread, other=other, blocks=blocks)


def _side_by_side(left: list[str], right: list[str]) -> Iterator[tuple[bool, list[Any]]]:
    """Runs of paired lines, each with whether its two sides are the same."""
    for how, a, b, c, d in difflib.SequenceMatcher(None, left, right).get_opcodes():
        yield how == "equal", list(zip_longest(left[a:b], right[c:d]))
