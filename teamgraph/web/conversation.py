"""A thread, with the team and the options that it runs under."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.checkpoints.worker_threads import off_the_loop
from teamgraph.errors import StaleDecision
from teamgraph.library.made_teams import Listed
from teamgraph.library.thread_options import ThreadOptions
from teamgraph.spec.team import TeamSpec
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.state.values import Json
from teamgraph.team import Team
from teamgraph.thread import Thread
from teamgraph.views.erasure import delete_threads
from teamgraph.views.run_requests import PreparedRun, Rewind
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
    def is_visible(self) -> bool:
        """Whether the visitor may read it. If not, they are here only to decide."""
        return self.visitor in (None, self.row.user_id)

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
        kept = await registry.earlier(self.listed, self.options.version)
        self.in_use = await kept.with_uploads(self.row.user_id)

    def team_with_guests(self) -> TeamSpec:
        self.restore_guests()
        return self.reader.with_guests(self.team)

    def member_names(self) -> list[str]:
        """With the lead and the guests."""
        return [part.name for part in self.team_with_guests().parts]

    def restore_guests(self) -> None:
        team = self.team
        self.options.restore_guests(team, team.storage, self.row.number, self.site.registry.made)

    async def may_decide(self, requirement: Requirement) -> bool:
        return await self.site.deciders.include(self.visitor, self.listed, requirement)

    async def may_decide_any(self, requirement_ids: Sequence[str]) -> bool:
        asked = (await self.refresh()).ever_asked()
        for id in asked.keys() & requirement_ids:
            if await self.may_decide(asked[id]):
                return True
        return False

    async def check_may_decide(self, requirements: Iterable[Requirement]) -> None:
        for requirement in requirements:
            if not await self.may_decide(requirement):
                raise self.site.deciders.refusal()

    async def check_may_edit_steps(self) -> None:
        """An edit in a fork can rewrite a call, or give its result, as a decision does."""
        await self.check_may_decide((await self.refresh()).ever_asked().values())

    async def start(self, task: str | list[Json] | None, **options: Any) -> Job:
        """Send a message, or with `None`, go on."""
        return await self.site.runner.start_prepared(await self.prepare(task, **options))

    async def prepare(self, task: str | list[Json] | None, **options: Any) -> PreparedRun:
        """A message answers a sole question, so it is checked as a decision is."""
        can_wait = options.get("if_busy") not in (None, "refuse")
        if task is None or not (can_wait or self.site.deciders.function):
            return self._prepared(task, **options)
        waiting = (await self.refresh()).requirements
        questions = [one for one in waiting if one.kind == "input"]
        if len(questions) == len(waiting) == 1 and not can_wait:
            await self.check_may_decide(questions)
        fit_a_message = [one for one in questions if len(one.fields) < 2 or not can_wait]
        answerable = [one.id for one in fit_a_message if await self.may_decide(one)]
        return self._prepared(task, answerable=answerable, **options)

    async def edit(self, index: int, text: str, **options: Any) -> Job:
        run = self._prepared(text, rewind=Rewind(index), **options)
        return await self.site.runner.start_prepared(run)

    async def regenerate(self, **options: Any) -> Job:
        run = self._prepared(None, rewind=Rewind(None), **options)
        return await self.site.runner.start_prepared(run)

    async def decide(self, decisions: list[Json], **options: Any) -> Job:
        """Every decision comes through here. A known user cannot sign with another's name."""
        asked = (await self.refresh()).ever_asked()
        for decision in decisions:
            id = decision["id"]
            if id not in asked:
                message = f"The thread {self.id!r} has no open requirement {id!r}."
                raise StaleDecision(message, thread_id=self.id)
            await self.check_may_decide([asked[id], *_as_edited(asked[id], decision)])
        if self.visitor:
            decisions = [decision | {"by": self.visitor} for decision in decisions]
        run = self._prepared([Decision.read(decision) for decision in decisions], **options)
        return await self.site.runner.start_prepared(run)

    def _prepared(self, task: Any, **options: Any) -> PreparedRun:
        self.restore_guests()
        options |= {"thread_id": self.id, "user_id": self.row.user_id, "deps": self.site.deps}
        return PreparedRun(self.team, task, **options)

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
        await delete_conversations(self.listed, [self])


async def delete_conversations(listed: Listed, threads: Sequence[Conversation]) -> None:
    """A purge may write the whole store anew, so there is one for all of them."""
    store = listed.team.storage
    with off_the_loop():
        await delete_threads(store, ((thread.row, thread.team) for thread in threads))
    for thread in threads:
        if thread.site.registry.store is not store:  # else its options have gone with it
            await ThreadOptions.forget(thread.site.registry.store.db, thread.row)


def _as_edited(requirement: Requirement, decision: Json) -> list[Requirement]:
    """Someone who may approve 40 must not be able to make it 9,000."""
    edited = decision.get("value")
    if decision["action"] == "approve" and isinstance(edited, dict):
        return [replace(requirement, arguments=edited)]
    return []
