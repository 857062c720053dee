"""The parts of a thread's page that change."""

from markupsafe import Markup, escape
from starlette.requests import Request

from teamgraph.state.events import ToolProgress
from teamgraph.views.drafts import Draft, Drafts
from teamgraph.views.entries import Entry
from teamgraph.views.team_outline import rules_of
from teamgraph.views.transcript import Transcript
from teamgraph.web.conversation import Conversation
from teamgraph.web.pages import panel
from teamgraph.web.pages.cards import Card
from teamgraph.web.responses import render

_ENTRIES_AT_FIRST = 60
"""A browser is slow to lay out thousands."""
_ENTRIES_AT_A_TIME = 400


class ThreadView:
    """One reader's page of one thread."""

    def __init__(self, request: Request, thread: Conversation) -> None:
        self.request = request
        self.thread = thread
        self.shows_chatter = thread.options.chatter
        self.transcript = Transcript(inner_messages=self.shows_chatter)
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
        while not reader.has_read(self.transcript.seq):  # more events came meanwhile
            await self.thread.refresh()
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

    async def regions(self) -> dict[str, Markup]:
        """By the id of the element that each fills."""
        reader = self.thread.reader
        progress = self._progress()
        state = reader.version, reader.status, self.transcript.seq, len(reader.requirements)
        if (state, progress) != self._rendered_for:
            self._rendered_for = state, progress
            self._regions = self._regions_with(await self._cards(), progress)
        speaking = self._render(
            "drafts",
            drafts=self._drafts(),
            progress=progress,
            counts=list(self.transcript.open_maps.values()),
        )
        return self._regions | {"speaking": speaking}

    async def _cards(self) -> list[Card]:
        thread = self.thread
        return [
            Card.of(thread, requirement, may_decide=await thread.may_decide(requirement))
            for requirement in thread.reader.requirements
        ]

    def _regions_with(self, cards: list[Card], progress: list[ToolProgress]) -> dict[str, Markup]:
        reader, team = self.thread.reader, self.thread.team_with_guests()
        asking = {card.requirement.path for card in cards if card.may_decide}
        status = reader.status
        if status == "paused" and cards and not asking:
            status = "waiting"
        return {
            "state": self._render("state", status=status),
            "title": escape(self.thread.row.title or "Untitled"),
            "actions": self._render("actions"),
            "cards": self._render("cards", status=status, cards=cards),
            "facts": self._render(
                "panel",
                members=panel.member_rows(team, reader, asking),
                progress={last.path: last.text for last in progress},
                maps=reader.work.of_items(),
                files=reader.files(),
                plan=reader.work.plan_of(self.transcript.latest_lead),
                meters=reader.meters(self.thread.team),
                usage=reader.usage,
                usage_by_member=panel.usage_by_member(reader.usage),
                rules=rules_of(team),
            ),
        }

    def _live_sources(self) -> list[Drafts]:
        """What is live only is not stored, so a page that opens late gets it from the run."""
        thread = self.thread
        return [self.transcript.drafts, *thread.site.runner.drafts(thread.row.team, thread.id)]

    def _progress(self) -> list[ToolProgress]:
        reader = self.thread.reader
        if reader.status != "running":
            return []
        latest: dict[str, ToolProgress] = {}
        for source in self._live_sources():
            latest |= source.progress
        return [latest[step] for step in reader.work.open_steps if step in latest]

    def _drafts(self) -> list[Draft]:
        """Everyone who is inside a model call, with as much as the reader may see of the reply."""
        thread = self.thread
        if thread.reader.status != "running":
            return []
        calls = thread.reader.open_model_calls()
        drafts = {step: Draft(path, step) for step, path in calls.items()}
        for source in self._live_sources():
            for step, draft in source.items():
                is_visible = self.shows_chatter or not draft.is_inner
                if step and is_visible and not draft.is_complete:
                    drafts[step] = draft
        complete = self.transcript.complete_steps
        return [draft for step, draft in drafts.items() if step not in complete]

    def _render(self, part: str, **values: object) -> Markup:
        return Markup(render(self.request, f"thread/{part}.html", thread=self.thread, **values))
