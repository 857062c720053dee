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
_open: dict[Hashable, dict["Resource[Any]", "_OpenResource"]] = {}


class Resource(Generic[T]):
    """Something that a thread's members share, such as a browser.

    It is opened once for each thread, when a tool first asks, and closed when the run ends.

    Args:
        factory: Returns a context manager, sync or async. If it needs an argument, it is given the
            `RunContext`.
        idle: How long it stays open while the run is paused, as a `timedelta` or in seconds. The
            default outlasts an approval.

    Examples:
        >>> from tempfile import TemporaryDirectory
        >>> from teamgraph import Agent, Resource, RunContext
        >>> from teamgraph.testing import AutoModel
        >>> scratch = Resource(TemporaryDirectory)
        >>> def where(ctx: RunContext) -> str:
        ...     return scratch.get_sync(ctx)
        >>> Agent("clerk", tools=[where], model=AutoModel()).run("Go").status
        'completed'
    """

    def __init__(
        self,
        factory: Callable[..., AbstractAsyncContextManager[T] | AbstractContextManager[T]],
        *,
        idle: float | timedelta = timedelta(minutes=35),
    ) -> None:
        self.factory = factory
        self.idle = idle.total_seconds() if isinstance(idle, timedelta) else idle
        is_manager = isinstance(factory, AbstractAsyncContextManager | AbstractContextManager)
        if is_manager or not callable(factory):
            raise DefinitionError(
                "A Resource takes a function that returns a context manager, as in "
                f"Resource(tempfile.TemporaryDirectory), not {factory!r}."
            )
        if not 0 <= self.idle <= threading.TIMEOUT_MAX:
            raise DefinitionError(f"`idle` must be a finite time, zero or more, not {idle!r}.")

    async def get(self, ctx: RunContext) -> T:
        """Give this thread's value, in an async tool.

        Args:
            ctx: The tool's own.
        """
        return await asyncio.wrap_future(self._value_for(ctx, asyncio.get_running_loop()))

    def get_sync(self, ctx: RunContext) -> T:
        """Give this thread's value, in a sync tool.

        Args:
            ctx: The tool's own.
        """
        return self._value_for(ctx, None).result()

    def _value_for(self, ctx: RunContext, loop: asyncio.AbstractEventLoop | None) -> Future[T]:
        with _lock:
            for item in _open.get(ctx.scope, {}).values():
                item.idle_timer.cancel()  # the run goes on
            current = _open.get(ctx.scope, {}).get(self)
            if current is not None and current.is_usable_on(loop):
                return current.opened
            if current is not None:
                current.close()
            item = _OpenResource(self, ctx.scope)
            _open.setdefault(ctx.scope, {})[self] = item
        try:  # outside the lock, which every thread needs
            item.open(self._new_manager(ctx), loop)
        except BaseException as error:
            item.finish(error)
        return item.opened

    def _new_manager(self, ctx: RunContext) -> object:
        if _needs_argument(self.factory):
            return self.factory(ctx)
        return self.factory()


async def release(scope: Hashable, *, paused: bool) -> None:
    """Close a thread's resources, newest first, or let them idle if its run is only paused."""
    if scope not in _open:
        return
    with _lock:
        items = sorted(_open.get(scope, {}).values(), key=lambda item: -item.opened_at)
        if paused:
            for item in items:
                item.start_idle_timer()
            return
    try:
        for item in items:
            if item.close():
                await asyncio.wait([asyncio.wrap_future(item.closed)], timeout=_CLOSE_SECONDS)
    finally:
        for item in items:  # the rest, if this task was cancelled
            item.close()


class _OpenResource:
    """One open context manager. A single task or thread both enters and leaves it."""

    def __init__(self, resource: Resource[Any], scope: Hashable) -> None:
        self.resource, self.scope = resource, scope
        self.opened = _shared_future()
        """Gives the context manager's value."""
        self.closing = _shared_future()
        self.closed = _shared_future()
        self.opened_at = float("inf")
        self.idle_timer = threading.Timer(0, self.close)
        self.loop: asyncio.AbstractEventLoop | None = None
        self.keeper: asyncio.Task[None] | Future[None]
        """The task or thread that stays inside the context manager."""

    def open(self, manager: object, loop: asyncio.AbstractEventLoop | None) -> None:
        if isinstance(manager, AbstractAsyncContextManager) and loop is not None:
            self.loop = loop
            self.keeper = loop.create_task(self._keep_open_async(manager))
        elif isinstance(manager, AbstractAsyncContextManager):
            self.keeper = in_thread(asyncio.run, self._keep_open_async(manager))
        elif isinstance(manager, AbstractContextManager):
            self.keeper = in_thread(self._keep_open, manager)
        else:
            raise DefinitionError(
                f"A Resource's factory returned {type(manager).__name__!r}, not a context manager. "
                "Decorate a generator with contextlib's @contextmanager or @asynccontextmanager."
            )
        self.keeper.add_done_callback(self._on_keeper_done)

    def is_usable_on(self, loop: asyncio.AbstractEventLoop | None) -> bool:
        """What was opened on one event loop cannot be used from another."""
        return not self.closing.done() and (loop is None or self.loop in (None, loop))

    def start_idle_timer(self) -> None:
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

    def _set_value(self, value: object) -> None:
        self.opened_at = time.monotonic()
        self.opened.set_result(value)

    def _keep_open(self, manager: AbstractContextManager[Any]) -> None:
        with manager as value:
            self._set_value(value)
            self.closing.result()

    async def _keep_open_async(self, manager: AbstractAsyncContextManager[Any]) -> None:
        async with asyncio.timeout(None) as deadline, manager as value:
            self._set_value(value)
            with suppress(asyncio.CancelledError):  # the loop is ending: leave in good order
                await asyncio.wrap_future(self.closing)
            deadline.reschedule(asyncio.get_running_loop().time() + _CLOSE_SECONDS)

    def _on_keeper_done(self, keeper: asyncio.Future[None] | Future[None]) -> None:
        if keeper.cancelled():
            self.finish(RuntimeError("Its loop ended."))
        else:
            self.finish(keeper.exception())

    def finish(self, error: BaseException | None) -> None:
        self.close()
        if not self.opened.done():
            self.opened.set_exception(error)
        elif error is not None:
            _log.warning("The resource %r did not close.", self.resource.factory, exc_info=error)
        self.closed.set_result(None)


def _shared_future() -> Future[Any]:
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
        items = [item for siblings in _open.values() for item in siblings.values()]
    concurrent.futures.wait([item.closed for item in items if item.close()], _CLOSE_SECONDS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)  # they are the parent's to close
