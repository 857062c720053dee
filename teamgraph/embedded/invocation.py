"""One invocation of a compiled graph: from its checkpoint to a claimed thread, and back."""

import asyncio
import contextlib
import dataclasses
import uuid
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.serde.types import ERROR
from langgraph.runtime import get_runtime

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.store import Store
from teamgraph.embedded import busy_threads, interrupts, updates
from teamgraph.embedded.approvals import SpentApprovals
from teamgraph.embedded.checkpoint import KEYS, CheckpointValues, Saver, address, unfinished_records
from teamgraph.embedded.checkpoint_records import RecordLog
from teamgraph.embedded.edits import Edits, edits_in, record_edits
from teamgraph.embedded.inputs import NO_NEW_MESSAGE, user_of
from teamgraph.embedded.threads import Origin, StoredThread, journal_matching, thread_for
from teamgraph.errors import DefinitionError, InvalidInput, TeamGraphError
from teamgraph.graphs.compile import team_graph
from teamgraph.graphs.invocation import Invocation
from teamgraph.graphs.scheduler import perform
from teamgraph.graphs.shape import shape_of
from teamgraph.graphs.state import Status, Update
from teamgraph.langgraph_internals import (
    NS_SEP,
    forget_resume_value,
    read_channels,
    take_resume_value,
)
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.message_stream import MessageStream
from teamgraph.nodes.runtime import Runtime
from teamgraph.runs.decisions import expire, open_requirements
from teamgraph.runs.ending import CANCELLED, SUPERSEDED, end_run, result_or_raise
from teamgraph.runs.leased_run import live_runtime
from teamgraph.runs.notices import RunNotices
from teamgraph.runs.request import RunRequest
from teamgraph.runs.start import admit
from teamgraph.state.records import RunEnded, blobs_used
from teamgraph.state.requirements import Decision
from teamgraph.state.tree import Turn
from teamgraph.tools import resources


@dataclass(frozen=True)
class CompiledTeam:
    """What `team.compile` was given, besides LangGraph's own options."""

    store: Store
    team: BoundTeam
    deps: Any
    output_schema: Any
    shares: tuple[str, ...]


@dataclass(frozen=True)
class Caller:
    """What the caller of `invoke` or `stream` gave."""

    saver: Saver | None
    is_nested: bool
    names_a_checkpoint: bool


