"""Leaving a task for a worker."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any, Unpack, overload

from typing_extensions import TypeForm

from teamgraph.background import wait
from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import InvalidInput
from teamgraph.runs.options import (
    Schema,
    SubmitOptions,
    Task,
)
from teamgraph.runs.request import RunRequest
from teamgraph.runs.start import admit
from teamgraph.runs.start_time import starting_at
from teamgraph.state.results import Output, Wanted
from teamgraph.state.values import Json
from teamgraph.team_methods.base import MethodsBase
from teamgraph.thread import Thread


class SubmitMethods(MethodsBase[Output]):
    @overload
    def submit(
        self,
        task: Task,
        *,
        at: datetime | timedelta | None = None,
        output_schema: None = None,
        **options: Unpack[SubmitOptions],
    ) -> Thread[Output]: ...
    @overload
    def submit(
        self,
        task: Task,
        *,
        at: datetime | timedelta | None = None,
        output_schema: TypeForm[Wanted],
        **options: Unpack[SubmitOptions],
    ) -> Thread[Wanted]: ...
    @overload
    def submit(
        self,
        task: Task,
        *,
        at: datetime | timedelta | None = None,
        output_schema: Json,
        **options: Unpack[SubmitOptions],
    ) -> Thread[Any]: ...
    def submit(
        self,
        task: Task,
        *,
        at: datetime | timedelta | None = None,
        output_schema: Schema = None,
        **options: Unpack[SubmitOptions],
    ) -> Thread[Any]:
        """Leave a task, or decisions, in the store for a `Worker` to run.

        Args:
            task: As for `run`.
            at: When it is to start: a time, or how long from now. A naive time is this machine's.
                By default, as soon as a worker is free.
            output_schema: As for `run`.
            **options: As for `run`, but for `deps` and `usage`, which cannot reach a worker.

        Returns:
            The thread. Its `wait()` gives the result.

        Examples:
            >>> from teamgraph import Agent
            >>> from teamgraph.testing import AutoModel
            >>> Agent("writer", model=AutoModel(), store="jobs.db").submit("Write a note").status
            'queued'
        """
        return wait(self.asubmit(task, at=at, output_schema=output_schema, **options))

    @overload
    async def asubmit(
        self,
        task: Task,
        *,
        at: datetime | timedelta | None = None,
        output_schema: None = None,
        **options: Unpack[SubmitOptions],
    ) -> Thread[Output]: ...
    @overload
    async def asubmit(
        self,
        task: Task,
        *,
        at: datetime | timedelta | None = None,
        output_schema: TypeForm[Wanted],
        **options: Unpack[SubmitOptions],
    ) -> Thread[Wanted]: ...
    @overload
    async def asubmit(
        self,
        task: Task,
        *,
        at: datetime | timedelta | None = None,
        output_schema: Json,
        **options: Unpack[SubmitOptions],
    ) -> Thread[Any]: ...
    async def asubmit(
        self,
        task: Task,
        *,
        at: datetime | timedelta | None = None,
        output_schema: Schema = None,
        **options: Unpack[SubmitOptions],
    ) -> Thread[Any]:
        """`submit`, for async code."""
        request = RunRequest.read(self.name, task, output_schema=output_schema, **options)
        request = starting_at(request, at)
        if request.deps is not None or request.usage is not None:
            raise InvalidInput("`deps` and `usage` are live objects, which cannot reach a worker.")
        journal = Journal(self.storage, request.thread_id, uses_snapshots=True)
        await admit(journal, self.bound, request, "queue")
        return Thread(self.storage, journal.row, self.bound)
