"""The part of a `Thread` that only reads."""

from __future__ import annotations

import asyncio
import threading
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Generic, cast

import orjson

from teamgraph.background import wait
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.checkpoints.store import Store
from teamgraph.debug.steps import Step, load_prompts, steps_of
from teamgraph.errors import TeamGraphError, ThreadNotFound
from teamgraph.nodes.bound import BoundTeam
from teamgraph.runs import inbox
from teamgraph.runs.decisions import decidable
from teamgraph.runs.ending import result_or_raise
from teamgraph.runs.follow import Events
from teamgraph.spec.output import parse_output
from teamgraph.state.codec import to_plain
from teamgraph.state.requirements import Requirement
from teamgraph.state.results import Output, RunResult, ThreadStatus
from teamgraph.state.run_results import messages_of, result_of
from teamgraph.state.stored_files import StoredFile, files_of
from teamgraph.state.tree import Message
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json

if TYPE_CHECKING:
    from teamgraph.agent import Agent
    from teamgraph.team import Team

_POLL_SECONDS = 0.05


class ThreadReading(Generic[Output]):
    def __init__(self, store: Store, row: ThreadRow, team: BoundTeam | None = None) -> None:
        self.store = store
        self.row = row
        """What lists show, as last read: `team`, `user_id`, `title`, `created_at`, `updated_at`."""
        self.cursor = row.cursor
        """Where it stood when it was listed, for `team.threads(after=)`."""
        self._team = team
        self._spec = team.spec if team else None
        self._journal = Journal(store, row.id)
        self._recent = Journal(store, row.id, uses_snapshots=True)
        self._reading = threading.Lock()

    def __repr__(self) -> str:
        return f"Thread({self.id!r})"

    def _repr_html_(self) -> str:
        from teamgraph.views.notebook import thread_html

        return thread_html(self.read())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ThreadReading) and (self.store, self.id) == (other.store, other.id)

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def id(self) -> str:
        """What `run(thread_id=...)` and `team.thread` take."""
        return self.row.id

    @property
    def team(self) -> Team | Agent | None:
        """The team, or the lone agent, through which it was opened."""
        spec = self._spec
        if spec is None:
            return None
        is_lone_agent = not hasattr(spec, "run")
        return cast("Team | Agent", spec.members[0] if is_lone_agent else spec)

    @property
    def user_id(self) -> str | None:
        """The user that it belongs to, if it was started with one."""
        return self.row.user_id

    @property
    def parent(self) -> str | None:
        """The id of the thread that this one was forked from."""
        return self.row.parent

    @property
    def status(self) -> ThreadStatus:
        """Its latest result's status, or `running`, `queued`, `interrupted` or `failed`.

        A thread is `interrupted` if its process died. `run(None)` goes on with it.
        """
        return cast(ThreadStatus, wait(self._fresh_row()).true_status)

    async def _fresh_row(self) -> ThreadRow:
        row = await self.store.row(self.id)
        if row is None:
            raise ThreadNotFound(f"There is no thread {self.id!r}.", thread_id=self.id)
        self.row = row
        return row

    def read(self) -> Journal:
        """Read its records up to now, as `teamgraph.views.drawing.render` takes them."""
        return self._refreshed(self._journal)

    def _read_recent(self) -> Journal:
        """As `read`, but it may lack old runs."""
        return self._refreshed(self._journal if self._journal.exists else self._recent)

    def _refreshed(self, journal: Journal) -> Journal:
        with self._reading:
            wait(journal.refresh())
        self.row = journal.row
        return journal

    @property
    def result(self) -> RunResult[Output] | None:
        """The latest run's result. `None` if that is queued, running, interrupted or failed."""
        journal = self._read_recent()
        run = journal.thread.run
        if run.status in ("running", "failed") or self.row.status == "queued":
            return None
        return result_of(run, self.id, parse_output, journal.open_file)

    @property
    def error(self) -> str | None:
        """Why the latest run failed, if it did."""
        run = self._read_recent().thread.run
        if run.ended and run.status == "failed":
            return run.ended.reason
        return None

    @property
    def requirements(self) -> list[Requirement]:
        """What waits for a decision, also while other members are still at work."""
        return decidable(self._read_recent())

    @property
    def decisions(self) -> list[Json]:
        """Each decision so far, with `by`, `at` (seconds since 1970) and its `requirement`."""
        return [
            to_plain(asked.decision)
            | {"at": asked.decided_at, "requirement": asked.requirement.to_dict()}
            for asked in self.read().thread.decided.values()
            if asked.decision
        ]

    @property
    def usage(self) -> Usage:
        """What all its runs have spent."""
        return self._read_recent().thread.usage.copy()

    @property
    def messages(self) -> list[Message]:
        """The conversation as the user saw it, over all its runs."""
        return [message for run in self.read().thread.current_runs for message in messages_of(run)]

    @property
    def files(self) -> list[StoredFile]:
        """The files that were attached, and those that tools made, oldest first."""
        journal = self.read()
        return [*map(journal.open_file, files_of(journal.thread.runs))]

    def file(self, file_id: str) -> StoredFile | None:
        """Find one of `files`, or give `None`.

        Args:
            file_id: The file's `id`.
        """
        return next((file for file in self.files if file.id == file_id), None)

    @property
    def queued(self) -> list[Message]:
        """The messages that wait for a run of their own, in the order that they will have one."""
        messages = inbox.waiting(self._read_recent().thread)
        return [Message(role="user", content=one.text) for one in messages if not one.steers]

    @property
    def state(self) -> Json:
        """A copy of the JSON that its tools and hooks share."""
        return self._read_recent().thread.state()

    @property
    def metadata(self) -> Json:
        """The labels of all its runs. Of two with one name, the later counts."""
        return self._read_recent().thread.metadata

    @property
    def starts_at(self) -> datetime | None:
        """When a run that was submitted for later is to start."""
        seconds = wait(self._fresh_row()).starts_at
        return None if seconds is None else datetime.fromtimestamp(seconds, UTC)

    @property
    def setup(self) -> Json:
        """The team as it was when the thread started: members, map, rules and limits."""
        journal = self.read()
        name = journal.thread.runs[0].opened.setup
        wait(journal.load([name]))
        return dict(orjson.loads(journal.blobs[name]))

    @property
    def guests(self) -> list[str]:
        """The names of the agents that were invited to it."""
        return list(self._read_recent().thread.guests)

    def steps(self) -> list[Step]:
        """List its model calls, tool calls and other steps, in the order in which they began.

        It is one timeline across members and nested teams. A call that was rejected or forbidden
        never ran, so is no step.

        Examples:
            >>> from teamgraph import Agent
            >>> from teamgraph.testing import ScriptedModel, call
            >>> def find(order: int) -> str:
            ...     return "shipped"
            >>> model = ScriptedModel([call("find", order=17), "It is shipped."])
            >>> clerk = Agent("clerk", tools=[find], model=model)
            >>> steps = clerk.thread(clerk.run("Where is order 17?").thread_id).steps()
            >>> [step.kind for step in steps]
            ['model', 'tool', 'model']
            >>> steps[1].input, steps[1].output
            ({'order': 17}, 'shipped')
        """
        journal = self.read()
        wait(load_prompts(journal))
        return steps_of(journal)

    def events(self, after: int = 0, follow: bool = False) -> Events[Output]:
        """Tell the thread again, as the events of a stream.

        Pieces of text are not stored: a reader who missed them gets the whole text in
        `content_completed`.

        Args:
            after: Give only events whose `seq` is above this, such as the last that you saw.
            follow: Go on with new events until the run ends, pauses or dies, also while another
                process runs it.

        Returns:
            The events, to read with `for` or `async for`.
        """
        return Events(self.store, self.id, after, follow)

    def wait(self, timeout: float | None = None) -> RunResult[Output]:
        """Wait until the latest run has a result, as after `submit`.

        Args:
            timeout: The most seconds to wait. By default, for ever.

        Raises:
            RunFailed: The run failed.
            TimeoutError: It is still running or queued.
            TeamGraphError: Its process died, and no worker will take it up.
        """
        return wait(self.await_result(timeout))

    async def await_result(self, timeout: float | None = None) -> RunResult[Output]:
        """`wait`, for async code."""
        journal = Journal(self.store, self.id, uses_snapshots=True)
        try:
            async with asyncio.timeout(timeout):
                while True:
                    row = await self._fresh_row()
                    if row.true_status == "interrupted" and row.tries is None:
                        raise TeamGraphError(
                            f"Nothing is running the thread {self.id!r}. Go on with run(None).",
                            thread_id=self.id,
                        )
                    if row.status not in ("running", "queued"):
                        await journal.refresh()
                        if journal.row.status == row.status:
                            return await result_or_raise(journal, journal.thread.run)
                    await asyncio.sleep(_POLL_SECONDS)
        except TimeoutError:
            raise TimeoutError(f"The thread {self.id!r} is still {self.row.true_status}.") from None
