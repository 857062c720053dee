"""What the terminal and the web app need of a run's request, beyond the methods of `Team`."""

from __future__ import annotations

import dataclasses
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Unpack

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.checkpoints.store import Store
from teamgraph.runs import ending
from teamgraph.runs.request import MAX_FILES as MAX_FILES
from teamgraph.runs.request import MAX_ID as MAX_ID
from teamgraph.runs.request import MAX_TASK_CHARACTERS as MAX_TASK_CHARACTERS
from teamgraph.runs.request import RunOptions as RunOptions
from teamgraph.runs.request import RunRequest
from teamgraph.runs.request import Task as Task
from teamgraph.runs.request import identifier as identifier
from teamgraph.runs.start import admit
from teamgraph.runs.stream import one_by_one, stream
from teamgraph.state.events import Event

if TYPE_CHECKING:
    from teamgraph.team import Team


class PreparedRun:
    """A checked request, whose thread is to remember where its team was loaded from."""

    def __init__(
        self, team: Team, task: Task, origin: str | None, **options: Unpack[RunOptions]
    ) -> None:
        self._team = team
        request = RunRequest.read(team.name, task, **options)
        self._request = dataclasses.replace(request, origin=origin)

    @property
    def thread_id(self) -> str:
        return self._request.thread_id

    def stream(self) -> AsyncGenerator[Event, None]:
        """As `Team.astream`, with `events="all"`."""
        return one_by_one(stream(self._team.storage, self._team.bound, self._request, "all"))

    async def submit(self) -> str:
        """As `Team.asubmit`. Returns the thread's status."""
        journal = Journal(self._team.storage, self.thread_id)
        await admit(journal, self._team.bound, self._request, "queue")
        return journal.row.true_status

    async def save_origin(self) -> None:
        """Replace the origin of a thread that already had one. A new thread is made with it."""
        if self._request.named and self._request.origin:
            sql = "update threads set origin = ? where id = ?"
            await self._team.storage.db.rows(sql, self._request.origin, self.thread_id)


async def cancel_thread(store: Store, row: ThreadRow, *, graceful: bool) -> bool:
    """As `Team.acancel`, without loading the team."""
    return await ending.cancel(store, row.team, row.id, graceful=graceful)
