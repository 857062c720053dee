"""The thin methods that run a team, or a lone agent, and read its threads."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Collection, Generator
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

from teamgraph.background import iterate, wait
from teamgraph.checkpoints.connect import Location, driver_for
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.store import Store
from teamgraph.checkpoints.thread_query import Order
from teamgraph.debug import export
from teamgraph.debug.fork import live_names
from teamgraph.debug.replay import Replay, replay
from teamgraph.errors import InvalidInput, ThreadNotFound
from teamgraph.nodes.bound import BoundTeam
from teamgraph.runs import ending, erasure, runner, stream
from teamgraph.runs.request import RunOptions, RunRequest, Task, identifier
from teamgraph.runs.start import admit
from teamgraph.runs.start_time import starting_at
from teamgraph.state.events import Event, Level
from teamgraph.state.requirements import Requirement
from teamgraph.state.results import RunResult
from teamgraph.state.values import Json
from teamgraph.thread import Thread
from teamgraph.views import finding

if TYPE_CHECKING:
    from langgraph.graph.state import CompiledStateGraph
    from langgraph.types import Checkpointer

    from teamgraph.embedded.graph import GraphOptions
    from teamgraph.recall.memory import Memories

FilePath = str | os.PathLike[str]


class TeamMethods:
    name: str
    store: Location | Store
    store_location: Location | Store
    """`store`, with a relative path resolved as it was when the team was built."""
    _bound: BoundTeam

    def _use_store(self, store: Location | Store) -> None:
        self.store = store
        self.store_location = _absolute(store)

    @cached_property
    def storage(self) -> Store:
        """The open store. Give it as another team's `store` to share threads held in memory."""
        return Store.at(self.store_location)

    @cached_property
    def bound(self) -> BoundTeam:
        """The team, with each agent bound to the model, rules and hooks that it inherits."""
        self._bound.check_models()
        return self._bound

    def run(self, task: Task, **options: Unpack[RunOptions]) -> RunResult:
        """Work on a task until it is answered, paused, stopped or cancelled.

        Args:
            task: Text, a message or messages, decisions, or `None` to go on with an unfinished run.
            thread_id: The conversation to add to, or start. Without one, a new thread is made.
            run_id: A repeated one returns or continues that run, so a retried request pays once.
            user_id: The thread's owner, and whose memories are used.
            deps: Live objects for `RunContext.deps`. They are never saved.
            state: JSON to merge into the thread's `state`.
            files: Paths, URLs, bytes or `File`s, for the models and tools.
            output_schema: A type that the answer must be. `result.output` is the validated object.
            limits: Replaces the team's limits for this run.
            if_busy: What a message does on a thread that is running or paused: `"refuse"` it,
                `"queue"` it, `"interrupt"` the run, or `"steer"` the run.
            usage: A running total to add this call's usage into.
            metadata: JSON labels, by which `threads` finds the thread. No model sees them.
        """
        return wait(self.arun(task, **options))

    async def arun(self, task: Task, **options: Unpack[RunOptions]) -> RunResult:
        """`run`, for async code."""
        request = RunRequest.read(self.name, task, **options)
        return await runner.run(self.storage, self.bound, request)

    def resume(self, thread_id: str, *decisions: Any, **options: Any) -> RunResult:
        """Decide some or all of a thread's requirements, from any process, and go on."""
        return wait(self.aresume(thread_id, *decisions, **options))

    async def aresume(self, thread_id: str, *decisions: Any, **options: Any) -> RunResult:
        """`resume`, for async code."""
        given = []
        for item in decisions:
            if isinstance(item, list):
                given += item
            else:
                given.append(item)
        request = RunRequest.read(self.name, given, thread_id=thread_id, **options)
        if request.text is not None:
            raise InvalidInput("resume takes decisions, such as requirement.approve().")
        return await runner.run(self.storage, self.bound, request)

    def stream(
        self, task: Task, *, events: Level = "content", **options: Unpack[RunOptions]
    ) -> Generator[Event, None, None]:
        """`run`, as events. The last carries `result`. Closing it early cancels gracefully.

        `events="content"` gives the answer's text; `"team"` adds what the team does; `"all"` adds
        what happens inside members.
        """
        request = RunRequest.read(self.name, task, **options)
        return iterate(stream.stream(self.storage, self.bound, request, events))

    def astream(
        self, task: Task, *, events: Level = "content", **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Event, None]:
        """`stream`, for async code."""
        request = RunRequest.read(self.name, task, **options)
        return stream.one_by_one(stream.stream(self.storage, self.bound, request, events))

    def print_response(
        self, task: Task, *, show_members: bool = False, **options: Unpack[RunOptions]
    ) -> RunResult:
        """`run`, shown live in the terminal, or as plain text when piped."""
        return wait(self.aprint_response(task, show_members=show_members, **options))

    async def aprint_response(
        self, task: Task, *, show_members: bool = False, **options: Unpack[RunOptions]
    ) -> RunResult:
        """`print_response`, for async code."""
        from teamgraph.views.run_printer import show

        return await show(self.astream(task, events="all", **options), show_members=show_members)

    def submit(
        self, task: Task, *, at: datetime | timedelta | None = None, **options: Unpack[RunOptions]
    ) -> Thread:
        """Leave a task, or decisions, for a worker. `thread.wait()` gives the result.

        With `at`, it starts at that time, or after that long. A naive time is this machine's.
        """
        return wait(self.asubmit(task, at=at, **options))

    async def asubmit(
        self, task: Task, *, at: datetime | timedelta | None = None, **options: Unpack[RunOptions]
    ) -> Thread:
        """`submit`, for async code."""
        request = starting_at(RunRequest.read(self.name, task, **options), at)
        if request.deps is not None or request.usage is not None:
            raise InvalidInput("`deps` and `usage` are live objects, which cannot reach a worker.")
        journal = Journal(self.storage, request.thread_id)
        await admit(journal, self.bound, request, "queue")
        return Thread(self.storage, journal.row, self.bound)

    def cancel(self, thread_id: str, *, graceful: bool = False) -> bool:
        """Cancel a thread's current run, from any process. False if it had already ended.

        `graceful` lets the calls that have started finish.
        """
        return wait(self.acancel(thread_id, graceful=graceful))

    async def acancel(self, thread_id: str, *, graceful: bool = False) -> bool:
        """`cancel`, for async code."""
        store, thread_id = self.storage, _id(thread_id)
        return await ending.cancel_and_notify(store, self._bound, thread_id, graceful=graceful)

    def thread(self, thread_id: str) -> Thread:
        """One of this team's threads."""
        row = wait(self.storage.row(_id(thread_id)))
        if row is None or row.team != self.name:
            raise ThreadNotFound(f"{self.name!r} has no thread {thread_id!r}.", thread_id=thread_id)
        return Thread(self.storage, row, self._bound)

    def threads(
        self,
        *,
        user_id: str | None = None,
        status: str | None = None,
        since: datetime | timedelta | None = None,
        metadata: Json | None = None,
        search: str | None = None,
        order: Order = "created",
        after: Thread | str | None = None,
        limit: int | None = None,
    ) -> list[Thread]:
        """This team's threads, the newest first.

        Args:
            since: Is matched against their last change.
            metadata: Labels, each of which one of the thread's runs must have.
            search: Words, all of which must be in the thread's `messages`.
            order: `"changed"` puts the one that changed last first.
            after: The last thread of the page before, or its `cursor`, or its id.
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
        self, *, user_id: str | None = None, kind: str | None = None
    ) -> list[Requirement]:
        """What waits for a decision in all this team's threads, the oldest first."""
        return wait(self.arequirements(user_id=user_id, kind=kind))

    async def arequirements(
        self, *, user_id: str | None = None, kind: str | None = None
    ) -> list[Requirement]:
        """`requirements`, for async code."""
        found = await finding.find_waiting({self.storage: [self.name]}, user_id=user_id, kind=kind)
        return [waiting.requirement for waiting in found]

    def erase(self, user_id: str) -> erasure.Erased:
        """Remove all that the store holds of a user, for any team, and take it off the disk."""
        return wait(self.aerase(user_id))

    async def aerase(self, user_id: str) -> erasure.Erased:
        """`erase`, for async code."""
        return await erasure.erase(self.storage, self._bound.spec, user_id)

    def prune(self, older_than: timedelta) -> int:
        """Delete completed threads that have not changed for this long. Returns how many."""
        return wait(erasure.prune(self.storage, self._bound.spec, older_than))

    def import_thread(self, path: FilePath, *, thread_id: str | None = None) -> Thread:
        """Store an exported thread, under its own id or this one."""
        content = export.read_export(path)
        journal = wait(export.import_export(self.storage, content, self.name, thread_id))
        return self.thread(journal.row.id)

    def replay(
        self,
        source: Thread | FilePath,
        *,
        live: str | Collection[str] = (),
        strict: bool = True,
        deps: Any = None,
    ) -> Replay:
        """Run today's code against recorded replies, results and decisions, and store nothing.

        Args:
            source: A thread, a thread's id, or the path of an export.
            live: Tools or agents that really run.
            strict: Whether the wording of prompts must be the same too.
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
        """What the team and its agents remember of one user: list, add, share and delete."""
        from teamgraph.recall.memory import Memories

        agents = [
            p.memory_owner for _, p in self._bound.spec.walk() if p.as_agent and p.memory_owner
        ]
        user_id = identifier("user_id", user_id)
        return Memories(self.storage.db, team=self.name, agents=agents, user_id=user_id)

    def compile(
        self,
        checkpointer: Checkpointer = None,
        *,
        deps: Any = None,
        output_schema: Any = None,
        shares: Collection[str] = (),
        **options: Unpack[GraphOptions],
    ) -> CompiledStateGraph[Any, Any, Any, Any]:
        """The team's LangGraph graph. It takes `messages`, and optionally `state`.

        It pauses with an interrupt whose value lists the requirements, and is resumed with a
        decision or a list of them.

        Args:
            deps: Without it, tools get the invocation's `context`.
            output_schema: A type that each answer must be. `output` is the validated object.
            shares: As a node, the keys that it shares with its parent besides `messages`.
            options: LangGraph's own: `store`, `interrupt_before`, `interrupt_after`, `name`.
        """
        from teamgraph.embedded.graph import compile_team
        from teamgraph.embedded.invocation import CompiledTeam

        compiled = CompiledTeam(self.storage, self.bound, deps, output_schema, tuple(shares))
        return compile_team(compiled, checkpointer, **options)

    def draw(
        self,
        path: FilePath | None = None,
        *,
        view: str = "team",
        thread: Thread | str | None = None,
    ) -> Any:
        """Draw to a `.mmd`, `.dot`, `.svg` or `.png` file, or with no path, to Mermaid text.

        `view="team"` shows members, tools and the map; `"graph"` the compiled nodes. With `thread`,
        the drawing shows the way that it took.
        """
        from teamgraph.views.drawing import draw

        if isinstance(thread, str):
            thread = self.thread(thread)
        return draw(self._bound, path, view=view, journal=thread.read() if thread else None)


def _absolute(store: Location | Store) -> Location | Store:
    """A relative path starts at today's working folder, not at that of the first run."""
    if store is None or isinstance(store, Store):
        return store
    db = driver_for(store)
    if db.dialect == "sqlite" and store != ":memory:":
        return db.name
    return store


def _id(thread_id: object) -> str:
    checked = identifier("thread_id", thread_id)
    if checked is None:
        raise InvalidInput("A thread_id is needed.")
    return checked
