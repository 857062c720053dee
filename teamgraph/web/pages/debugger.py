"""The debugger: a thread step by step, forks, and two threads side by side."""

import asyncio
import dataclasses
import difflib
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import zip_longest
from typing import Any

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import Response

from teamgraph.debug.diffs import timeline
from teamgraph.debug.fork import UNCHANGED
from teamgraph.debug.steps import Step
from teamgraph.state.usage import Usage
from teamgraph.views.thread_reader import svg_of
from teamgraph.web.addresses import link
from teamgraph.web.conversation import Conversation
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page, redirect
from teamgraph.web.site import Visitor, thread_at


@dataclass(frozen=True)
class Position:
    """The step that the page is at, and what it shows there."""

    steps: list[Step]
    step: Step | None
    view: str
    is_following: bool
    """Whether no step was asked for, so that the page stays at the latest."""
    graph: Markup | None


@dataclass(frozen=True)
class Side:
    """One of two threads that are compared."""

    thread: Conversation
    steps: list[Step]
    usage: Usage


@dataclass(frozen=True)
class Block:
    """Neighbouring lines of a comparison, each as its left and its right side."""

    is_same: bool
    lines: list[tuple[str | None, str | None]]


async def _thread(request: Request) -> Conversation:
    Visitor.of(request).check_trusted("use the debugger")
    return await thread_at(request)


def _stamp(thread: Conversation) -> str:
    return f"{thread.row.seq}-{thread.row.true_status}"


def _chosen_step(steps: list[Step], wanted: str) -> Step | None:
    if not wanted:
        return steps[-1] if steps else None
    if not (wanted.isdecimal() and int(wanted[:9]) < len(steps)):
        raise Problem(404, f"This thread has no step {wanted[:20]!r}.", field="step")
    return steps[int(wanted)]


def _position(request: Request, thread: Conversation) -> Position:
    """It blocks."""
    stored = thread.thread
    steps = stored.steps()
    thread.row = stored.row
    wanted = request.query_params.get("step", "")
    step = _chosen_step(steps, wanted)
    view = "graph" if request.query_params.get("view") == "graph" else "team"
    graph = None
    if find_spec("pygraphviz"):
        upto = None
        if step and (wanted or thread.row.true_status == "running"):
            upto = step.index
        thread.restore_guests()
        svg = svg_of(thread.team, stored, view, upto)
        graph = Markup(svg[svg.index("<svg") :])  # its labels were escaped when it was drawn
    return Position(steps, step, view, not wanted, graph)


async def _page_at_step(
    request: Request, template: str, thread: Conversation, **values: object
) -> Response:
    position = await asyncio.to_thread(_position, request, thread)
    return page(request, template, thread=thread, stamp=_stamp(thread), **vars(position), **values)


async def show(request: Request) -> Response:
    thread = await _thread(request)
    rows = await Visitor.of(request).rows(thread.listed, limit=50)
    others = [row for row in rows if row.id != thread.id]
    return await _page_at_step(request, "debug/page.html", thread, others=others)


async def show_step(request: Request) -> Response:
    thread = await _thread(request)
    if request.query_params.get("seen") == _stamp(thread):
        return Response(status_code=204)
    return await _page_at_step(request, "debug/update.html", thread)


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
    thread.restore_guests()
    made = await asyncio.to_thread(thread.thread.fork, index, output=output)
    forked = dataclasses.replace(thread, row=made.row)
    await forked.save_options()
    (await forked.start(None)).leave()
    return redirect(request, link(request, *forked.address))


async def _is_hook(thread: Conversation, index: float | None) -> bool:
    steps = await asyncio.to_thread(thread.thread.steps)
    return any(step.index == index and step.kind == "hook" for step in steps)


async def compare(request: Request) -> Response:
    thread = await _thread(request)
    other = await Visitor.of(request).thread(request.query_params.get("with", ""), thread.row.team)
    sides = [await asyncio.to_thread(_side, each) for each in (thread, other)]
    blocks = await asyncio.to_thread(_side_by_side, *sides)
    return page(request, "debug/compare.html", thread=thread, sides=sides, blocks=blocks)


def _side(thread: Conversation) -> Side:
    stored = thread.thread
    return Side(thread, stored.steps(), stored.usage)


def _side_by_side(one: Side, other: Side) -> list[Block]:
    left, right = timeline(one.steps), timeline(other.steps)
    blocks = []
    for how, a, b, c, d in difflib.SequenceMatcher(None, left, right).get_opcodes():
        blocks.append(Block(how == "equal", list(zip_longest(left[a:b], right[c:d]))))
    return blocks
