"""Running a task to its result, here or in a worker; resuming and cancelling it."""

from __future__ import annotations

from typing import Any, Unpack, overload

from typing_extensions import TypeForm

from teamgraph.background import wait
from teamgraph.errors import InvalidInput
from teamgraph.runs import ending, runner
from teamgraph.runs.options import (
    Decisions,
    ResumeOptions,
    Schema,
    Task,
    TaskOptions,
)
from teamgraph.runs.request import RunRequest
from teamgraph.state.results import Output, RunResult, Wanted
from teamgraph.state.values import Json
from teamgraph.team_methods.base import MethodsBase, checked_id


class RunMethods(MethodsBase[Output]):
    @overload
    def run(
        self, task: Task, *, output_schema: None = None, **options: Unpack[TaskOptions]
    ) -> RunResult[Output]: ...
    @overload
    def run(
        self, task: Task, *, output_schema: TypeForm[Wanted], **options: Unpack[TaskOptions]
    ) -> RunResult[Wanted]: ...
    @overload
    def run(
        self, task: Task, *, output_schema: Json, **options: Unpack[TaskOptions]
    ) -> RunResult[Any]: ...
    def run(
        self, task: Task, *, output_schema: Schema = None, **options: Unpack[TaskOptions]
    ) -> RunResult[Any]:
        """Work on a task until it is answered, paused, stopped or cancelled.

        It can be called anywhere, also inside a running event loop or a tool. Ctrl-C cancels the
        run.

        Args:
            task: Text, or a message or messages in any form that LangChain reads, of at most 10
                million characters. Or decisions, as for `resume`. Or `None`, to go on with an
                interrupted, failed, cancelled or stopped run.
            output_schema: What the final answer must be: a type that pydantic can validate, or a
                JSON Schema. `result.output` is then the validated object. A run keeps the schema
                that it began with.

        Keyword Args:
            thread_id (str): The conversation to add to, or start. By default, a new one. An id has
                at most 256 characters.
            run_id (str): A repeated one returns or continues that run, so a retried request pays
                once. It undoes no stop and no cancel. With another task or another `state`, it
                raises `InvalidInput`.
            user_id (str): The thread's owner, and whose memories are used.
            deps (object): Live objects, for `RunContext.deps`. They are never saved.
            state (Mapping): JSON to merge into the thread's `state`.
            files (Sequence): Paths, URLs, bytes or `File`s, for the models and tools: at most 100,
                of 50 MB each.
            limits (Limits): Replaces the team's limits for this run.
            if_busy (str): What a message does on a thread that is running or paused. `"refuse"`,
                the default, raises. `"queue"` runs it next. `"interrupt"` cancels the run
                gracefully, and runs it. `"steer"` gives it to whoever speaks to the user.
            usage (Usage): A running total that this call's usage is added into, even if it fails.
            metadata (Mapping): JSON labels, by which `threads` finds the thread: at most 100, of
                64,000 bytes in all. No model sees them.

        Returns:
            Where the run stands. Check its `status`: only a `completed` run has an `output`.

        Raises:
            RunFailed: A step failed and no lead could take it in. `run(None)` tries it again.
            InvalidInput: The task or an option cannot be used. Nothing was changed.
            ThreadBusy: Another run holds the thread.
            ThreadPaused: The thread waits for a decision that this text does not give.
            ThreadNotFound: The thread belongs to another team or user.

        Examples:
            >>> from teamgraph import Agent, Team
            >>> from teamgraph.testing import ScriptedModel
            >>> model = ScriptedModel(["Paris.", '{"Paris": 2}'])
            >>> team = Team("desk", [Agent("guide")], mode="pipeline", model=model)
            >>> result = team.run("The capital of France?", thread_id="t1")
            >>> result.status, result.content
            ('completed', 'Paris.')
            >>> team.run("Its millions?", thread_id="t1", output_schema=dict[str, int]).output
            {'Paris': 2}
        """
        return wait(self.arun(task, output_schema=output_schema, **options))

    @overload
    async def arun(
        self, task: Task, *, output_schema: None = None, **options: Unpack[TaskOptions]
    ) -> RunResult[Output]: ...
    @overload
    async def arun(
        self, task: Task, *, output_schema: TypeForm[Wanted], **options: Unpack[TaskOptions]
    ) -> RunResult[Wanted]: ...
    @overload
    async def arun(
        self, task: Task, *, output_schema: Json, **options: Unpack[TaskOptions]
    ) -> RunResult[Any]: ...
    async def arun(
        self, task: Task, *, output_schema: Schema = None, **options: Unpack[TaskOptions]
    ) -> RunResult[Any]:
        """`run`, for async code. Cancelling the task that awaits it cancels the run."""
        request = RunRequest.read(self.name, task, output_schema=output_schema, **options)
        return await runner.run(self.storage, self.bound, request)

    @overload
    def resume(
        self,
        thread_id: str,
        *decisions: Decisions,
        output_schema: None = None,
        **options: Unpack[ResumeOptions],
    ) -> RunResult[Output]: ...
    @overload
    def resume(
        self,
        thread_id: str,
        *decisions: Decisions,
        output_schema: TypeForm[Wanted],
        **options: Unpack[ResumeOptions],
    ) -> RunResult[Wanted]: ...
    @overload
    def resume(
        self,
        thread_id: str,
        *decisions: Decisions,
        output_schema: Json,
        **options: Unpack[ResumeOptions],
    ) -> RunResult[Any]: ...
    def resume(
        self,
        thread_id: str,
        *decisions: Decisions,
        output_schema: Schema = None,
        **options: Unpack[ResumeOptions],
    ) -> RunResult[Any]:
        """Decide some or all of what a paused thread waits for, and go on.

        Any process that has the same store can do this. If the thread is still running, the
        decisions are recorded at once, and this waits for that run's result.

        Args:
            thread_id: The paused thread.
            *decisions: What the methods of a `Requirement` return, dicts of that shape, or lists of
                either.
            output_schema: The one that the run began with, to give `result.output` its type here
                too. It does not change what the run asks for.
            **options: `run_id`, `user_id`, `deps`, `state`, `limits`, `usage` and `metadata`, as
                for `run`. `deps` was not saved, so give it again. With `user_id`, the thread must
                be that user's.

        Returns:
            Where the run stands. It is `paused` again if more is to be decided.

        Raises:
            StaleDecision: A requirement is unknown, decided, expired or void. Nothing was changed.
            InvalidInput: A decision does not suit its requirement.
            DefinitionChanged: The work needs a member, edge or tool that the team no longer has.
            RunFailed: As for `run`.

        Examples:
            >>> from teamgraph import Agent, tool
            >>> from teamgraph.testing import AutoModel
            >>> @tool(approval=True)
            ... def refund(order: str) -> str:
            ...     return "Refunded."
            >>> billing = Agent("billing", tools=[refund], model=AutoModel(), store="shop.db")
            >>> [requirement] = billing.run("Refund order 17", thread_id="t1").requirements
            >>> billing.resume("t1", requirement.approve()).status
            'completed'
        """
        return wait(self.aresume(thread_id, *decisions, output_schema=output_schema, **options))

    @overload
    async def aresume(
        self,
        thread_id: str,
        *decisions: Decisions,
        output_schema: None = None,
        **options: Unpack[ResumeOptions],
    ) -> RunResult[Output]: ...
    @overload
    async def aresume(
        self,
        thread_id: str,
        *decisions: Decisions,
        output_schema: TypeForm[Wanted],
        **options: Unpack[ResumeOptions],
    ) -> RunResult[Wanted]: ...
    @overload
    async def aresume(
        self,
        thread_id: str,
        *decisions: Decisions,
        output_schema: Json,
        **options: Unpack[ResumeOptions],
    ) -> RunResult[Any]: ...
    async def aresume(
        self,
        thread_id: str,
        *decisions: Decisions,
        output_schema: Schema = None,
        **options: Unpack[ResumeOptions],
    ) -> RunResult[Any]:
        """`resume`, for async code."""
        given: list[object] = []
        for item in decisions:
            if isinstance(item, list | tuple):
                given += item
            else:
                given.append(item)
        request = RunRequest.read(
            self.name, given, thread_id=thread_id, output_schema=output_schema, **options
        )
        if request.text is not None:
            raise InvalidInput("resume takes decisions, such as requirement.approve().")
        return await runner.run(self.storage, self.bound, request)

    def cancel(self, thread_id: str, *, graceful: bool = False) -> bool:
        """Cancel a thread's current run, from any process. `run(None)` can go on with it later.

        What the run waits for, and approvals that it has not used, become void.

        Args:
            thread_id: The thread, which may be running, paused or queued.
            graceful: Let the calls that have started finish. By default they are cut off.

        Returns:
            Whether there was a run to cancel.

        Raises:
            ThreadNotFound: This team has no such thread.

        Examples:
            >>> from teamgraph import Agent, Limits
            >>> from teamgraph.testing import AutoModel
            >>> agent = Agent("writer", model=AutoModel())
            >>> agent.run("Write a note", thread_id="t1", limits=Limits(steps=0)).status
            'paused'
            >>> agent.cancel("t1"), agent.thread("t1").status
            (True, 'cancelled')
        """
        return wait(self.acancel(thread_id, graceful=graceful))

    async def acancel(self, thread_id: str, *, graceful: bool = False) -> bool:
        """`cancel`, for async code."""
        store, thread_id = self.storage, checked_id(thread_id)
        return await ending.cancel_and_notify(store, self._bound, thread_id, graceful=graceful)
