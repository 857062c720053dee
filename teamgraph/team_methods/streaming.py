"""Running a task, and watching it as events or in the terminal."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator
from typing import Any, Unpack, overload

from typing_extensions import TypeForm

from teamgraph.background import iterate, wait
from teamgraph.runs import stream
from teamgraph.runs.options import (
    Schema,
    Task,
    TaskOptions,
)
from teamgraph.runs.request import RunRequest
from teamgraph.state.events import EventOf, Level
from teamgraph.state.results import Output, RunResult, Wanted
from teamgraph.state.values import Json
from teamgraph.team_methods.base import MethodsBase


class StreamMethods(MethodsBase[Output]):
    @overload
    def stream(
        self,
        task: Task,
        *,
        events: Level = "content",
        output_schema: None = None,
        **options: Unpack[TaskOptions],
    ) -> Generator[EventOf[Output], None, None]: ...
    @overload
    def stream(
        self,
        task: Task,
        *,
        events: Level = "content",
        output_schema: TypeForm[Wanted],
        **options: Unpack[TaskOptions],
    ) -> Generator[EventOf[Wanted], None, None]: ...
    @overload
    def stream(
        self,
        task: Task,
        *,
        events: Level = "content",
        output_schema: Json,
        **options: Unpack[TaskOptions],
    ) -> Generator[EventOf[Any], None, None]: ...
    def stream(
        self,
        task: Task,
        *,
        events: Level = "content",
        output_schema: Schema = None,
        **options: Unpack[TaskOptions],
    ) -> Generator[EventOf[Any], None, None]:
        """Work on a task as `run` does, and give events as they happen.

        The run does not wait for its reader. Closing the stream early cancels the run gracefully.

        Args:
            task: As for `run`.
            events: How much to give. `"content"` is the answer's text and the last event, `"team"`
                adds what the team does, and `"all"` adds what happens inside members.
            output_schema: As for `run`.
            **options: As for `run`.

        Returns:
            The events. The last has the `result`, unless it is `run_failed`, after which the stream
            raises `RunFailed`.

        Examples:
            >>> from teamgraph import Agent
            >>> from teamgraph.testing import ScriptedModel
            >>> agent = Agent("orders", model=ScriptedModel(["On Friday."]))
            >>> for event in agent.stream("When does it come?"):
            ...     if event.type == "content":
            ...         print(repr(event.content))
            ...     elif event.type == "run_completed":
            ...         print(event.result.content)
            'On '
            'Friday.'
            On Friday.
        """
        request = RunRequest.read(self.name, task, output_schema=output_schema, **options)
        return iterate(stream.stream(self.storage, self.bound, request, events))

    @overload
    def astream(
        self,
        task: Task,
        *,
        events: Level = "content",
        output_schema: None = None,
        **options: Unpack[TaskOptions],
    ) -> AsyncGenerator[EventOf[Output], None]: ...
    @overload
    def astream(
        self,
        task: Task,
        *,
        events: Level = "content",
        output_schema: TypeForm[Wanted],
        **options: Unpack[TaskOptions],
    ) -> AsyncGenerator[EventOf[Wanted], None]: ...
    @overload
    def astream(
        self,
        task: Task,
        *,
        events: Level = "content",
        output_schema: Json,
        **options: Unpack[TaskOptions],
    ) -> AsyncGenerator[EventOf[Any], None]: ...
    def astream(
        self,
        task: Task,
        *,
        events: Level = "content",
        output_schema: Schema = None,
        **options: Unpack[TaskOptions],
    ) -> AsyncGenerator[EventOf[Any], None]:
        """`stream`, for async code. Read it with `async for`."""
        request = RunRequest.read(self.name, task, output_schema=output_schema, **options)
        return stream.one_by_one(stream.stream(self.storage, self.bound, request, events))

    @overload
    def print_response(
        self,
        task: Task,
        *,
        show_members: bool = False,
        output_schema: None = None,
        **options: Unpack[TaskOptions],
    ) -> RunResult[Output]: ...
    @overload
    def print_response(
        self,
        task: Task,
        *,
        show_members: bool = False,
        output_schema: TypeForm[Wanted],
        **options: Unpack[TaskOptions],
    ) -> RunResult[Wanted]: ...
    @overload
    def print_response(
        self,
        task: Task,
        *,
        show_members: bool = False,
        output_schema: Json,
        **options: Unpack[TaskOptions],
    ) -> RunResult[Any]: ...
    def print_response(
        self,
        task: Task,
        *,
        show_members: bool = False,
        output_schema: Schema = None,
        **options: Unpack[TaskOptions],
    ) -> RunResult[Any]:
        """Work on a task as `run` does, and show it live in a terminal, or as plain text if piped.

        Args:
            task: As for `run`.
            show_members: Also show what each member answers.
            output_schema: As for `run`.
            **options: As for `run`.

        Returns:
            Where the run stands.
        """
        return wait(
            self.aprint_response(
                task, show_members=show_members, output_schema=output_schema, **options
            )
        )

    @overload
    async def aprint_response(
        self,
        task: Task,
        *,
        show_members: bool = False,
        output_schema: None = None,
        **options: Unpack[TaskOptions],
    ) -> RunResult[Output]: ...
    @overload
    async def aprint_response(
        self,
        task: Task,
        *,
        show_members: bool = False,
        output_schema: TypeForm[Wanted],
        **options: Unpack[TaskOptions],
    ) -> RunResult[Wanted]: ...
    @overload
    async def aprint_response(
        self,
        task: Task,
        *,
        show_members: bool = False,
        output_schema: Json,
        **options: Unpack[TaskOptions],
    ) -> RunResult[Any]: ...
    async def aprint_response(
        self,
        task: Task,
        *,
        show_members: bool = False,
        output_schema: Schema = None,
        **options: Unpack[TaskOptions],
    ) -> RunResult[Any]:
        """`print_response`, for async code."""
        from teamgraph.views.run_printer import show

        events = self.astream(task, events="all", output_schema=output_schema, **options)
        return await show(events, show_members=show_members)
