"""All that one application holds, and one user's view of it."""

import asyncio
import contextvars
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from starlette.requests import Request

from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.checkpoints.store import Store
from teamgraph.errors import ThreadNotFound
from teamgraph.library.made_teams import Listed
from teamgraph.library.thread_options import ThreadOptions
from teamgraph.state.requirements import Requirement
from teamgraph.team import Team
from teamgraph.views.run_requests import PreparedRun, identifier
from teamgraph.web.addresses import segment
from teamgraph.web.conversation import Conversation
from teamgraph.web.deciders import Deciders
from teamgraph.web.evaluations import Evaluations
from teamgraph.web.problems import Problem
from teamgraph.web.team_registry import TeamRegistry
from teamgraph.workers.runner import Job, Runner, log
from teamgraph.workers.worker import Worker


class Site:
    def __init__(
        self, registry: TeamRegistry, deciders: Deciders, *, trusts_users: bool, deps: Any
    ) -> None:
        self.registry, self.deciders = registry, deciders
        self.trusts_users, self.deps = trusts_users, deps
        self.runner = Runner()
        self.evaluations = Evaluations()
        self._workers: dict[Store, asyncio.Task[None]] = {}
        self._has_copied_options = False

    async def open(self) -> None:
        """Have a worker on each store, to fire routines and expire approvals."""
        if not self._has_copied_options:
            await self.registry.copy_options()
            self._has_copied_options = True
        for store in self.registry.stores:
            store.offers_search = True
            if store not in self._workers or self._workers[store].done():
                work = self._work(store)
                self._workers[store] = asyncio.create_task(work, context=contextvars.Context())

    async def _work(self, store: Store) -> None:
        given = (listed.team for listed in self.registry.given.values())
        teams = [team for team in given if team.storage is store]
        try:
            await Worker(
                teams, store=store, deps=self.deps, model=self.registry.builder.model
            ).serve()
        except Exception:
            log.exception("Routines and expiry wait until the next request.")

    async def close(self) -> None:
        for worker in self._workers.values():
            worker.cancel()
        await self.evaluations.close()
        await asyncio.gather(self.runner.close(), *self._workers.values(), return_exceptions=True)


@dataclass(frozen=True)
class Visitor:
    """Every thread is reached through here, so that none is shown to the wrong user.

    Where users are not told apart, `user` is `None`, and sees every thread.
    """

    site: Site
    user: str | None

    @classmethod
    def of(cls, request: Request) -> Self:
        return cls(request.app.state.site, request.scope["teamgraph.user"])

    def check_trusted(self, to: str) -> None:
        if not self.site.trusts_users:
            raise Problem(403, f"This server does not let its users {to}.")

    def switch(self, options: ThreadOptions, team: Team, on: Iterable[str]) -> None:
        """Turn these of a thread's options on, and the others off."""
        options.switch(team, set(on))
        if options.is_looser:
            self.check_trusted("drop a team's review, or allow mentions or guests that it does not")

    async def teams(self) -> list[Listed]:
        return await self.site.registry.all(self.user)

    async def team(self, name: str, *, field: str = "team") -> Listed:
        return await self.site.registry.get(self.user, name, field=field)

    async def may_decide(self, listed: Listed, requirement: Requirement) -> bool:
        return await self.site.deciders.include(self.user, listed, requirement)

    @property
    def only_owner_to_decide_for(self) -> str | None:
        """`None` if it may be anyone. Only `may_decide` gives a user a say in another's thread."""
        return None if self.site.deciders.function else self.user

    async def teams_to_decide_for(self) -> list[Listed]:
        return await self.site.registry.all(self.only_owner_to_decide_for)

    async def rows(self, listed: Listed, **filters: Any) -> list[ThreadRow]:
        return await listed.team.storage.rows(team=listed.name, user_id=self.user, **filters)

    async def open(self, listed: Listed, row: ThreadRow) -> Conversation:
        listed = await self.site.registry.of_thread(listed, row)
        thread = Conversation(self.site, self.user, listed, listed, row, ThreadOptions())
        await thread.read_options()
        return thread

    async def _anyones(self, listed: Listed, thread_id: str) -> Conversation | None:
        row = await listed.team.storage.row(identifier("thread_id", thread_id) or "")
        if row and row.team == listed.name:
            return await self.open(listed, row)
        return None

    async def find(self, listed: Listed, thread_id: str) -> Conversation | None:
        thread = await self._anyones(listed, thread_id)
        if thread and thread.is_visible:
            return thread
        return None

    async def thread(self, thread_id: str, team: str | None = None) -> Conversation:
        if team is None:
            teams = await self.teams()
        else:
            teams = [await self.team(team)]
        candidates = [await self.find(listed, thread_id) for listed in teams]
        return _the_one([thread for thread in candidates if thread], thread_id)

    async def thread_to_decide(
        self, thread_id: str, team: str | None, requirement_ids: Sequence[str]
    ) -> Conversation:
        """The visitor's own thread, or another's if they may decide one of these requirements.

        Of another's, which is not `is_visible`, show nothing but what they may decide.
        """
        for listed in await self.teams_to_decide_for():
            if team not in (None, listed.name):
                continue
            thread = await self._anyones(listed, thread_id)
            if thread and not thread.is_visible and await thread.may_decide_any(requirement_ids):
                return thread
        return await self.thread(thread_id, team)

    async def start(self, listed: Listed, task: Any, thread_id: str | None, **options: Any) -> Job:
        run = await self.prepare(listed, task, thread_id, **options)
        return await self.site.runner.start_prepared(run)

    async def prepare(
        self, listed: Listed, task: Any, thread_id: str | None, **options: Any
    ) -> PreparedRun:
        """A run in a thread as it is set up, or in a new one."""
        if thread_id is not None:
            thread = await self.find(listed, thread_id)
            if thread:
                return await thread.prepare(task, **options)
        if thread_id in (".", ".."):  # clients would take it out of every address
            raise Problem(400, f"A thread's id cannot be {thread_id!r}.", field="thread_id")
        options |= {"thread_id": thread_id, "user_id": self.user, "deps": self.site.deps}
        listed = await listed.with_uploads(self.user)
        return PreparedRun(listed.team, task, answerable=(), **options)


def _the_one(found: list[Conversation], thread_id: str) -> Conversation:
    if len(found) > 1:
        names = ", ".join(thread.team.name for thread in found)
        message = f"Several teams have a thread {thread_id!r}. Add ?team= one of: {names}."
        raise Problem(400, message, field="team")
    if not found:
        raise ThreadNotFound(f"There is no thread {thread_id!r}.", thread_id=thread_id)
    return found[0]


async def team_at(request: Request) -> Listed:
    return await Visitor.of(request).team(segment(request, "team"))


def _named_team(request: Request) -> str | None:
    if "team" in request.path_params:
        return segment(request, "team")
    return request.query_params.get("team")


async def thread_at(request: Request) -> Conversation:
    return await Visitor.of(request).thread(segment(request, "thread"), _named_team(request))


async def thread_to_decide_at(request: Request, requirement_ids: Sequence[str]) -> Conversation:
    thread_id, team = segment(request, "thread"), _named_team(request)
    return await Visitor.of(request).thread_to_decide(thread_id, team, requirement_ids)
