"""An agent's tools node: run the cleared calls of one reply at once, and ask about the rest."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any

from teamgraph.background import is_cancelling
from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import Blocked, TeamGraphError
from teamgraph.nodes import callbacks, late_calls
from teamgraph.nodes.cleared_call import ClearedCall
from teamgraph.nodes.hooks import inside_tool_hooks
from teamgraph.nodes.interrupts import run_interruptible
from teamgraph.nodes.questions import InterruptRejected, as_interrupted
from teamgraph.nodes.returned_values import store_returned
from teamgraph.nodes.runtime import Runtime, Suspended
from teamgraph.nodes.shared_state import StateSession
from teamgraph.nodes.stored_texts import bound_reader
from teamgraph.nodes.tool_function import FunctionCall, TimedOut
from teamgraph.nodes.user_input import forget_secrets, texts_of
from teamgraph.nodes.watched_values import StaleState
from teamgraph.prompts import templates
from teamgraph.prompts.handles import large_result_in
from teamgraph.spec.context import RunContext
from teamgraph.state.records import CallAnswered, RunEnded, ToolFinished
from teamgraph.state.redaction import redacted_result
from teamgraph.state.secrets import masked
from teamgraph.state.tree import Turn
from teamgraph.tools.result_rules import ResultRules, result_rules

_log = logging.getLogger("teamgraph")


async def run_tools(runtime: Runtime, turn: Turn) -> None:
    agent = runtime.agent(turn)
    await runtime.gates.check_stops(turn)
    cleared = []
    for call in agent.waiting_calls(turn):
        with contextlib.suppress(Suspended):
            cleared.append(await runtime.gates.authorize(turn, call))
    calls = [ToolStep(runtime, turn, one) for one in cleared if one]
    if calls:
        async with runtime.gates.parallel_place(turn):
            await _all([call.run() for call in calls])
    if agent.waiting_calls(turn):
        raise Suspended


async def _all(calls: list[Coroutine[Any, Any, None]]) -> None:
    if len(calls) == 1:
        await calls[0]
        return
    # Each runs to its end, so that one failed commit does not lose the others' results.
    for result in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


class ToolStep:
    """From a cleared call, through its hooks, to its recorded result."""

    def __init__(self, runtime: Runtime, turn: Turn, cleared: ClearedCall) -> None:
        self._runtime, self._turn = runtime, turn
        self._cleared, self._key = cleared, cleared.call.key
        agent = runtime.agent(turn)
        self._is_reader = cleared.tool is agent.reader
        if self._is_reader:
            cleared.tool = bound_reader(runtime, turn)
        if agent.is_lookup(cleared.tool.name):  # what it reads may differ in a fork
            cleared.carried = None
        self._hooks = [hook for part in agent.chain for hook in part.hooks.tool]
        self._secrets = texts_of(cleared.secrets or {})
        if cleared.late:
            self._secrets |= cleared.late.secrets

    async def run(self) -> None:
        runtime, cleared, key = self._runtime, self._cleared, self._key
        work = functools.partial(callbacks.run_tool, cleared, self._result)
        try:
            await run_interruptible(
                runtime, self._turn, key, cleared.started, work, sync=cleared.guarded
            )
        except Suspended:
            return
        except InterruptRejected as reason:
            result = f"{templates.REJECTED} {reason}".strip()
            runtime.journal.add(key, CallAnswered(result=result, failed=True))
        if cleared.secrets:
            forget_secrets(runtime.journal, key)

    async def _result(self) -> ToolFinished:
        cleared = self._cleared
        if cleared.carried:
            return cleared.carried
        ctx = session = None
        if self._hooks or cleared.tool.signature.context:
            ctx, session = await self._runtime.writable_context(self._turn, self._key)
        function = FunctionCall(cleared, ctx, session)
        most_bytes = large_result_in(self._turn.replies[-1].ref.window)
        result_rules.set(ResultRules(most_bytes, self._runtime.journal.redact))
        try:
            output = await self._output(function, ctx)
        except asyncio.CancelledError:
            self._keep_late(function, session, can_record=not self._hooks)
            raise
        finally:
            if session:
                session.abandon()
        if function.timed_out:  # whatever a hook made of that; and its thread may write state
            if not cleared.tool.idempotent:  # one that is may hang, so its next try starts anew
                self._keep_late(function, session, can_record=False)
            output.timed_out = True
            return output
        if function.stale and not cleared.tool.idempotent:  # whatever a hook made of that
            output.stale = True
        if function.taken_over:
            output.late = True
            self._add_changes(output, function.taken_over.session)
        self._add_changes(output, session)
        return output

    async def _output(self, function: FunctionCall, ctx: RunContext | None) -> ToolFinished:
        name, arguments = self._cleared.tool.name, self._cleared.arguments
        try:
            if ctx and self._hooks:
                value = await inside_tool_hooks(self._hooks, ctx, name, arguments, function.run)
            else:
                value = await function.run()
            return self._succeeded(value, self._runtime.journal)
        except asyncio.CancelledError as error:
            if is_cancelling():
                raise
            return self._failed(error)  # it awaited something that was cancelled
        except Blocked as blocked:
            reason = masked(str(blocked), self._secrets)
            self._runtime.end(RunEnded(status="stopped", reason=reason, blocked="tool", content=""))
            return ToolFinished(result=f"Blocked: {reason}", failed=True)
        except (Exception, SystemExit) as error:
            return self._failed(self._unless_interrupted(error))

    def _unless_interrupted(self, error: BaseException) -> BaseException:
        interrupted = as_interrupted(error)
        if interrupted is None:
            return error
        tool = self._cleared.tool
        if tool.idempotent or not self._cleared.guarded:
            raise interrupted from None
        return TeamGraphError(
            f"{tool.name} called interrupt(), after which it would run again from its top, and one "
            "approval covers one run. Mark it idempotent=True, or ask with `user_input`."
        )

    def _keep_late(
        self, function: FunctionCall, session: StateSession | None, *, can_record: bool
    ) -> None:
        """A sync tool's thread cannot be stopped, so its result will still come."""
        result = function.in_thread
        if result is None:
            return
        if function.taken_over:
            session = function.taken_over.session
        signature = self._cleared.signature
        late = late_calls.LateCall(self._key, signature, result, session, self._secrets)
        late.timed_out = function.timed_out
        if can_record:
            late.to_record = functools.partial(self._late_output, result, session)
        late_calls.keep(self._runtime.journal, late)

    def _late_output(
        self, result: Future[Any], session: StateSession | None, journal: Journal
    ) -> ToolFinished:
        error = result.exception()
        output = self._failed(error) if error else self._succeeded(result.result(), journal)
        output.late = True
        self._add_changes(output, session)
        return output

    def _add_changes(self, output: ToolFinished, session: StateSession | None) -> None:
        if session is None:
            return
        changes, problems = session.finish()
        if changes:
            output.changes += changes
            output.version = self._runtime.effects.version_for(self._key)
        if problems:
            why = masked(" ".join(problems), self._secrets)
            _log.warning("After the tool %s, %s", self._cleared.tool.name, why)
            output.result = templates.STATE_NOT_SAVED.format(result=output.result, why=why)
            output.failed = True

    def _succeeded(self, value: Any, journal: Journal) -> ToolFinished:
        clean = self._cleaned if self._secrets or self._runtime.journal.redact else None
        returned = store_returned(journal, value, clean)
        output = ToolFinished(result=self._cleared.preface + returned.text, files=returned.files)
        output.shown_again = self._is_reader and bool(returned.files)
        return output

    def _cleaned(self, text: str) -> str:
        """Before callbacks see it, and for its files too."""
        text, redact = masked(text, self._secrets), self._runtime.journal.redact
        return redacted_result(text, redact) if redact else text

    def _failed(self, error: BaseException) -> ToolFinished:
        kind = "" if isinstance(error, TimedOut) else f"{type(error).__name__}: "
        text = f"Error: {kind}{error}"
        stale = isinstance(error, StaleState) and not self._cleared.tool.idempotent
        if stale:
            text = templates.STALE_STATE.format(why=error)
        output = self._succeeded(text, self._runtime.journal)
        output.failed, output.stale = True, stale
        return output
