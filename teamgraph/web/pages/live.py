"""The parts of a thread's page that change, and the stream that keeps them up to date."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncGenerator

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from teamgraph.checkpoints.notifications import News
from teamgraph.errors import ThreadNotFound
from teamgraph.runs.decisions import open_requirements
from teamgraph.state.event_builder import STRIDE
from teamgraph.state.reducer import MODEL_KINDS
from teamgraph.state.tree import Run
from teamgraph.web.conversation import Conversation
from teamgraph.web.drafts import Draft
from teamgraph.web.pages import panel
from teamgraph.web.pages.feed import Feed
from teamgraph.web.rendering import render
from teamgraph.web.site import thread_at
from teamgraph.web.streams import event_stream, frame, last_event_id, seq_in

_AT_FIRST, _AT_A_TIME = 60, 400
_BETWEEN_UPDATES = 0.06
_LOOK_EVERY = 1.0


class LiveView:
    def __init__(self, request: Request, thread: Conversation) -> None:
        self.request, self.thread = request, thread
        self.feed = Feed(chatter=thread.options.chatter)
        self._run: Run | None = None
        self._stamp: object = None
        self._regions: dict[str, Markup] = {}

    async def load(self) -> None:
        async for event in self.thread.thread.events():
            self.feed.hear(event)
        await self.read()

    async def read(self) -> None:
        journal = await self.thread.read()
        if self._run not in (None, journal.thread.run):  # a new run may have other limits
            await self.thread.read_options()
        self._run = journal.thread.run
        self.feed.settle(journal)

    def latest(self, before: float = math.inf) -> Markup:
        """The last items, under a button for the rest. A browser is slow to lay out thousands."""
        items = [item for item in self.feed.items if item.id < before]
        shown = items[-_AT_FIRST if before == math.inf else -_AT_A_TIME :]
        return self._render("items", items=shown, after=None, earlier=len(items) - len(shown))

    def changes(self, after: int) -> Markup:
        """What has changed since the last call, for a page that has the events up to `after`."""
        changed, self.feed.changed = sorted(self.feed.changed, key=lambda item: item.id), {}
        return self._render("items", items=changed, after=after, earlier=0) if changed else Markup()

    def regions(self) -> dict[str, Markup]:
        """By the id of the element that each fills."""
        journal = self.thread.journal
        requirements = [ask.requirement for ask in open_requirements(journal)]
        status = journal.row.true_status
        stamp = journal.seq, self.feed.seq, status, len(requirements), id(self.feed.plan)
        if stamp != self._stamp:
            seats, self._stamp = self.thread.bound(), stamp
            facts = {"status": status, "run": journal.thread.run, "seats": seats}
            masking = {"masked": self.feed.masked}
            self._regions = {
                "state": self._render("state", **facts),
                "cards": self._render("cards", requirements=requirements, **masking, **facts),
                "facts": self._render(
                    "facts", panel=panel, journal=journal, plan=self.feed.plan, **facts
                ),
            }
        return self._regions | {"speaking": self._render("speaking", drafts=self._speaking())}

    def _speaking(self) -> dict[str, Draft]:
        """Everyone who is inside a model call, with as much as the reader may see of the reply."""
        thread, journal = self.thread, self.thread.journal
        if journal.row.true_status != "running":
            return {}
        run = journal.thread.run
        drafts = {
            key: Draft(effect.path[-1], is_inner=False)
            for key, effect in journal.thread.effects.items()
            if effect.is_open and effect.turn.run is run and effect.kind in MODEL_KINDS
        }
        for known in (self.feed.drafts, *thread.site.runner.drafts(thread.row.team, thread.id)):
            drafts |= {k: d for k, d in known.items() if thread.options.chatter or not d.is_inner}
        return {key: draft for key, draft in drafts.items() if key not in self.feed.spoken}

    def _render(self, part: str, **values: object) -> Markup:
        return Markup(render(self.request, f"thread/{part}.html", thread=self.thread, **values))


async def earlier(request: Request) -> Response:
    view = LiveView(request, await thread_at(request))
    await view.load()
    return HTMLResponse(view.latest(before=seq_in(request.query_params.get("before"), "before")))


async def stream(request: Request) -> Response:
    view = LiveView(request, await thread_at(request))
    return event_stream(_updates(view, last_event_id(request)))


async def _updates(view: LiveView, after: int) -> AsyncGenerator[bytes, None]:
    """An item is appended only if it is newer than `after`, so none is missed or doubled."""
    feed, news, sent = view.feed, asyncio.Event(), dict[str, Markup]()
    reader = asyncio.create_task(_read(view, news))
    reader.add_done_callback(lambda _: news.set())
    try:
        await news.wait()
        feed.forget_changes(up_to=after)
        while not reader.done():
            news.clear()
            began = time.monotonic()
            await view.read()
            html = view.changes(after)
            for name, region in view.regions().items():
                if sent.get(name) != region:
                    sent[name] = region
                    html += _REGION.format(name, region)
            if html:
                yield frame(html, id=(after := max(after, feed.seq)))
            # A long reply is slow to render, and must not take the loop from the runs.
            await asyncio.sleep(max(_BETWEEN_UPDATES, min(4 * (time.monotonic() - began), 1)))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), _LOOK_EVERY)
        reader.result()
    except ThreadNotFound:
        yield frame("", event="gone")
    finally:
        reader.cancel()


_REGION = Markup('<hx-partial hx-target="#{}" hx-swap="innerMorph">{}</hx-partial>')


async def _read(view: LiveView, news: asyncio.Event) -> None:
    """Follow the thread through this run and all later ones, whichever process makes them."""
    thread, heard = view.thread, 0
    with thread.team.storage.feed.follow(thread.row.number) as commits:
        while True:
            seen = max((await thread.read()).seq, heard // STRIDE)
            async with contextlib.aclosing(thread.thread.events(heard, True).batches()) as batches:
                async for batch in batches:
                    for event in batch:
                        view.feed.hear(event)
                    heard = batch[-1].seq
                    _empty(commits)
                    news.set()
            while (await thread.read()).seq <= max(seen, heard // STRIDE):
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(commits.get(), _LOOK_EVERY)


def _empty(queue: asyncio.Queue[News]) -> None:
    while not queue.empty():
        queue.get_nowait()
