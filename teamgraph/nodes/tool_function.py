"""The call of a tool's own function, which hooks reach through `proceed`."""

import asyncio
import inspect
from concurrent.futures import Future
from typing import Any

from teamgraph.background import in_thread, is_async
from teamgraph.errors import TeamGraphError
from teamgraph.nodes.cleared_call import ClearedCall
from teamgraph.nodes.late_calls import LateCall, forget
from teamgraph.nodes.shared_state import StateSession
from teamgraph.nodes.watched_values import StaleState
from teamgraph.prompts import templates
from teamgraph.spec.context import RunContext
from teamgraph.spec.iterators import call_and_read, read_off_loop

_STALE_RETRIES = 100


class TimedOut(TimeoutError):
    pass


class FunctionCall:
    def __init__(
        self, cleared: ClearedCall, ctx: RunContext | None, session: StateSession | None
    ) -> None:
        self._session = session
        self._cleared = cleared
        self._keywords = cleared.keywords | dict.fromkeys(cleared.tool.signature.context, ctx)
        self._has_run = False
        self.timed_out = False
        self.stale = False
        """Whether the function stopped at a write to `state`."""
        self.in_thread: Future[Any] | None = None
        self.taken_over: LateCall | None = None
        """The earlier call that it waited for, in place of calling the function."""

    async def run(self) -> Any:
        tool = self._cleared.tool
        needs_decision = self._cleared.guarded or self.timed_out or self.stale
        if self._has_run and needs_decision and not tool.idempotent:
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
            raise TimedOut(templates.TIMED_OUT.format(seconds=tool.timeout)) from None

    async def _call(self) -> Any:
        if self._session and self._cleared.tool.idempotent:
            for _ in range(_STALE_RETRIES):
                began_at = self._session.shared.time
                try:
                    return await self._call_once()
                except StaleState:
                    self._session.undo_since(began_at)
        try:
            return await self._call_once()
        except StaleState:
            self.stale = True
            raise

    async def _call_once(self) -> Any:
        cleared = self._cleared
        if cleared.supplied is not None:
            return cleared.supplied
        function = cleared.tool.function
        if cleared.late and not self.taken_over:
            forget(cleared.late)
            self.taken_over, self.in_thread = cleared.late, cleared.late.result
        elif cleared.lacks_secrets:
            raise TeamGraphError(f"{cleared.tool.name} needs its secret input to run again.")
        elif is_async(function):
            return await read_off_loop(await function(**self._keywords))
        else:
            self.in_thread = in_thread(call_and_read, function, **self._keywords)
        value = await asyncio.wrap_future(self.in_thread)
        if inspect.isawaitable(value):
            self.in_thread = None
            return await read_off_loop(await value)
        return value
