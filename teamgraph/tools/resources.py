"""Things that the members of a thread share while they work, such as a browser."""

import asyncio
import atexit
import concurrent.futures
import inspect
import logging
import os
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AbstractContextManager, suppress
from datetime import timedelta
from typing import Any, Generic, TypeVar

from teamgraph.background import in_thread
from teamgraph.errors import DefinitionError
from teamgraph.spec.context import RunContext

T = TypeVar("T")

_CLOSE_SECONDS = 10
_log = logging.getLogger("teamgraph")
_lock = threading.RLock()
_open: dict[Hashable, dict["Resource[Any]", "_Held"]] = {}


class Resource(Generic[T]):
    """Opened once for each thread, when a tool first asks, and closed when the run ends.

    Args:
        factory: Returns a context manager, sync or async. If it needs an argument, it is given
            the `RunContext`.
        idle: How long it stays open while the run is paused. The default outlasts an approval.
    """

    def __init__(
        self,
        factory: Callable[..., AbstractAsyncContextManager[T] | AbstractContextManager[T]],
        *,
        idle: float | timedelta = timedelta(minutes=35),
    ) -> None:
        self.factory = factory
        self.idle = idle.total_seconds() if isinstance(idle, timedelta) else idle
        if not callable(factory) or isinstance(
            factory, AbstractAsyncContextManager | AbstractContextManager
        ):
            raise DefinitionError(
                "A Resource takes a function that returns a context manager, as in "
                f"Resource(tempfile.TemporaryDirectory), not {factory!r}."
            )
        if not 0 <= self.idle <= threading.TIMEOUT_MAX:
            raise DefinitionError(f"`idle` must be a finite time, zero or more, not {idle!r}.")

    async def get(self, ctx: RunContext) -> T:
        """This thread's value, in an async tool."""
        return await asyncio.wrap_future(self._opened(ctx, asyncio.get_running_loop()))

    def get_sync(self, ctx: RunContext) -> T:
        """This thread's value, in a sync tool."""
        return self._opened(ctx, None).result()

    def _opened(self, ctx: RunContext, loop: asyncio.AbstractEventLoop | None) -> Future[T]:
        with _lock:
            for held in _open.get(ctx.scope, {}).values():
                held.idle_timer.cancel()  # the run goes on
            current = _open.get(ctx.scope, {}).get(self)
            if current is not None and current.serves(loop):
                return current.opened
            if current is not None:
                current.close()
            held = _open.setdefault(ctx.scope, {})[self] = _Held(self, ctx.scope)
        try:  # outside the lock, which every thread needs
            held.open(self.factory(ctx) if _needs_argument(self.factory) else self.factory(), loop)
        except BaseException as error:
            held.finish(error)
        return held.opened


async def release(scope: Hashable, *, paused: bool) -> None:
    """Close a thread's resources, newest first, or let them idle if its run is only paused."""
    if scope not in _open:
        return
    with _lock:
        holding = sorted(_open.get(scope, {}).values(), key=lambda held: -held.opened_at)
        if paused:
            for held in holding:
                held.idle()
            return
    try:
        for held in holding:
            if held.close():
                await asyncio.wait([asyncio.wrap_future(held.closed)], timeout=_CLOSE_SECONDS)
    finally:
        for held in holding:  # the rest, if this task was cancelled
            held.close()


class _Held:
    """One open context manager. A single task or thread both enters and leaves it."""

    def __init__(self, resource: Resource[Any], scope: Hashable) -> None:
        self.resource, self.scope = resource, scope
        self.opened, self.closing, self.closed = _promise(), _promise(), _promise()
        self.opened_at = float("inf")
        self.idle_timer = threading.Timer(0, self.close)
        self.loop: asyncio.AbstractEventLoop | None = None
        self.holder: asyncio.Task[None] | Future[None]

    def open(self, manager: object, loop: asyncio.AbstractEventLoop | None) -> None:
        if isinstance(manager, AbstractAsyncContextManager) and loop is not None:
            self.loop, self.holder = loop, loop.create_task(self._hold_async(manager))
        elif isinstance(manager, AbstractAsyncContextManager):
            self.holder = in_thread(asyncio.run, self._hold_async(manager))
        elif isinstance(manager, AbstractContextManager):
            self.holder = in_thread(self._hold, manager)
        else:
            raise DefinitionError(
                f"A Resource's factory returned {type(manager).__name__!r}, not a context manager. "
                "Decorate a generator with contextlib's @contextmanager or @asynccontextmanager."
            )
        self.holder.add_done_callback(self._ended)

    def serves(self, loop: asyncio.AbstractEventLoop | None) -> bool:
        """What was opened on one event loop cannot be used from another."""
        return not self.closing.done() and (loop is None or self.loop in (None, loop))

    def idle(self) -> None:
        self.idle_timer.cancel()
        self.idle_timer = threading.Timer(self.resource.idle, self.close)
        self.idle_timer.daemon = True
        self.idle_timer.start()

    def close(self) -> bool:
        """Start closing, and say whether the end is worth waiting for."""
        with _lock:
            self.idle_timer.cancel()
            siblings = _open.get(self.scope, {})
            if siblings.get(self.resource) is self:
                del siblings[self.resource]
                if not siblings:
                    del _open[self.scope]
            if not self.closing.done():
                self.closing.set_result(None)
        return self.opened.done() and (self.loop is None or self.loop.is_running())

    def _offer(self, value: object) -> None:
        self.opened_at = time.monotonic()
        self.opened.set_result(value)

    def _hold(self, manager: AbstractContextManager[Any]) -> None:
        with manager as value:
            self._offer(value)
            self.closing.result()

    async def _hold_async(self, manager: AbstractAsyncContextManager[Any]) -> None:
        async with asyncio.timeout(None) as deadline, manager as value:
            self._offer(value)
            with suppress(asyncio.CancelledError):  # the loop is ending: leave in good order
                await asyncio.wrap_future(self.closing)
            deadline.reschedule(asyncio.get_running_loop().time() + _CLOSE_SECONDS)

    def _ended(self, holder: asyncio.Future[None] | Future[None]) -> None:
        self.finish(RuntimeError("Its loop ended.") if holder.cancelled() else holder.exception())

    def finish(self, error: BaseException | None) -> None:
        self.close()
        if not self.opened.done():
            self.opened.set_exception(error)
        elif error is not None:
            _log.warning("The resource %r did not close.", self.resource.factory, exc_info=error)
        self.closed.set_result(None)


def _promise() -> Future[Any]:
    """A future that many can wait for: one waiter's cancellation does not cancel it."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def _needs_argument(factory: Callable[..., Any]) -> bool:
    try:
        inspect.signature(factory).bind()
    except TypeError:
        return True
    except ValueError:  # a built-in with no signature
        pass
    return False


@atexit.register
def _close_all() -> None:
    with _lock:
        holding = [held for siblings in _open.values() for held in siblings.values()]
    concurrent.futures.wait([held.closed for held in holding if held.close()], _CLOSE_SECONDS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)  # they are the parent's to close
