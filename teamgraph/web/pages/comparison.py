"""Two threads side by side."""

import asyncio
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.debug.branches import branches_at
from teamgraph.debug.comparison import changed_part, pairs_of
from teamgraph.debug.steps import Step
from teamgraph.state.usage import Usage
from teamgraph.thread import Thread
from teamgraph.web.conversation import Conversation
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page
from teamgraph.web.site import Visitor, thread_at


@dataclass(frozen=True)
class Side:
    label: str
    address: tuple[str, ...] | None
    """`None` for a thread that is not in the store."""
    row: ThreadRow
    steps: list[Step]
    usage: Usage

    @classmethod
    def read(cls, thread: Thread, label: str, address: tuple[str, ...] | None) -> Self:
        steps = thread.steps()
        return cls(label, address, thread.row, steps, thread.usage)


async def compare(request: Request) -> Response:
    """With no other thread named, a fork is compared with its original."""
    visitor = Visitor.of(request)
    visitor.check_trusted("use the debugger")
    new = await thread_at(request)
    if "replaced" in request.query_params:
        return await asyncio.to_thread(_compare_branches, request, new)
    wanted = request.query_params.get("with") or new.row.parent
    if not wanted:
        raise Problem(400, "Choose a thread to compare this one with.", field="with")
    old = await visitor.thread(wanted, new.row.team)
    if old.row.number > new.row.number:
        old, new = new, old
    labels = ("Original", "Fork") if new.row.parent == old.id else ("Earlier", "Later")

    def write() -> Response:
        left = Side.read(old.thread, labels[0], old.address)
        return _page(request, new, left, Side.read(new.thread, labels[1], new.address), None)

    return await asyncio.to_thread(write)


def _compare_branches(request: Request, thread: Conversation) -> Response:
    steps, wanted = thread.thread.steps(), request.query_params["replaced"]
    step = next((step for step in steps if str(step.index) == wanted and step.replaced), None)
    if step is None:
        raise Problem(404, f"This thread has no replaced step {wanted[:20]!r}.", field="replaced")
    old, new = (
        Side(label, thread.address, thread.row, own, sum((one.usage for one in own), Usage()))
        for label, own in zip(("Old branch", "New branch"), branches_at(steps, step), strict=True)
    )
    return _page(request, thread, old, new, None)


async def show_comparison(
    request: Request,
    thread: Conversation,
    other: Thread,
    *,
    labels: tuple[str, str],
    back: tuple[str, str] | None = None,
) -> Response:
    """A stored thread, beside a later one that has no address. `back` is a link's text and path."""

    def write() -> Response:
        left = Side.read(thread.thread, labels[0], thread.address)
        return _page(request, thread, left, Side.read(other, labels[1], None), back)

    return await asyncio.to_thread(write)


def _page(
    request: Request, thread: Conversation, old: Side, new: Side, back: tuple[str, str] | None
) -> Response:
    pairs = pairs_of(old.steps, new.steps)
    runs = [(same, list(alike)) for same, alike in groupby(pairs, lambda pair: pair.is_same)]
    return page(
        request,
        "debug/compare.html",
        thread=thread,
        sides=(old, new),
        runs=runs,
        differences=sum(not same for same, _ in runs),
        split=changed_part,
        back=back,
    )
