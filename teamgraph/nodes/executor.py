"""The tool executor: runs the cleared calls of one reply at once, and asks about the rest."""

import asyncio
import contextlib
import functools
import inspect
import logging
from concurrent.futures import Future
from typing import Any

from teamgraph.background import in_thread, is_async, is_cancelling, wait
from teamgraph.errors import Blocked, TeamGraphError
from teamgraph.nodes.attempt import Attempt, Hold
from teamgraph.nodes.clearance import Cleared, Refused, clear
from teamgraph.nodes.hooks import wrapped
from teamgraph.nodes.late import record_late
from teamgraph.nodes.seats import AgentSeat
from teamgraph.nodes.shared_state import StaleState
from teamgraph.prompts import wording
from teamgraph.spec.context import RunContext
from teamgraph.state.values import Json, clip, to_text
from teamgraph.state.work import Call, Turn

MAX_RESULT_BYTES = 2**20
_STALE_RETRIES = 100
_log = logging.getLogger("teamgraph")


def waiting_calls(turn: Turn, seat: AgentSeat) -> list[Call]:
    """The calls to the agent's own tools that have no result yet."""
    calls = turn.replies[-1].calls if turn.replies else ()
    return [call for call in calls if not call.is_taken_up and call.name not in seat.controls]


async def use_tools(attempt: Attempt, turn: Turn) -> None:
    seat = attempt.seat(turn)
    await attempt.check_stops(turn)
    cleared = []
    for call in waiting_calls(turn, seat):
        try:
            if not await attempt.settle_from_record(turn, call):
                cleared.append(await clear(attempt, turn, seat, call))
        except Refused as refusal:
            attempt.journal.add("answered", call.key, {"result": str(refusal), "failed": True})
        except Hold:
            continue
    if cleared:
        async with attempt.place(turn):
            await _all([run_call(attempt, turn, seat, one) for one in cleared])
    if waiting_calls(turn, seat):
        raise Hold


async def _all(calls: list[Any]) -> None:
    if len(calls) == 1:
        await calls[0]
        return
    # Each runs to its end, so that one failed commit does not lose the others' results.
    for result in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


async def run_call(attempt: Attempt, turn: Turn, seat: AgentSeat, cleared: Cleared) -> None:
    work = functools.partial(_result, attempt, turn, seat, cleared)
    with contextlib.suppress(Hold):
        await attempt.effect(turn, cleared.call.key, cleared.started, work, sync=cleared.guarded)


async def _result(attempt: Attempt, turn: Turn, seat: AgentSeat, cleared: Cleared) -> Json:
    if cleared.carried:
        return cleared.carried
    tool, key = cleared.tool, cleared.call.key
    hooks = [hook for part in seat.chain for hook in part.hooks.tool]
    ctx = session = None
    if hooks or tool.signature.context:
        ctx, session = await attempt.writable_context(turn, key)
    invocation = _Invocation(cleared, ctx)

    def with_state(output: Json) -> Json:
        if session is None:
            return output
        changes, problems = attempt.state_changes(key, session)
        if problems:
            _log.warning("After the tool %s, %s", tool.name, " ".join(problems))
            result = wording.STATE_NOT_SAVED.format(result=output["result"], why=" ".join(problems))
            output = output | {"result": result, "failed": True}
        return output | changes

    def keep_late(result: Future[Any]) -> None:
        if error := result.exception():
            wait(record_late(attempt.journal, key, with_state(_failed(cleared, error))))
        elif not inspect.isawaitable(value := result.result()):
            wait(record_late(attempt.journal, key, with_state(_succeeded(cleared, value))))

    try:
        if ctx and hooks:
            value = await wrapped(hooks, ctx, tool.name, cleared.arguments, invocation.run)
        else:
            value = await invocation.run()
        output = _succeeded(cleared, value)
    except asyncio.CancelledError as error:
        if not is_cancelling():
            return with_state(_failed(cleared, error))  # it awaited something that was cancelled
        if (
            invocation.in_thread and not hooks
        ):  # a thread cannot be stopped, so its result will come
            in_thread(keep_late, invocation.in_thread)
        raise
    except Blocked as blocked:
        attempt.end("stopped", str(blocked), blocked="tool", content="")
        output = {"result": f"Blocked: {blocked}", "failed": True}
    except (Exception, SystemExit) as error:
        output = _failed(cleared, error)
    finally:
        if session:
            session.abandon()
    if invocation.timed_out:  # whatever a hook made of that; and its thread may still write state
        return output | {"timed_out": True}
    return with_state(output)


class _TimedOut(TimeoutError):
    pass


class _Invocation:
    """The call of the tool's own function, which hooks reach through `proceed`."""

    def __init__(self, cleared: Cleared, ctx: RunContext | None) -> None:
        self._cleared = cleared
        self._keywords = cleared.keywords | dict.fromkeys(cleared.tool.signature.context, ctx)
        self._has_run = False
        self.timed_out = False
        self.in_thread: Future[Any] | None = None

    async def run(self) -> Any:
        tool = self._cleared.tool
        if self._has_run and (self._cleared.guarded or self.timed_out) and not tool.idempotent:
            raise TeamGraphError(f"{tool.name} has already run, and needs a decision to run again.")
        self._has_run = True
        if tool.timeout is None:
            return await self._call()
        try:
            async with asyncio.timeout(tool.timeout) as deadline:
                return await self._call()
        except TimeoutError:
            if not deadline.expired():
                raise
            self.timed_out = True
            raise _TimedOut(wording.TIMED_OUT.format(seconds=tool.timeout)) from None

    async def _call(self) -> Any:
        for _ in range(_STALE_RETRIES if self._cleared.tool.idempotent else 0):
            with contextlib.suppress(StaleState):
                return await self._call_once()
        return await self._call_once()

    async def _call_once(self) -> Any:
        if self._cleared.supplied is not None:
            return self._cleared.supplied
        function = self._cleared.tool.function
        if is_async(function):
            return await function(**self._keywords)
        self.in_thread = in_thread(function, **self._keywords)
        value = await asyncio.wrap_future(self.in_thread)
        if inspect.isawaitable(value):
            self.in_thread = None
            return await value
        return value


def _succeeded(cleared: Cleared, value: Any) -> Json:
    return {"result": cleared.preface + clip(to_text(value), MAX_RESULT_BYTES)}


def _failed(cleared: Cleared, error: BaseException) -> Json:
    kind = "" if isinstance(error, _TimedOut) else f"{type(error).__name__}: "
    return _succeeded(cleared, f"Error: {kind}{error}") | {"failed": True}
