"""Keeping a thread's page up to date: by a stream, or for a page that has none, by asking."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Self

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from teamgraph.errors import ThreadNotFound
from teamgraph.web.conversation import Conversation
from teamgraph.web.pages.thread_view import ThreadView
from teamgraph.web.responses import changes_since, region
from teamgraph.web.site import thread_at
from teamgraph.web.streams import event_stream, frame, seq_in

_BETWEEN_UPDATES = 0.06
_LOOK_EVERY = 1.0
_SIGN_OF_LIFE_EVERY = 5
_EXPIRY_SHOWS_WITHIN = 10


@dataclass(frozen=True)
class Position:
    """What a page has. It gives this back as it was given, to be sent only what is new."""

    after: int
    """The `seq` of its last event."""
    has_chatter: bool
    stamp: str = ""

    def __str__(self) -> str:
        return f"{self.after}-{self.has_chatter:d}-{self.stamp}"

    @classmethod
    def of(cls, view: ThreadView) -> Self:
        return cls(view.transcript.seq, view.shows_chatter)

    @classmethod
    def read(cls, request: Request) -> Self:
        after, _, rest = request.query_params.get("after", "").partition("-")
        chatter, _, stamp = rest.partition("-")
        return cls(seq_in(after, "after"), chatter == "1", stamp)


def _stamp(thread: Conversation) -> str:
    """Differs whenever the page would, and is known without reading the thread."""
    row = thread.row
    drafts = thread.site.runner.drafts(row.team, row.id)
    pieces = sum(len(draft.pieces) for of_a_job in drafts for draft in of_a_job.values())
    pieces += sum(last.seq for of_a_job in drafts for last in of_a_job.progress.values())
    clock = row.now // _EXPIRY_SHOWS_WITHIN if row.status == "paused" else 0
    return f"{row.seq}.{row.true_status}.{pieces}.{clock:.0f}"


class _Page:
    """What one page has been sent. An entry is appended only once, so none is missed or doubled."""

    def __init__(self, view: ThreadView, position: Position) -> None:
        self._view = view
        self.position = position
        self._regions: dict[str, Markup] = {}
        view.transcript.forget_changes(up_to=position.after)

    async def update(self) -> Markup:
        view, had = self._view, self.position
        await view.refresh()
        html = view.changes(had.after)
        if had.has_chatter != view.shows_chatter or view.transcript.cut_at > had.after:
            html = region("feed", view.latest())
        self.position = Position(max(had.after, view.transcript.seq), view.shows_chatter)
        for name, content in (await view.regions()).items():
            if self._regions.get(name) != content:
                self._regions[name] = content
                html += region(name, content)
        return html


async def earlier(request: Request) -> Response:
    view = ThreadView(request, await thread_at(request))
    await view.load()
    return HTMLResponse(view.before(seq_in(request.query_params.get("before"), "before")))


async def changes(request: Request) -> Response:
    thread, had = await thread_at(request), Position.read(request)
    stamp = _stamp(thread)
    if had == Position(had.after, thread.options.chatter, stamp):
        return Response(status_code=204)
    view = ThreadView(request, thread)
    await view.load()
    page = _Page(view, had)
    html = await page.update()
    return changes_since(html, Position(page.position.after, view.shows_chatter, stamp))


async def stream(request: Request) -> Response:
    view = ThreadView(request, await thread_at(request))
    return event_stream(_updates(view, Position.read(request)))


async def _updates(view: ThreadView, position: Position) -> AsyncGenerator[bytes, None]:
    has_news = asyncio.Event()
    follower = asyncio.create_task(_follow(view, has_news))
    follower.add_done_callback(lambda _: has_news.set())
    try:
        await has_news.wait()
        page, sent_at = _Page(view, position), 0.0
        while not follower.done():
            has_news.clear()
            began = time.monotonic()
            html = await page.update()
            if html or began - sent_at > _SIGN_OF_LIFE_EVERY:
                sent_at = began
                yield frame(html or " ", id=page.position)
            # A long reply is slow to render, and must not take the loop from the runs.
            await asyncio.sleep(max(_BETWEEN_UPDATES, min(4 * (time.monotonic() - began), 1)))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(has_news.wait(), _LOOK_EVERY)
        follower.result()
    except ThreadNotFound:
        yield frame("", event="gone")
    finally:
        follower.cancel()


async def _follow(view: ThreadView, has_news: asyncio.Event) -> None:
    async with contextlib.aclosing(view.thread.reader.follow()) as batches:
        async for batch in batches:
            for event in batch:
                view.transcript.add(event)
            has_news.set()
