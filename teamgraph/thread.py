"""A stored conversation with a team."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast, overload

from typing_extensions import TypeForm

from teamgraph.background import wait
from teamgraph.checkpoints.journal import Journal
from teamgraph.debug import export, fork, trials
from teamgraph.debug.diffs import difference, timeline
from teamgraph.debug.trials import Trial
from teamgraph.errors import DefinitionError
from teamgraph.nodes.bound import BoundTeam
from teamgraph.runs import erasure, runner
from teamgraph.runs.guests import guest_record, with_guests
from teamgraph.runs.options import EditOptions, RunOptions, Schema
from teamgraph.runs.request import RunRequest, identifier
from teamgraph.runs.rewind import edit_request, regenerate_request
from teamgraph.spec.agent import AgentSpec
from teamgraph.spec.options import ModelSource
from teamgraph.state.results import Output, RunResult, Wanted
from teamgraph.state.values import Json
from teamgraph.thread_reading import ThreadReading

if TYPE_CHECKING:
    from teamgraph.agent import Agent


class Thread(ThreadReading[Output]):
    """A stored conversation, to read, debug or change. Get one from `team.thread(id)`.

    Each property reads the store afresh, so it sees what other processes have done.

    Examples:
        >>> from teamgraph import Agent
        >>> from teamgraph.testing import ScriptedModel
        >>> guide = Agent("guide", model=ScriptedModel(["Paris.", "Madrid."]))
        >>> thread = guide.thread(guide.run("The capital of France?").thread_id)
        >>> thread.status, thread.usage.requests
        ('completed', 1)
        >>> thread.edit(0, "The capital of Spain?").content
        'Madrid.'
    """

    def fork(
        self,
        index: int,
        *,
        output: object = fork.UNCHANGED,
        live: str | Collection[str] = (),
        thread_id: str | None = None,
    ) -> Thread[Output]:
        """Make a new thread that is cut before a step. `run(None, thread_id=fork.id)` goes on.

        In the forked run, a plain call that this thread also made takes its recorded result. A call
        with other arguments, to a tool that this thread used after the cut, asks first. A call that
        needs approval asks again.

        Args:
            index: The step's place in `steps()`.
            output: Stands in for that step's result, so that the step is not made. For a model:
                text, a `call(...)`, a list of those, or an edited copy of the step's `output`. By
                default the step is made again.
            live: Names of tools, or of their agents, whose plain calls really run again, unasked.
            thread_id: The fork's id. By default, a new one.

        Returns:
            The fork, whose `parent` is this thread's id.

        Raises:
            InvalidInput: There is no such step, `output` does not suit it, or the id is taken.

        Examples:
            >>> from teamgraph import Agent
            >>> from teamgraph.testing import ScriptedModel
            >>> guide = Agent("guide", model=ScriptedModel(["Lyon."]))
            >>> thread = guide.thread(guide.run("The capital of France?").thread_id)
            >>> fork = thread.fork(0, output="Paris.")
            >>> guide.run(None, thread_id=fork.id).content
            'Paris.'
        """
        journal = self.read()
        names = fork.live_names(live, self._spec, journal.thread)
        redact = self._team.redact if self._team else None
        thread_id = identifier("thread_id", thread_id)
        made = wait(fork.fork(journal, index, output, names, thread_id, redact))
        row = wait(self.store.row(made))
        assert row
        return Thread(self.store, row, self._team)

    def try_step(
        self, index: int, *, instructions: str | None = None, model: ModelSource = None
    ) -> Trial:
        """Send a model step's request again, changed. No tool runs, and nothing is stored.

        The request is paid for, and no limit counts it.

        Args:
            index: The step's place in `steps()`.
            instructions: In place of the step's own `instructions`.
            model: In place of the one that the step's agent has today. The history is sent as it
                was, so this model's window must hold it.

        Returns:
            The new reply, beside the recorded one.
        """
        return wait(self.atry_step(index, instructions=instructions, model=model))

    async def atry_step(
        self, index: int, *, instructions: str | None = None, model: ModelSource = None
    ) -> Trial:
        """`try_step`, for async code."""
        journal = Journal(self.store, self.id)
        return await trials.try_step(journal, self._team, index, instructions, model)

    @overload
    def edit(
        self, index: int, text: str, *, output_schema: None = None, **options: Unpack[EditOptions]
    ) -> RunResult[Output]: ...
    @overload
    def edit(
        self,
        index: int,
        text: str,
        *,
        output_schema: TypeForm[Wanted],
        **options: Unpack[EditOptions],
    ) -> RunResult[Wanted]: ...
    @overload
    def edit(
        self, index: int, text: str, *, output_schema: Json, **options: Unpack[EditOptions]
    ) -> RunResult[Any]: ...
    def edit(
        self, index: int, text: str, *, output_schema: Schema = None, **options: Unpack[EditOptions]
    ) -> RunResult[Any]:
        """Put new text in place of one of the user's messages, and run from there.

        All after it leaves the conversation, but stays in `steps()`. Nothing is undone: models are
        told which tools had already run, and `state` stays as it is.

        Args:
            index: The message's place in `messages`.
            text: The new text.
            output_schema: As for `Team.run`. By default, the one that the message came with.
            **options: As for `Team.run`, but for `thread_id` and `if_busy`. The message keeps its
                files and limits, unless others are given.

        Returns:
            Where the new run stands.

        Raises:
            InvalidInput: That message is not the user's.
            ThreadBusy: The thread is running.
        """
        return wait(self.aedit(index, text, output_schema=output_schema, **options))

    @overload
    async def aedit(
        self, index: int, text: str, *, output_schema: None = None, **options: Unpack[EditOptions]
    ) -> RunResult[Output]: ...
    @overload
    async def aedit(
        self,
        index: int,
        text: str,
        *,
        output_schema: TypeForm[Wanted],
        **options: Unpack[EditOptions],
    ) -> RunResult[Wanted]: ...
    @overload
    async def aedit(
        self, index: int, text: str, *, output_schema: Json, **options: Unpack[EditOptions]
    ) -> RunResult[Any]: ...
    async def aedit(
        self, index: int, text: str, *, output_schema: Schema = None, **options: Unpack[EditOptions]
    ) -> RunResult[Any]:
        """`edit`, for async code."""
        own = self._own(output_schema, options)
        return await self._run(edit_request(self.row.team, index, text, **own))

    @overload
    def regenerate(
        self, *, output_schema: None = None, **options: Unpack[EditOptions]
    ) -> RunResult[Output]: ...
    @overload
    def regenerate(
        self, *, output_schema: TypeForm[Wanted], **options: Unpack[EditOptions]
    ) -> RunResult[Wanted]: ...
    @overload
    def regenerate(
        self, *, output_schema: Json, **options: Unpack[EditOptions]
    ) -> RunResult[Any]: ...
    def regenerate(
        self, *, output_schema: Schema = None, **options: Unpack[EditOptions]
    ) -> RunResult[Any]:
        """Drop the last answer, and run the user's last message again, as `edit` does.

        Args:
            output_schema: As for `edit`.
            **options: As for `edit`.
        """
        return wait(self.aregenerate(output_schema=output_schema, **options))

    @overload
    async def aregenerate(
        self, *, output_schema: None = None, **options: Unpack[EditOptions]
    ) -> RunResult[Output]: ...
    @overload
    async def aregenerate(
        self, *, output_schema: TypeForm[Wanted], **options: Unpack[EditOptions]
    ) -> RunResult[Wanted]: ...
    @overload
    async def aregenerate(
        self, *, output_schema: Json, **options: Unpack[EditOptions]
    ) -> RunResult[Any]: ...
    async def aregenerate(
        self, *, output_schema: Schema = None, **options: Unpack[EditOptions]
    ) -> RunResult[Any]:
        """`regenerate`, for async code."""
        own = self._own(output_schema, options)
        return await self._run(regenerate_request(self.row.team, **own))

    def _own(self, output_schema: object, options: EditOptions) -> RunOptions:
        own = {"user_id": self.user_id, **options, "output_schema": output_schema}
        return cast(RunOptions, own | {"thread_id": self.id})

    async def _run(self, request: RunRequest) -> RunResult:
        if self._team is None:
            raise DefinitionError("Open the thread through its team, with team.thread(id).")
        self._team.check_models()
        return await runner.run(self.store, self._team, request)

    def diff(self, other: Thread) -> str:
        """Show where two threads' tasks and outputs part.

        Args:
            other: Another thread, such as a fork of this one.

        Returns:
            A unified diff of their steps. It is empty if they do not differ.
        """
        return difference(timeline(self.steps()), timeline(other.steps()), self.id, other.id)

    def invite(self, agent: Agent) -> None:
        """Add a guest: a member of this thread only, under the team's rules and limits.

        Another process builds the guest again if its model is a name and its tools are the team's
        own. Any other guest must be invited again there.

        Args:
            agent: It joins last, with the edges that the mode gives a member.

        Raises:
            DefinitionError: The mode takes no guests, or a member has that name.
        """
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
        """Write the thread, with its files, to one JSON file for `replay` or `import_thread`.

        It holds no API keys, secret answers or `deps`, but it does hold all that was said.

        Args:
            path: The file to write.

        Returns:
            The file's path.
        """
        return wait(export.export(self.read(), path))

    def delete(self) -> None:
        """Delete the thread, with each file that no other thread uses. Its forks stay.

        Raises:
            ThreadBusy: It is running. Cancel it first.
        """
        wait(erasure.delete(self.store, [(self.row, self._spec)]))