class GraphInvocation(Invocation):
    def __init__(self, compiled: CompiledTeam, caller: Caller) -> None:
        super().__init__()
        self._compiled, self._caller = compiled, caller
        self.resume_value: Any = None
        self._starting = asyncio.Lock()
        self._failure: Exception | None = None
        self._journal: Journal | None = None
        self._runtime: Runtime | None = None
        """Of the run, while this invocation holds its thread."""
        self._cause: BaseException | None = None
        self._stream: MessageStream | None = None
        self._notices: RunNotices | None = None
        self._has_raised = False
        """Whether a node raised at this checkpoint before, so that the caller is trying again."""
        self._resumed_at: RunnableConfig | None = None
        """Of the node that took a parent graph's resume value."""
        self._busy_key: Hashable = None
        self._renewed: dict[str, str] = {}
        self._identity: Update = {}
        self._lease: tuple[int, int]
        self._log: RecordLog
        self._edits: Edits
        self._progress: updates.Progress
        self._approvals: SpentApprovals
        self._checkpoint: CheckpointValues

    async def begin(self, config: RunnableConfig) -> None:
        """Keep other invocations off its LangGraph thread, before any input is saved."""
        saver = self._caller.saver
        if saver and not self._caller.is_nested:
            thread_id = str(config["configurable"]["thread_id"])
            self._busy_key = id(getattr(saver, "saver", saver)), thread_id
            await busy_threads.take(self._busy_key, self, thread_id)

    # The nodes' calls.

    async def open(self, config: RunnableConfig) -> Runtime:
        await self._load(config, opens_a_run=True)
        messages, journal = self._edits.new_messages, self.journal
        if not messages:
            raise InvalidInput(NO_NEW_MESSAGE)
        request = RunRequest.read(
            self._compiled.team.spec.name,
            messages,
            thread_id=journal.thread.id,
            user_id=user_of(config),
            output_schema=self._compiled.output_schema,
        )
        if journal.exists and journal.row.status == "paused":  # new input drops an interrupt
            await self._supersede()
        ids = [str(message.id) for message in messages]
        await self._claim(dataclasses.replace(request, named=False, message_ids=ids), config)
        assert self._runtime
        self._identity["output"] = None
        return self._runtime

    async def resume(self, config: RunnableConfig) -> Runtime | None:
        if self._runtime and not self._starting.locked():
            return self._runtime
        async with self._starting:  # the nodes of a restored superstep all come here at once
            if self._failure:
                raise self._failure
            try:
                if self._journal is None:
                    await self._load(config, opens_a_run=False)
                    await self._go_on(config)
            except Exception as error:
                self._failure = error
                raise
        return self._runtime

    async def wait_for_decisions(self, config: RunnableConfig, status: Status) -> Runtime | None:
        if self._journal is None:
            await self._load(config, opens_a_run=False)
            if self._caller.is_nested and open_requirements(self.journal):
                self.resume_value = take_resume_value(config)
                if self.resume_value is not None:
                    self._resumed_at = config
            await self._go_on(config)
        run = self.journal.thread.run
        if self._runtime is None and run.status == "paused" and not self._log.has_unsaved:
            busy_threads.let_go(self._busy_key, self)  # its reader may resume before it reads on
            interrupts.interrupt_for(run.requirements)
        return self._runtime

    async def come_to_rest(self) -> Status:
        runtime = self._runtime
        if runtime:
            if not await end_run(runtime, workers_may_resume=False):
                return "resuming"
            await self._let_go(runtime)
        return "waiting" if self.journal.thread.run.status == "paused" else "done"

    async def close(self, config: RunnableConfig) -> Update | None:
        if self._journal is None:
            await self._load(config, opens_a_run=False)
            status = self.journal.thread.run.status
            if status in ("running", "paused") or (status == "failed" and self._has_raised):
                await self._go_on(config)
                return None
        thread = self.journal.thread
        result = await result_or_raise(self.journal, thread.run, self._cause)
        message_id = self._stream.answer_id(result.content) if self._stream else result.run_id
        return updates.answer_of(thread.run, result, message_id)

    def mark(self) -> int:
        return len(self._log.records)

    def update(self, turn: Turn | None, since: int, *, is_outermost: bool) -> Update:
        update: Update = {}
        if records := self._log.take(is_outermost=is_outermost):
            update["records"] = records
        if turn:
            added = self._log.records[since:]
            update["steps"] = list(updates.steps_of(self.journal.thread, turn, added))
        return update

    def progress(self) -> Update:
        identity, self._identity = self._identity, {}
        return identity | self._progress.update(self.journal.thread.run)

    # From the checkpoint to a run at work.

    @property
    def journal(self) -> Journal:
        assert self._journal
        return self._journal

    async def _load(self, config: RunnableConfig, *, opens_a_run: bool) -> None:
        checkpoint = self._checkpoint = CheckpointValues(read_channels(config, KEYS))
        saver = self._caller.saver
        stored = await self._stored_thread(config, opens_a_run=opens_a_run)
        journal = self._journal = stored.journal
        self._notices = RunNotices.start(journal, self._compiled.team)
        saved = {at for _, at, *_ in checkpoint.saved.items}
        unsaved = [record for record in stored.records if record.at not in saved]
        await journal.load(blobs_used(record.body for record in unsaved))
        self._log = RecordLog(journal, checkpoint.saved, unsaved)
        known = checkpoint.thread if saved else journal.thread
        self._edits = edits_in(checkpoint, known, opens_a_run=opens_a_run)
        responses = checkpoint.values.get("member_responses", [])
        self._progress = updates.Progress(checkpoint.thread.state(), responses)
        self._approvals = SpentApprovals(saver, str(config["configurable"].get("thread_id")))
        if not opens_a_run:
            self._renewed = await self._approvals.ask_again(journal, stored.approved_elsewhere)
        user_id = journal.row.user_id if journal.exists else user_of(config)
        self._identity = {"thread": journal.thread.id, "user_id": user_id}

    async def _stored_thread(self, config: RunnableConfig, *, opens_a_run: bool) -> StoredThread:
        checkpoint, store = self._checkpoint, self._compiled.store
        if not checkpoint.thread_id:
            return StoredThread(Journal(store, uuid.uuid4().hex[:20]))
        origin = await self._origin(config, checkpoint.thread_id, opens_a_run=opens_a_run)
        if origin.saved.last_at == checkpoint.saved.last_at:
            journal = await journal_matching(store, checkpoint.thread_id, checkpoint.saved)
            if journal:
                checkpoint.thread = journal.thread
                return StoredThread(journal)
        stored = await thread_for(store, self._compiled.team.spec.name, origin)
        stored.journal.observers.remove(stored)
        return stored

    async def _origin(self, config: RunnableConfig, thread_id: str, *, opens_a_run: bool) -> Origin:
        settings, saver = config["configurable"], self._caller.saver
        namespace = settings["checkpoint_ns"].rpartition(NS_SEP)[0]
        own: RunnableConfig = {"configurable": settings | {"checkpoint_ns": namespace}}
        checkpoint_id, saved = settings["checkpoint_map"][namespace], self._checkpoint.saved
        is_latest, is_rewound = False, self._caller.names_a_checkpoint
        if saver and not opens_a_run:
            latest = await saver.aget_tuple(address(own, saver, None))
            is_latest = latest is not None and latest.checkpoint["id"] == checkpoint_id
            is_rewound = not (latest and is_latest and self._checkpoint.goes_on(latest.metadata))
            writes = latest.pending_writes if latest and is_latest else None
            self._has_raised = any(channel == ERROR for _, channel, _ in writes or ())
        if saver and is_latest:
            graph = team_graph(shape_of(self._compiled.team))
            saved = saved.followed_by(await unfinished_records(graph, own, saver))
        user_id = self._checkpoint.values.get("user_id")
        return Origin(thread_id, user_id, saved, checkpoint_id, is_latest, is_rewound)

    async def _supersede(self) -> None:
        journal = self.journal
        async with journal.locked():
            if journal.row.status == "paused":
                journal.add(journal.thread.run.key, SUPERSEDED)
                journal.release("cancelled")

    async def _go_on(self, config: RunnableConfig) -> None:
        journal = self.journal
        try:
            request = RunRequest(
                journal.thread.id, decisions=self._take_decisions(), user_id=user_of(config)
            )
            await self._claim(request, config)
        except TeamGraphError:
            if journal.row.status == "paused":
                async with journal.locked():
                    expire(journal)  # so that `invoke(None)` goes on after a late decision
            raise

    def _take_decisions(self) -> list[Decision]:
        value, self.resume_value = self.resume_value, None
        if value is None:
            return []
        waiting = [asked.requirement for asked in open_requirements(self.journal)]
        decisions = interrupts.with_new_ids(interrupts.decisions_in(value, waiting), self._renewed)
        if self._caller.is_nested:  # after a crash, the parent gives the same value again
            return [one for one in decisions if one.id not in self.journal.thread.decided]
        return decisions

    async def _claim(self, request: RunRequest, config: RunnableConfig) -> None:
        """Take the thread, unless its run has nothing to do."""
        compiled, journal, edits = self._compiled, self.journal, self._edits
        request = dataclasses.replace(
            request,
            deps=get_runtime().context if compiled.deps is None else compiled.deps,
            state=edits.state,
            removed_state=edits.removed_state,
            takes_secrets=False,
        )
        admitted = await admit(journal, compiled.team, request)
        if not admitted.is_claimed:
            return
        runtime = self._runtime = live_runtime(journal, admitted.root, request.deps)
        self._lease = journal.row.number, journal.row.fence
        journal.on_cancel = lambda how: runtime.end(CANCELLED)
        journal.store.leases.keep(*self._lease, journal.on_cancel)
        if shape_of(admitted.root).nodes != shape_of(compiled.team).nodes:
            raise DefinitionError("This thread has guests, who are not in the compiled graph.")
        depth = config["configurable"]["checkpoint_ns"].count(NS_SEP)
        runtime.message_stream = self._stream = MessageStream(depth, runtime.run.id)
        runtime.on_approval_used = self._approvals.add
        runtime.trace()
        self._progress.state = self._checkpoint.state
        await perform(runtime, runtime.run.root, record_edits(runtime, edits))
        if runtime.suspended:
            runtime.end(RunEnded(status="failed", reason="A hook cannot interrupt on an edit."))

    # Letting go.

    async def release(self) -> None:
        """The graph has stopped between supersteps, or raised. The run reads `interrupted`."""
        runtime, saver = self._runtime, self._caller.saver
        busy_threads.let_go(self._busy_key, self)
        if self._resumed_at and saver:
            await forget_resume_value(self._resumed_at, saver)
        if runtime:
            await self._leave_interrupted(runtime)
        if self._notices:
            await self._notices.finish()
        if self._journal and saver and not runtime:
            self._journal.set_aside()

    async def _leave_interrupted(self, runtime: Runtime) -> None:
        try:
            with contextlib.suppress(TeamGraphError):  # then the lease lapses
                async with runtime.journal.locked():
                    runtime.journal.release("running")
        finally:
            await self._let_go(runtime)

    async def _let_go(self, runtime: Runtime) -> None:
        self._runtime, self._cause = None, runtime.cause
        runtime.journal.store.leases.drop(*self._lease)
        if runtime.tracer:
            runtime.tracer.close()
        await resources.release(runtime.scope, paused=runtime.run.status in ("paused", "running"))
