"""Every way of running a team, sync or async, streamed or not, ends up here."""

import asyncio
import dataclasses
import logging
import sys
import time
from collections.abc import Callable

from teamgraph.background import pace
from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.store import Store
from teamgraph.errors import RunFailed, TeamGraphError, ThreadBusy
from teamgraph.nodes.asides import wants_answer
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.effects import LiveEffects
from teamgraph.nodes.live_step import LiveStep, current_step
from teamgraph.nodes.runtime import Effects, Runtime
from teamgraph.runs.claim import Admitted
from teamgraph.runs.decisions import open_requirements
from teamgraph.runs.ending import result_or_raise
from teamgraph.runs.event_stream import EventStream
from teamgraph.runs.inbox import GRACE_SECONDS
from teamgraph.runs.leased_run import LeasedRun, live_runtime
from teamgraph.runs.notices import delivering
from teamgraph.runs.request import RunRequest
from teamgraph.runs.start import admit
from teamgraph.spec.limits import Limits
from teamgraph.state.results import RunResult
from teamgraph.state.tree import Run, UserMessage
from teamgraph.state.values import Json

_STARTS_AT_ONCE = 2
_POLL_SECONDS = 0.05
_STILL_QUEUED: Json = {
    "content": "",
    "stop_reason": "The message is queued. It runs once what waits has been decided.",
}
"""In place of what the paused run said, which was no answer to a queued message."""
_log = logging.getLogger("teamgraph")


async def run(
    store: Store,
    team: BoundTeam,
    request: RunRequest,
    stream: EventStream | None = None,
    *,
    effects: Callable[[Runtime], Effects] = LiveEffects,
) -> RunResult:
    await _load_langgraph()
    await pace("runs", _STARTS_AT_ONCE)
    caller = current_step.get()
    if caller:
        request = await _inside(caller, store, team, request)
    journal = await Journal.resumed(store, request.thread_id)
    call = _Call(journal, team, request, stream, effects)
    try:
        result = await call.result()
    except RunFailed:
        await call.finish()
        raise
    await call.finish()
    return result


async def _inside(
    caller: LiveStep, store: Store, team: BoundTeam, request: RunRequest
) -> RunRequest:
    """A thread that a tool starts belongs to that tool's user, unless the tool names it."""
    if caller.counts_cost:
        team.check_models(Limits(cost=0))
    user_id = caller.runtime.user_id
    if user_id is None or request.user_id is not None:
        return request
    row = await store.row(request.thread_id)
    is_theirs = row.user_id == user_id if row else not request.named
    return dataclasses.replace(request, user_id=user_id) if is_theirs else request


def _said_to(message: UserMessage, run: Run) -> Json:
    """A paused run's result, as it is for one of the messages that came meanwhile."""
    if message.run is None:
        return _STILL_QUEUED
    is_earlier = run.status == "paused" and message.aside not in run.asides[-1:]
    return {"content": message.answer} if is_earlier and message.answer is not None else {}


async def _load_langgraph() -> None:
    """It takes about a second to import, which must not block the event loop."""
    if not hasattr(sys.modules.get("teamgraph.runs.graph_run"), "_OpenRun"):
        await asyncio.to_thread(__import__, "teamgraph.runs.graph_run")


