"""What the terminal and the web app need of a run's request, beyond the methods of `Team`."""

from __future__ import annotations

import dataclasses
from collections.abc import AsyncGenerator, Collection, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Unpack

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.checkpoints.store import Store
from teamgraph.runs import ending
from teamgraph.runs.options import IfBusy as IfBusy
from teamgraph.runs.options import RunOptions as RunOptions
from teamgraph.runs.options import Task as Task
from teamgraph.runs.request import MAX_FILES as MAX_FILES
from teamgraph.runs.request import MAX_ID as MAX_ID
from teamgraph.runs.request import MAX_TASK_CHARACTERS as MAX_TASK_CHARACTERS
from teamgraph.runs.request import Rewind as Rewind
from teamgraph.runs.request import RunRequest
from teamgraph.runs.request import identifier as identifier
from teamgraph.runs.start import admit
from teamgraph.runs.start_time import starting_at
from teamgraph.runs.stream import one_by_one, stream
from teamgraph.state.events import Event
from teamgraph.state.requirements import Decision

if TYPE_CHECKING:
    from teamgraph.team import Team


class PreparedRun:
    """A checked request.

    Args:
        origin: Where its team was loaded from, for its thread to remember.
        answerable: The ids of the questions that its text may answer. By default, any.
        rewind: For an edit, or with no task a regenerate: where the conversation is cut.
    """

    def __init__(
        self,
        team: Team,
        task: Task,
        origin: str | None = None,
        *,
        answerable: Collection[str] | None = None,
        rewind: Rewind | None = None,
        **options: Unpack[RunOptions],
    ) -> None:
        self.team = team
        request = RunRequest.read(team.name, task, **options)
        self._request = dataclasses.replace(
            request, origin=origin, answerable=answerable, rewind=rewind
        )

    @property
    def decisions(self) -> Sequence[Decision]:
        return self._request.decisions

    @property
    def thread_id(self) -> str:
        return self._request.thread_id

    def stream(self) -> AsyncGenerator[Event, None]:
        """As `Team.astream`, with `events="all"`."""
        return one_by_one(stream(self.team.storage, self.team.bound, self._request, "all"))

    async def submit(self, at: datetime | None = None) -> str:
        """As `Team.asubmit`. Returns the thread's status."""
        journal = Journal(self.team.storage, self.thread_id)
        await admit(journal, self.team.bound, starting_at(self._request, at), "queue")
        return journal.row.true_status

    async def save_origin(self) -> None:
        """Replace the origin of a thread that already had one. A new thread is made with it."""
        if self._request.named and self._request.origin:
            sql = "update threads set origin = ? where id = ?"
            await self.team.storage.db.rows(sql, self._request.origin, self.thread_id)


async def cancel_thread(store: Store, row: ThreadRow, *, graceful: bool) -> bool:
    """As `Team.acancel`, without loading the team."""
    return await ending.cancel(store, row.team, row.id, graceful=graceful)
