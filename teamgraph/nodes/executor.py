"""The tool executor: runs the cleared calls of one reply at once, and asks about the rest."""

import asyncio
import contextlib
import functools
import logging
from concurrent.futures import Future
from typing import Any

from teamgraph.background import is_cancelling
from teamgraph.errors import Blocked
from teamgraph.nodes.bound import BoundAgent
from teamgraph.nodes.clearance import Cleared, Refused, clear
from teamgraph.nodes.hooks import wrapped
from teamgraph.nodes.late_calls import LateCall, keep
from teamgraph.nodes.runtime import Runtime, Suspended
from teamgraph.nodes.shared_state import StateSession
from teamgraph.nodes.tool_function import Invocation, TimedOut
from teamgraph.nodes.user_input import forget_secrets, texts_of
from teamgraph.prompts import templates
from teamgraph.spec.context import RunContext
from teamgraph.state.secrets import masked
from teamgraph.state.tree import Call, Turn
from teamgraph.state.values import Json, clip, to_text

MAX_RESULT_BYTES = 2**20
_log = logging.getLogger("teamgraph")


def waiting_calls(turn: Turn, seat: BoundAgent) -> list[Call]:
    """The calls to the agent's own tools that have no result yet."""
    calls = turn.replies[-1].calls if turn.replies else ()
    return [call for call in calls if not call.is_taken_up and call.name not in seat.controls]


async def use_tools(attempt: Runtime, turn: Turn) -> None:
    seat = attempt.seat(turn)
    await attempt.check_stops(turn)
    cleared = []
    for call in waiting_calls(turn, seat):
        try:
            if not await attempt.settle_from_record(turn, call):
                cleared.append(await clear(attempt, turn, seat, call))
        except Refused as refusal:
            attempt.journal.add("answered", call.key, {"result": str(refusal), "failed": True})
        except Suspended:
            continue
    if cleared:
        async with attempt.place(turn):
            await _all([run_call(attempt, turn, seat, one) for one in cleared])
    if waiting_calls(turn, seat):
        raise Suspended


async def _all(calls: list[Any]) -> None:
    if len(calls) == 1:
        await calls[0]
        return
    # Each runs to its end, so that one failed commit does not lose the others' results.
    for result in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


async def run_call(attempt: Runtime, turn: Turn, seat: BoundAgent, cleared: Cleared) -> None:
    work = _Execution(attempt, turn, seat, cleared).result
    with contextlib.suppress(Suspended):
        await attempt.effect(turn, cleared.call.key, cleared.started, work, sync=cleared.guarded)
        if cleared.secrets:
            forget_secrets(attempt.journal, cleared.call.key)


class _Execution:
    """From a cleared call, through its hooks, to the body of its `finished` record."""

    def __init__(self, attempt: Runtime, turn: Turn, seat: BoundAgent, cleared: Cleared) -> None:
        self._attempt, self._turn = attempt, turn
        self._cleared, self._call = cleared, cleared.call
        self._hooks = [hook for part in seat.chain for hook in part.hooks.tool]
        self._secrets = texts_of(cleared.secrets or {})
        if cleared.late:
            self._secrets |= cleared.late.secrets

    async def result(self) -> Json:
        cleared = self._cleared
        if cleared.carried:
            return cleared.carried
        ctx = session = None
        if self._hooks or cleared.tool.signature.context:
            ctx, session = await self._attempt.writable_context(self._turn, self._call.key)
        invocation = Invocation(cleared, ctx)
        try:
            output = await self._output(invocation, ctx)
        except asyncio.CancelledError:
            self._keep_late(invocation, session, can_record=not self._hooks)
            raise
        finally:
            if session:
                session.abandon()
        if invocation.timed_out:  # whatever a hook made of that; and its thread may write state
            if not cleared.tool.idempotent:  # one that is may hang, so its next try starts anew
                self._keep_late(invocation, session, can_record=False)
            return output | {"timed_out": True}
        if invocation.taken_over:
            output = self._with_state(output, invocation.taken_over.session) | {"late": True}
        return self._with_state(output, session)

    async def _output(self, invocation: Invocation, ctx: RunContext | None) -> Json:
        name, arguments = self._cleared.tool.name, self._cleared.arguments
        try:
            if ctx and self._hooks:
                value = await wrapped(self._hooks, ctx, name, arguments, invocation.run)
            else:
                value = await invocation.run()
            return self._succeeded(value)
        except asyncio.CancelledError as error:
            if is_cancelling():
                raise
            return self._failed(error)  # it awaited something that was cancelled
        except Blocked as blocked:
            reason = masked(str(blocked), self._secrets)
            self._attempt.end("stopped", reason, blocked="tool", content="")
            return {"result": f"Blocked: {reason}", "failed": True}
        except (Exception, SystemExit) as error:
            return self._failed(error)

    def _keep_late(
        self, invocation: Invocation, session: StateSession | None, *, can_record: bool
    ) -> None:
        """A sync tool's thread cannot be stopped, so its result will still come."""
        result = invocation.in_thread
        if result is None:
            return
        if invocation.taken_over:
            session = invocation.taken_over.session
        call = LateCall(self._call.key, self._cleared.signature, result, session, self._secrets)
        if can_record:
            call.to_record = functools.partial(self._late_output, result, session)
        keep(self._attempt.journal, call)

    def _late_output(self, result: Future[Any], session: StateSession | None) -> Json:
        error = result.exception()
        output = self._failed(error) if error else self._succeeded(result.result())
        return self._with_state(output, session)

    def _with_state(self, output: Json, session: StateSession | None) -> Json:
        if session is None:
            return output
        write, problems = self._attempt.state_changes(self._call.key, session)
        if problems:
            why = masked(" ".join(problems), self._secrets)
            _log.warning("After the tool %s, %s", self._call.name, why)
            result = templates.STATE_NOT_SAVED.format(result=output["result"], why=why)
            output = output | {"result": result, "failed": True}
        if write:
            write["changes"] = output.get("changes", []) + write["changes"]
        return output | write

    def _succeeded(self, value: Any) -> Json:
        text = masked(to_text(value), self._secrets)
        return {"result": self._cleared.preface + clip(text, MAX_RESULT_BYTES)}

    def _failed(self, error: BaseException) -> Json:
        kind = "" if isinstance(error, TimedOut) else f"{type(error).__name__}: "
        return self._succeeded(f"Error: {kind}{error}") | {"failed": True}
