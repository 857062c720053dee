"""A thread, with the team and the options that it runs under."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.library.made_teams import Listed
from teamgraph.library.thread_options import ThreadOptions
from teamgraph.spec.team import TeamSpec
from teamgraph.state.requirements import Decision
from teamgraph.state.values import Json
from teamgraph.team import Team
from teamgraph.thread import Thread
from teamgraph.views.team_outline import check_models
from teamgraph.views.thread_reader import ThreadReader
from teamgraph.workers.runner import Job

if TYPE_CHECKING:
    from teamgraph.web.site import Site


@dataclass(eq=False)
class Conversation:
    site: Site
    visitor: str | None
    listed: Listed
    """Its team as it is today."""
    in_use: Listed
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
        return self.options.applied_to(self.in_use.team)

    @property
    def thread(self) -> Thread:
        """Its properties and methods block, so call them off the event loop."""
        return Thread(self.team.storage, self.row, self.team.bound)

    @cached_property
    def reader(self) -> ThreadReader:
        return ThreadReader(self.in_use.team.storage, self.row)

    async def refresh(self) -> ThreadReader:
        await self.reader.refresh()
        self.row = self.reader.row
        return self.reader

    async def read_options(self) -> None:
        registry = self.site.registry
        self.options = await ThreadOptions.load(self.listed.team.storage.db, self.row)
        self.in_use = await registry.earlier(self.listed, self.options.version)

    def team_with_guests(self) -> TeamSpec:
        self.restore_guests()
        return self.reader.with_guests(self.team)

    def member_names(self) -> list[str]:
        """With the lead and the guests."""
        return [part.name for part in self.team_with_guests().parts]

    def restore_guests(self) -> None:
        team = self.team
        self.options.restore_guests(team, team.storage, self.row.number, self.site.registry.made)

    async def start(self, task: Any, **options: Any) -> Job:
        self.restore_guests()
        options |= {"thread_id": self.id, "user_id": self.row.user_id, "deps": self.site.deps}
        return await self.site.runner.start(self.team, task, **options)

    async def decide(self, decisions: list[Json], **options: Any) -> Job:
        """A known user cannot sign with another's name."""
        if self.visitor:
            decisions = [decision | {"by": self.visitor} for decision in decisions]
        return await self.start([Decision.read(decision) for decision in decisions], **options)

    async def check_work_fits(self) -> None:
        """Refuse a setup under which what is unfinished could not go on."""
        reader = await self.refresh()
        if reader.status != "completed":
            self.restore_guests()
            await reader.check_can_continue(self.team, self.site.deps)

    async def save_options(self) -> None:
        check_models(self.team)
        await self.options.save(self.listed.team.storage.db, self.row)

    async def delete(self) -> None:
        await asyncio.to_thread(self.thread.delete)
        for store in {self.listed.team.storage, self.site.registry.store}:
            await ThreadOptions.forget(store.db, self.row)
