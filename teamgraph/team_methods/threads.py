"""Finding, replaying and removing what the store holds of a team."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from teamgraph.background import wait
from teamgraph.checkpoints.store import Store
from teamgraph.checkpoints.thread_query import Order
from teamgraph.debug import export
from teamgraph.debug.fork import live_names
from teamgraph.debug.replay import Replay, replay
from teamgraph.errors import ThreadNotFound
from teamgraph.runs import erasure
from teamgraph.runs.erasure import Erased
from teamgraph.runs.request import identifier
from teamgraph.state.requirements import Kind, Requirement
from teamgraph.state.results import Output, ThreadStatus
from teamgraph.team_methods.base import FilePath, MethodsBase, checked_id
from teamgraph.thread import Thread
from teamgraph.views import finding

if TYPE_CHECKING:
    from teamgraph.recall.memory import Memories


class ThreadMethods(MethodsBase[Output]):
    def thread(self, thread_id: str) -> Thread[Output]:
        """Open one of this team's threads, to read, debug or change it.

        This trusts its caller, so check `thread.user_id` before you act for someone.

        Args:
            thread_id: As given to `run`, or from `result.thread_id`.

        Raises:
            ThreadNotFound: This team has no such thread.

        Examples:
            >>> from teamgraph import Agent
            >>> from teamgraph.testing import ScriptedModel
            >>> agent = Agent("guide", model=ScriptedModel(["Paris."]))
            >>> result = agent.run("The capital of France?")
            >>> [message.content for message in agent.thread(result.thread_id).messages]
            ['The capital of France?', 'Paris.']
        """
        row = wait(self.storage.row(checked_id(thread_id)))
        if row is None or row.team != self.name:
            raise ThreadNotFound(f"{self.name!r} has no thread {thread_id!r}.", thread_id=thread_id)
        return Thread(self.storage, row, self._bound)

    def threads(
        self,
        *,
        user_id: str | None = None,
        status: ThreadStatus | None = None,
        since: datetime | timedelta | None = None,
        metadata: Mapping[str, Any] | None = None,
        search: str | None = None,
        order: Order = "created",
        after: Thread | str | None = None,
        limit: int | None = None,
    ) -> list[Thread[Output]]:
        """List this team's threads, the newest first. Each filter that is given must hold.

        Args:
            user_id: Only this user's. By default, everyone's.
            status: Only those with this status.
            since: Only those that have changed since this time, or within this long.
            metadata: Labels, each of which one of the thread's runs must have, with the same value.
            search: Words, all of which must be in the thread's `messages`, whatever their case,
                accents or English endings. No character is an operator.
            order: `"changed"` puts the one that changed last first.
            after: The last thread of the page before, or its `cursor`, or its id. The first two
                work even if it has since changed or been deleted.
            limit: The most to give. By default, all.
        """
        rows = finding.find_threads(
            {self.storage: [self.name]},
            user_id=user_id,
            status=status,
            since=since,
            metadata=metadata,
            search=search,
            order=order,
            after=after.cursor if isinstance(after, Thread) else after,
            limit=limit,
        )
        return [Thread(self.storage, row, self._bound) for row in wait(rows)]

    def requirements(
        self, *, user_id: str | None = None, kind: Kind | None = None
    ) -> list[Requirement]:
        """List what waits for a decision in all this team's threads, the oldest first.

        Args:
            user_id: Only in this user's threads. By default, in everyone's.
            kind: Only those of this kind.
        """
        return wait(self.arequirements(user_id=user_id, kind=kind))

    async def arequirements(
        self, *, user_id: str | None = None, kind: Kind | None = None
    ) -> list[Requirement]:
        """`requirements`, for async code."""
        found = await finding.find_waiting({self.storage: [self.name]}, user_id=user_id, kind=kind)
        return [waiting.requirement for waiting in found]

    def erase(self, user_id: str) -> Erased:
        """Remove all that the store holds of a user, for any team, and take it off the disk.

        It stops the user's running threads first. If it is cut off, call it again. It does not
        reach backups, exports, or what was sent to providers and tools.

        Args:
            user_id: The user, as given to `run`.

        Returns:
            How many threads, memories, routines and made teams were removed.

        Raises:
            StoreError: Another program's transaction is in the way.
        """
        return wait(self.aerase(user_id))

    async def aerase(self, user_id: str) -> Erased:
        """`erase`, for async code."""
        return await erasure.erase(self.storage, self._bound.spec, user_id)

    def prune(self, older_than: timedelta) -> int:
        """Delete this team's old threads, if they are `completed`.

        Args:
            older_than: For how long a thread must not have changed.

        Returns:
            How many were deleted.
        """
        return wait(erasure.prune(self.storage, self._bound.spec, older_than))

    def import_thread(self, path: FilePath, *, thread_id: str | None = None) -> Thread[Output]:
        """Store a thread that `Thread.export` wrote, so that it can be resumed and forked.

        An approval that was given but not yet used stays with the original, and the copy asks
        again.

        Args:
            path: The export, of at most 1 GB.
            thread_id: The copy's id. By default, the original's.

        Raises:
            InvalidInput: The file is cut off, was edited, or is another team's, or the id is taken.
        """
        content = export.read_export(path)
        journal = wait(export.import_export(self.storage, content, self.name, thread_id))
        return self.thread(journal.row.id)

    def replay(
        self,
        source: Thread | FilePath,
        *,
        live: str | Collection[str] = (),
        strict: bool = True,
        deps: object = None,
    ) -> Replay:
        """Run today's code against a thread's recorded replies, results and decisions.

        No model is asked and no tool runs, unless it is `live`. Nothing is stored.

        Args:
            source: A thread, a thread's id, or the path of an export.
            live: Names of tools and hooks that really run, and of agents that ask their models.
                Each output is compared. A tool that needs approval or a secret cannot be live.
            strict: Whether what each model is given must be the same too: instructions, roles,
                tools, schemas and messages.
            deps: For live tools, and for instructions, members and tools that are functions of the
                `RunContext`.

        Returns:
            Whether it `matches`, and if not, the first `divergence`.

        Examples:
            >>> from teamgraph import Agent
            >>> from teamgraph.testing import ScriptedModel
            >>> agent = Agent("clerk", instructions="Be brief.", model=ScriptedModel(["Shipped."]))
            >>> thread = agent.thread(agent.run("Where is order 17?").thread_id)
            >>> agent.replay(thread).matches
            True
            >>> agent.replace(instructions="Be thorough.").replay(thread).divergence.reason
            'The model call of clerk has another input.'
        """
        if isinstance(source, str) and not source.endswith(".json") and not os.path.isfile(source):
            source = self.thread(source)
        if isinstance(source, Thread):
            recording = source.read()
        else:
            recording = wait(export.import_export(Store.at(None), export.read_export(source), None))
        names = live_names(live, self._bound.spec, recording.thread)
        return wait(replay(recording, self.bound, names, strict, deps))

    def memories(self, *, user_id: str | None = None) -> Memories:
        """Open what the team and its agents remember of one user, to list, add, share or delete.

        Args:
            user_id: The user. Runs with no `user_id` count as one more user, who is the default.
        """
        from teamgraph.recall.memory import Memories

        agents = [
            p.memory_owner for _, p in self._bound.spec.walk() if p.as_agent and p.memory_owner
        ]
        user_id = identifier("user_id", user_id)
        return Memories(self.storage.db, team=self.name, agents=agents, user_id=user_id)
