"""A thread, with the team and the options that it runs under."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.errors import DefinitionChanged, DefinitionError, ThreadNotFound
from teamgraph.library.made_teams import Listed
from teamgraph.library.thread_options import ThreadOptions
from teamgraph.nodes.bound import BoundTeam
from teamgraph.runs.compatibility import check_unfinished_work
from teamgraph.runs.guests import guests_of, with_guests
from teamgraph.runs.request import RunRequest
from teamgraph.runs.start import bind_for_run
from teamgraph.state.requirements import Decision
from teamgraph.state.values import Json
from teamgraph.team import Team
from teamgraph.thread import Thread
from teamgraph.web.runner import Job

if TYPE_CHECKING:
    from teamgraph.web.site import Site


@dataclass(eq=False)
class Conversation:
    site: Site
    visitor: str | None
    listed: Listed
    """Its team as it is today."""
    kept: Listed
    """The version that it runs under."""
    row: ThreadRow
    options: ThreadOptions

    @property
    def id(self) -> str:
        return self.row.id

    @property
    def address(self) -> tuple[str, ...]:
        return "teams", self.row.team, "threads", self.row.id

    @property
    def team(self) -> Team:
        return self.options.applied_to(self.kept.team)

    @property
    def thread(self) -> Thread:
        """Its properties and methods block, so call them off the event loop."""
        return Thread(self.team.storage, self.row, self.team.bound)

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.kept.team.storage, self.id)

    async def read(self) -> Journal:
        await self.journal.refresh()
        if not self.journal.exists or self.journal.row.number != self.row.number:
            raise ThreadNotFound(f"The thread {self.id!r} was deleted.", thread_id=self.id)
        self.row = self.journal.row
        return self.journal

    async def read_options(self) -> None:
        roster = self.site.roster
        self.options = await ThreadOptions.load(self.listed.team.storage.db, self.row)
        self.kept = await roster.earlier(self.listed, self.options.version)

    def bound(self) -> BoundTeam:
        """The team with its guests, as far as this process can build them."""
        self.seat_guests()
        try:
            guests = guests_of(self.journal, self.team)
            return BoundTeam(with_guests(self.team, guests)) if guests else self.team.bound
        except (DefinitionChanged, DefinitionError):
            return self.team.bound

    def seat_guests(self) -> None:
        team = self.team
        self.options.seat_guests(team, team.storage, self.row.number, self.site.roster.made)

    async def start(self, task: Any, **options: Any) -> Job:
        self.seat_guests()
        options |= {"thread_id": self.id, "user_id": self.row.user_id, "deps": self.site.deps}
        return await self.site.runner.start(self.team, task, **options)

    async def decide(self, decisions: list[Json], **options: Any) -> Job:
        """A known user cannot sign with another's name."""
        signature = {"by": self.visitor} if self.visitor else {}
        return await self.start([Decision.read(d | signature) for d in decisions], **options)

    async def check_work_fits(self) -> None:
        """Refuse a setup under which what is unfinished could not go on."""
        if (await self.read()).thread.run.status != "completed":
            self.seat_guests()
            order = RunRequest(self.id, user_id=self.row.user_id, deps=self.site.deps)
            seats = await bind_for_run(self.journal, self.team.bound, order)
            await check_unfinished_work(self.journal, seats)

    async def save_options(self) -> None:
        self.team.bound.check_models()
        await self.options.save(self.listed.team.storage.db, self.row)

    async def delete(self) -> None:
        await asyncio.to_thread(self.thread.delete)
        for store in {self.listed.team.storage, self.site.roster.store}:
            await ThreadOptions.forget(store.db, self.row)