@dataclasses.dataclass
class _Call:
    """One caller's request, until it has its result and has left no message without a runner."""

    journal: Journal
    team: BoundTeam
    request: RunRequest
    stream: EventStream | None
    effects: Callable[[Runtime], Effects]

    async def result(self) -> RunResult:
        journal, stream = self.journal, self.stream
        if stream:
            stream.follow(journal)
        async with delivering(journal, self.team):
            admitted = await admit(journal, self.team, self.request)
            message = admitted.message
            if message:
                admitted = await self._wait_for(message)
            cause = await self._execute(admitted) if admitted.is_claimed else None
            changes = _said_to(message, admitted.run) if message else {}
            if stream and not admitted.is_claimed:
                stream.repeat_ending(admitted.run, changes)
            result = await result_or_raise(journal, admitted.run, cause)
            return dataclasses.replace(result, **changes) if changes else result

    async def _execute(self, admitted: Admitted) -> BaseException | None:
        """Returns the cause of the run's failure, if it failed."""
        request = self.request
        runtime = live_runtime(self.journal, admitted.root, request.deps, self.effects)
        before = runtime.run.usage.copy()
        try:
            if self.stream:
                self.stream.attach(runtime)
            await LeasedRun(runtime).run()
        except TeamGraphError as error:
            error.thread_id = error.thread_id or request.thread_id
            error.usage = error.usage or runtime.run.usage.copy()
            raise
        finally:
            if request.usage is not None:
                request.usage.add(runtime.run.usage.since(before))
        return runtime.cause

    async def _wait_for(self, message: UserMessage) -> Admitted:
        """Until the message's run has a result or can be claimed, or the thread pauses first."""
        journal, began = self.journal, time.monotonic()
        if self.stream:
            self.stream.follow_message(message)
        while True:
            row, run = journal.row, journal.thread.run
            if message.run and message.run is not run:
                return Admitted(message.run, self.team, is_claimed=False)
            if self._is_at_rest(run):
                return Admitted(run, self.team, is_claimed=False)
            is_own_turn = run.id == message.id or row.tries is None
            workers_had_time = (
                time.monotonic() - began > GRACE_SECONDS and row.lease_until < row.now
            )
            if row.is_leased or not (is_own_turn or workers_had_time):
                await asyncio.sleep(_POLL_SECONDS)
            elif message.run is run:
                return await admit(journal, self.team, self._going_on(run))
            else:
                await self._run_for_another(self._going_on(run))
            await journal.refresh()

    def _is_at_rest(self, run: Run) -> bool:
        if self.journal.row.status != "paused":
            return self.journal.row.status not in ("running", "queued")
        return bool(open_requirements(self.journal)) and not wants_answer(self.journal.thread)

    def _going_on(self, run: Run) -> RunRequest:
        journal = self.journal
        deps = journal.store.deps_of_messages.pop((journal.row.number, run.id), self.request.deps)
        return RunRequest(journal.thread.id, run_id=run.id, deps=deps)

    def _lacks_senders_deps(self, run: Run) -> bool:
        """This caller may be someone else, such as the manager who decided what waited."""
        journal = self.journal
        is_kept = (journal.row.number, run.id) in journal.store.deps_of_messages
        return journal.thread.user_messages[run.id].received.has_deps and not is_kept

    async def _run_for_another(self, request: RunRequest) -> None:
        """Its sender is not here, so how it ended is only in the thread."""
        journal = Journal(self.journal.store, request.thread_id, uses_snapshots=True)
        try:
            await _Call(journal, self.team, request, None, self.effects).result()
        except RunFailed as failure:
            _log.error("A message of the thread %r failed: %s", request.thread_id, failure)
        except ThreadBusy:
            pass  # another runner has it

    async def finish(self) -> None:
        journal = self.journal
        if journal.thread.user_messages and self.request.fence is None:  # a worker has its queue
            try:
                await self._run_unattended()
            except TeamGraphError as error:
                _log.error(
                    "A message of the thread %r is left queued: %s", journal.thread.id, error
                )
                return
        journal.set_aside()

    async def _run_unattended(self) -> None:
        """Run each message whose turn has come, unless its sender or a worker takes it."""
        journal = self.journal
        if self.stream:
            journal.observers.remove(self.stream)
        while (
            journal.row.status == "queued" and journal.thread.run.id in journal.thread.user_messages
        ):
            row = journal.row
            if row.tries or row.lease_until > journal.now() + GRACE_SECONDS:
                return  # a worker has it, or it has been put off
            if row.lease_until > journal.now():
                await asyncio.sleep(_POLL_SECONDS)
            elif self._lacks_senders_deps(journal.thread.run):
                return
            else:
                request = self._going_on(journal.thread.run)
                await self._run_for_another(dataclasses.replace(request, fence=row.fence))
            await journal.refresh()
