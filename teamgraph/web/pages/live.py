"""The parts of a thread's page that change, and the stream that keeps them up to date."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from teamgraph.errors import ThreadNotFound
from teamgraph.spec.team import TeamSpec
from teamgraph.state.requirements import Requirement
from teamgraph.state.values import Json
from teamgraph.views.drafts import Draft
from teamgraph.views.entries import Entry
from teamgraph.views.team_outline import recipients_of, rules_of
from teamgraph.views.transcript import Transcript, masked_names
from teamgraph.web.conversation import Conversation
from teamgraph.web.pages import panel
from teamgraph.web.responses import render
from teamgraph.web.site import thread_at
from teamgraph.web.streams import event_stream, frame, last_event_id, seq_in

_ENTRIES_AT_FIRST = 60
"""A browser is slow to lay out thousands."""
_ENTRIES_AT_A_TIME = 400
_BETWEEN_UPDATES = 0.06
_LOOK_EVERY = 1.0
_REGION = Markup('<hx-partial hx-target="#{}" hx-swap="innerMorph">{}</hx-partial>')


@dataclass(frozen=True)
class Card:
    """The form for an open requirement."""

    requirement: Requirement
    arguments: Json
    """With secrets masked."""
    recipients: list[str]

    @property
    def is_editable(self) -> bool:
        """The box for edits would show a secret as it is typed."""
        return bool(self.arguments) and not masked_names(self.arguments)


class LiveView:
    """One reader's page of one thread."""

    def __init__(self, request: Request, thread: Conversation) -> None:
        self.request = request
        self.thread = thread
        self.transcript = Transcript(inner_messages=thread.options.chatter)
        self._run_count: int | None = None
        self._rendered_for: object = None
        self._regions: dict[str, Markup] = {}

    async def load(self) -> None:
        async for event in self.thread.thread.events():
            self.transcript.add(event)
        await self.refresh()

    async def refresh(self) -> None:
        reader = await self.thread.refresh()
        if self._run_count not in (None, reader.run_count):  # a new run may have other limits
            await self.thread.read_options()
        self._run_count = reader.run_count
        self.transcript.update_from(reader)

    def latest(self) -> Markup:
        return self._last_of(self.transcript.entries, _ENTRIES_AT_FIRST)

    def before(self, entry_id: int) -> Markup:
        entries = [entry for entry in self.transcript.entries if entry.id < entry_id]
        return self._last_of(entries, _ENTRIES_AT_A_TIME)

    def _last_of(self, entries: list[Entry], count: int) -> Markup:
        """The last entries, under a button for the rest."""
        shown = entries[-count:]
        return self._render("entries", entries=shown, after=None, earlier=len(entries) - len(shown))

    def changes(self, after: int) -> Markup:
        """What has changed since the last call, for a page that has the events up to `after`."""
        changed = self.transcript.take_changes()
        if not changed:
            return Markup()
        return self._render("entries", entries=changed, after=after, earlier=0)

    def regions(self) -> dict[str, Markup]:
        """By the id of the element that each fills."""
        reader, transcript = self.thread.reader, self.transcript
        requirements = reader.requirements
        tasks = panel.planned_tasks(transcript, reader)
        progress = [(task, task.status) for task in tasks]
        state = reader.version, reader.status, transcript.seq, len(requirements), progress
        if state != self._rendered_for:
            self._rendered_for = state
            team = self.thread.team_with_guests()
            cards = [self._card(requirement, team) for requirement in requirements]
            self._regions = {
                "state": self._render("state", status=reader.status),
                "cards": self._render("cards", status=reader.status, cards=cards),
                "facts": self._render(
                    "panel",
                    members=panel.member_rows(team, reader),
                    plan=tasks,
                    meters=reader.meters(self.thread.team),
                    usage=reader.usage,
                    usage_by_member=panel.usage_by_member(reader.usage),
                    rules=rules_of(team),
                ),
            }
        return self._regions | {"speaking": self._render("drafts", drafts=self._drafts())}

    def _card(self, requirement: Requirement, team: TeamSpec) -> Card:
        arguments = self.transcript.masked(requirement.tool, requirement.arguments)
        return Card(requirement, arguments, recipients_of(team, requirement))

    def _drafts(self) -> list[Draft]:
        """Everyone who is inside a model call, with as much as the reader may see of the reply."""
        thread = self.thread
        if thread.reader.status != "running":
            return []
        calls = thread.reader.open_model_calls()
        drafts = {step: Draft(path, step) for step, path in calls.items()}
        # Pieces of text are not stored, so a page that opens late gets them from the run itself.
        of_this_process = thread.site.runner.drafts(thread.row.team, thread.id)
        for source in (self.transcript.drafts, *of_this_process):
            for step, draft in source.items():
                is_visible = thread.options.chatter or not draft.is_inner
                if step and is_visible and not draft.is_complete:
                    drafts[step] = draft
        complete = self.transcript.complete_steps
        return [draft for step, draft in drafts.items() if step not in complete]

    def _render(self, part: str, **values: object) -> Markup:
        return Markup(render(self.request, f"thread/{part}.html", thread=self.thread, **values))


async def earlier(request: Request) -> Response:
    view = LiveView(request, await thread_at(request))
    await view.load()
    return HTMLResponse(view.before(seq_in(request.query_params.get("before"), "before")))


async def stream(request: Request) -> Response:
    view = LiveView(request, await thread_at(request))
    return event_stream(_updates(view, last_event_id(request)))


async def _updates(view: LiveView, after: int) -> AsyncGenerator[bytes, None]:
    """An entry is appended only if it is newer than `after`, so none is missed or doubled."""
    has_news = asyncio.Event()
    sent: dict[str, Markup] = {}
    follower = asyncio.create_task(_follow(view, has_news))
    follower.add_done_callback(lambda _: has_news.set())
    try:
        await has_news.wait()
        view.transcript.forget_changes(up_to=after)
        while not follower.done():
            has_news.clear()
            began = time.monotonic()
            await view.refresh()
            html = view.changes(after)
            for name, region in view.regions().items():
                if sent.get(name) != region:
                    sent[name] = region
                    html += _REGION.format(name, region)
            if html:
                after = max(after, view.transcript.seq)
                yield frame(html, id=after)
            # A long reply is slow to render, and must not take the loop from the runs.
            await asyncio.sleep(max(_BETWEEN_UPDATES, min(4 * (time.monotonic() - began), 1)))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(has_news.wait(), _LOOK_EVERY)
        follower.result()
    except ThreadNotFound:
        yield frame("", event="gone")
    finally:
        follower.cancel()


async def _follow(view: LiveView, has_news: asyncio.Event) -> None:
    async with contextlib.aclosing(view.thread.reader.follow()) as batches:
        async for batch in batches:
            for event in batch:
                view.transcript.add(event)
            has_news.set()
