"""The steps of a live run. Each start is committed before the step can touch the world."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import cast

from teamgraph.errors import Blocked, ModelError
from teamgraph.nodes.live_step import LiveStep, current_step, is_counted
from teamgraph.nodes.model_step import ModelStep, step_usage
from teamgraph.nodes.questions import Interrupted
from teamgraph.nodes.runtime import ModelTask, NewMessage, Output, Runtime, Suspended, TurnError
from teamgraph.state.keys import Key
from teamgraph.state.records import StepFailed, StepStarted, TextFinished, ToolFinished
from teamgraph.state.tree import Turn, path_of
from teamgraph.state.values import Json

_USERS_CODE = ("tool", "hook", "function")
_CUT_SHORT = "\n\n[This may be incomplete. A team that the tool ran was stopped: {reason}]"


class LiveEffects:
    """See `Effects` for what each method promises."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._journal, self._run = runtime, runtime.journal, runtime.run
        self._version = 0

    async def run(
        self,
        turn: Turn,
        key: Key,
        started: StepStarted,
        work: Callable[[], Awaitable[Output]],
        *,
        sync: bool = False,
    ) -> Output:
        runtime, journal = self._runtime, self._journal
        known = runtime.thread.steps.get(key)
        if known and known.output:
            return cast(Output, known.output)
        runtime.gates.admit_step(turn, started, is_retry=known is not None)
        if runtime.on_approval_used:
            for kind in ("approval", "uncertain"):
                if asked := self._run.asked.get((key, kind)):
                    await runtime.on_approval_used(asked.requirement.id)
        await self._commit_start(turn, key, started, sync)
        span = runtime.tracer.inside(key) if runtime.tracer else contextlib.nullcontext()
        try:
            with span:
                if started.step_kind in _USERS_CODE:
                    output = await self._as_current_step(key, work)
                elif runtime.caller:
                    output = await self._as_counted(work)
                else:
                    output = await work()
        except (ModelError, Blocked, TurnError, Interrupted) as error:
            journal.add(key, self._failure(error))
            raise
        journal.add(key, output)
        if started.step_kind != "model":  # a reply is committed with what follows from it
            await journal.commit()
        return output

    async def _as_current_step(self, key: Key, work: Callable[[], Awaitable[Output]]) -> Output:
        live = LiveStep(self._runtime, self._runtime.thread.steps[key])
        token = current_step.set(live)
        try:
            output = await work()
        finally:
            current_step.reset(token)
            live.close()
        if live.cut_short and isinstance(output, ToolFinished):
            output.cut_short = live.cut_short
            if live.step.kind == "tool":
                output.result += _CUT_SHORT.format(reason=live.cut_short)
        return output

    async def _as_counted(self, work: Callable[[], Awaitable[Output]]) -> Output:
        token = is_counted.set(True)
        try:
            return await work()
        finally:
            is_counted.reset(token)

    async def _commit_start(self, turn: Turn, key: Key, started: StepStarted, sync: bool) -> None:
        started.member = "/".join(path_of(turn, started))
        if started.step_kind in _USERS_CODE:
            started.writes_seen = len(self._run.state.writes)
        self._journal.add(key, started)
        try:
            if sync:
                await self._journal.commit(sync=True)
            else:
                await self._runtime.commit_with_siblings(turn)
            ending = self._runtime.ending
            if ending and ending.status == "cancelled":  # that commit brought the news
                raise Suspended
            has_inbox = started.step_kind == "model" and self._runtime.thread.inbox
            if has_inbox and self._runtime.gates.messages_for(turn):
                raise NewMessage
        except BaseException:
            self._journal.add(key, StepFailed(error="It never began.", unsent=True))
            raise

    async def ask_model(self, task: ModelTask) -> TextFinished:
        return await ModelStep(self._runtime, task).ask()

    def state_for(self, turn: Turn, key: Key) -> Json:
        return self._run.state.current()

    def version_for(self, key: Key) -> int:
        self._version = max(self._version, self._run.state.version) + 1
        return self._version

    def _failure(self, error: BaseException) -> StepFailed:
        failure = StepFailed(error=str(error))
        failure.blocked = isinstance(error, Blocked)
        failure.interrupted = isinstance(error, Interrupted)
        if isinstance(error, Interrupted | TurnError) and error.note is not None:
            failure.note = self._journal.keep(error.note)
        if isinstance(error, ModelError) and error.usage:
            failure.usage = step_usage(error.usage, local=error.local)
        return failure
