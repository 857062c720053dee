"""A stored conversation with a team."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Unpack

import orjson

from teamgraph.background import wait
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.checkpoints.store import Store
from teamgraph.debug import export, fork, trials
from teamgraph.debug.diffs import difference, timeline
from teamgraph.debug.steps import Step, load_prompts, steps_of
from teamgraph.errors import DefinitionError, TeamGraphError, ThreadNotFound
from teamgraph.nodes.bound import BoundTeam
from teamgraph.runs import erasure, inbox, runner
from teamgraph.runs.decisions import decidable
from teamgraph.runs.ending import result_or_raise
from teamgraph.runs.follow import Events
from teamgraph.runs.guests import guest_record, with_guests
from teamgraph.runs.request import RunOptions, RunRequest, identifier
from teamgraph.runs.rewind import edit_request, regenerate_request
from teamgraph.spec.agent import AgentSpec
from teamgraph.spec.options import ModelSource
from teamgraph.spec.output import parse_output
from teamgraph.spec.team import TeamSpec
from teamgraph.state.codec import to_plain
from teamgraph.state.requirements import Requirement
from teamgraph.state.results import RunResult
from teamgraph.state.run_results import messages_of, result_of
from teamgraph.state.stored_files import StoredFile, files_of
from teamgraph.state.tree import Message
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json

_POLL_SECONDS = 0.05


class Thread:
    """A view of one thread. Each property reads the store afresh, so it sees other processes.

    `row` holds what lists show (`team`, `user_id`, `title`, `created_at`, `updated_at`), as it was
    when last read.
    """

    def __init__(self, store: Store, row: ThreadRow, team: BoundTeam | None = None) -> None:
        self.store, self.row = store, row
        self.cursor = row.cursor
        """Where it stood when it was listed, for `team.threads(after=)`."""
        self._team = team
        self._journal = Journal(store, row.id)
        self._reading = threading.Lock()

    def __repr__(self) -> str:
        return f"Thread({self.id!r})"

    def _repr_html_(self) -> str:
        from teamgraph.views.notebook import thread_html

        return thread_html(self.read())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Thread) and (self.store, self.id) == (other.store, other.id)

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def id(self) -> str:
        return self.row.id

    @property
    def team(self) -> TeamSpec | None:
        """The team through which it was opened, if any."""
        return self._team.spec if self._team else None

    @property
    def user_id(self) -> str | None:
        return self.row.user_id

    @property
    def parent(self) -> str | None:
        """The id of the thread that this one was forked from."""
        return self.row.parent

    @property
    def status(self) -> str:
        """A result's status, or `running`, `queued`, `interrupted` or `failed`."""
        return wait(self._fresh_row()).true_status

    async def _fresh_row(self) -> ThreadRow:
        row = await self.store.row(self.id)
        if row is None:
            raise ThreadNotFound(f"There is no thread {self.id!r}.", thread_id=self.id)
        self.row = row
        return row

    def read(self) -> Journal:
        """The thread's journal, read up to now."""
        with self._reading:
            wait(self._journal.refresh())
        self.row = self._journal.row
        return self._journal

    @property
    def result(self) -> RunResult | None:
        """Of the latest run. `None` while it is running or interrupted, and if it failed."""
        run = self.read().thread.run
        if run.status in ("running", "failed") or self.row.status == "queued":
            return None
        return result_of(run, self.id, parse_output, self._journal.open_file)

    @property
    def error(self) -> str | None:
        """Why the latest run failed, if it did."""
        run = self.read().thread.run
        if run.ended and run.status == "failed":
            return run.ended.reason
        return None

    @property
    def requirements(self) -> list[Requirement]:
        """What waits for a decision, also while other members are still at work."""
        return decidable(self.read())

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
        """Of all its runs."""
        return self.read().thread.usage.copy()

    @property
    def messages(self) -> list[Message]:
        """The conversation, over all its runs."""
        return [message for run in self.read().thread.current_runs for message in messages_of(run)]

    @property
    def files(self) -> list[StoredFile]:
        """Those that were attached, and those that tools made, oldest first."""
        journal = self.read()
        return [*map(journal.open_file, files_of(journal.thread.runs))]

    def file(self, file_id: str) -> StoredFile | None:
        """One of `files`, by its `id`."""
        return next((file for file in self.files if file.id == file_id), None)

    @property
    def queued(self) -> list[Message]:
        """The messages that wait for a run of their own, in the order that they will have one."""
        messages = inbox.waiting(self.read().thread)
        return [Message(role="user", content=one.text) for one in messages if not one.steers]

    @property
    def state(self) -> Json:
        return self.read().thread.state()

    @property
    def metadata(self) -> Json:
        """The labels of all its runs. Of two with one name, the later counts."""
        return self.read().thread.metadata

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
        return list(self.read().thread.guests)

    def steps(self) -> list[Step]:
        """One timeline across members and nested teams, in the order in which steps began."""
        journal = self.read()
        wait(load_prompts(journal))
        return steps_of(journal)

    def events(self, after: int = 0, follow: bool = False) -> Events:
        """Events with a `seq` above `after`. With `follow`, new ones too, until the run ends."""
        return Events(self.store, self.id, after, follow)

    def wait(self, timeout: float | None = None) -> RunResult:
        """The latest run's result, once it has one. Raises `RunFailed` or `TimeoutError`."""
        return wait(self.await_result(timeout))

    async def await_result(self, timeout: float | None = None) -> RunResult:
        """`wait`, for async code."""
        journal = Journal(self.store, self.id)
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

    def fork(
        self,
        index: int,
        *,
        output: Any = fork.UNCHANGED,
        live: str | Collection[str] = (),
        thread_id: str | None = None,
    ) -> Thread:
        """A new thread, cut before a step. `run(None, thread_id=fork.id)` goes on from there.

        Args:
            index: The step's place in `steps()`.
            output: Stands in for that step's result. For a model: text, calls, or both.
            live: Tools, or agents, whose calls really run again. In the forked run, any other
                plain call that this thread also made takes its recorded result, and a call with
                other arguments to a tool that it used after the cut asks first.
        """
        journal = self.read()
        names = fork.live_names(live, self.team, journal.thread)
        redact = self._team.redact if self._team else None
        thread_id = identifier("thread_id", thread_id)
        made = wait(fork.fork(journal, index, output, names, thread_id, redact))
        row = wait(self.store.row(made))
        assert row
        return Thread(self.store, row, self._team)

    def try_step(
        self, index: int, *, instructions: str | None = None, model: ModelSource = None
    ) -> trials.Trial:
        """Send a model step's request again, changed. No tool runs, and nothing is stored.

        Args:
            instructions: In place of the step's own `instructions`.
            model: In place of the one that the step's agent has today.
        """
        return wait(self.atry_step(index, instructions=instructions, model=model))

    async def atry_step(
        self, index: int, *, instructions: str | None = None, model: ModelSource = None
    ) -> trials.Trial:
        """`try_step`, for async code."""
        journal = Journal(self.store, self.id)
        return await trials.try_step(journal, self._team, index, instructions, model)

    def edit(self, index: int, text: str, **options: Unpack[RunOptions]) -> RunResult:
        """Put this text in place of the user's message `messages[index]`, and run from there.

        All after it leaves the conversation, but stays in `steps()`. Models are told of the tools
        that had already run. `state` stays as it is.

        Args:
            options: As for `Team.run`. The message keeps its files, unless others are given.
        """
        return wait(self.aedit(index, text, **options))

    async def aedit(self, index: int, text: str, **options: Unpack[RunOptions]) -> RunResult:
        """`edit`, for async code."""
        return await self._run(edit_request(self.row.team, index, text, **self._own(options)))

    def regenerate(self, **options: Unpack[RunOptions]) -> RunResult:
        """Drop the last answer, and run the user's last message again, as `edit` does."""
        return wait(self.aregenerate(**options))

    async def aregenerate(self, **options: Unpack[RunOptions]) -> RunResult:
        """`regenerate`, for async code."""
        return await self._run(regenerate_request(self.row.team, **self._own(options)))

    def _own(self, options: RunOptions) -> RunOptions:
        return {"user_id": self.user_id, **options, "thread_id": self.id}

    async def _run(self, request: RunRequest) -> RunResult:
        if self._team is None:
            raise DefinitionError("Open the thread through its team, with team.thread(id).")
        self._team.check_models()
        return await runner.run(self.store, self._team, request)

    def diff(self, other: Thread) -> str:
        """Where two threads' steps differ, as a unified diff. Empty if they do not."""
        return difference(timeline(self.steps()), timeline(other.steps()), self.id, other.id)

    def invite(self, agent: AgentSpec) -> None:
        """Add a guest to this thread only, under the team's rules and limits."""
        if self._team is None or not isinstance(agent, AgentSpec):
            raise DefinitionError(f"A guest is an Agent, invited through its team; not {agent!r}.")
        spec = self._team.spec
        if spec.members:
            BoundTeam(with_guests(spec, [agent])).check_models()
        elif not spec.mode.guests:
            with_guests(spec, [agent])
        record = guest_record(agent, spec)

        async def write() -> None:
            journal = Journal(self.store, self.id)
            async with journal.locked():
                self.store.guests[journal.row.number, agent.name] = agent
                if journal.thread.guests.get(agent.name) != record:
                    journal.add(journal.thread.run.key, record)

        wait(write())

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Write the thread to one JSON file. It holds no keys."""
        return wait(export.export(self.read(), path))

    def delete(self) -> None:
        """Delete the thread, with its files. A running one must be cancelled first."""
        wait(erasure.delete(self.store, self.team, self.row))
