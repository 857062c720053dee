"""The bridge between sync and async code: long-lived loops, and threads for sync functions."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import os
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from concurrent.futures import Future
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

_loops: dict[str, asyncio.AbstractEventLoop] = {}
_paces: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, asyncio.Semaphore]]
_paces = WeakKeyDictionary()
_starting = threading.Lock()
_THREAD_PREFIX = "teamgraph-"
_SYNC_THREAD = "teamgraph-sync"

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_loops.clear)  # threads do not survive a fork


def loop_named(name: str) -> asyncio.AbstractEventLoop:
    """An event loop on its own daemon thread, started on first use."""
    with _starting:
        if name not in _loops:
            _loops[name] = asyncio.new_event_loop()
            threading.Thread(target=_serve, args=(_loops[name],), name=name, daemon=True).start()
        return _loops[name]


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # These two escape the loop, but also end the task that raised them, which tells its caller.
        with contextlib.suppress(KeyboardInterrupt, SystemExit):
            loop.run_forever()


def _sync_loop() -> asyncio.AbstractEventLoop:
    # Code on a background loop that blocks on that same loop would wait for ever.
    caller = threading.current_thread().name
    if caller.startswith(_SYNC_THREAD):
        return loop_named(f"{caller}+")
    return loop_named(_SYNC_THREAD)


def wait(work: Coroutine[Any, Any, T], on: asyncio.AbstractEventLoop | None = None) -> T:
    """Run a coroutine from sync code. Ctrl-C cancels it, and lets it clean up first."""
    loop = on or _sync_loop()
    ended = threading.Event()
    tasks: list[asyncio.Task[T]] = []

    def start() -> None:
        tasks.append(loop.create_task(work))
        tasks[0].add_done_callback(lambda _: ended.set())

    loop.call_soon_threadsafe(start)
    try:
        ended.wait()
    except BaseException:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        ended.wait()
        raise
    return tasks[0].result()


def iterate(batches: AsyncGenerator[list[T], None]) -> Generator[T, None, None]:
    """Read an async generator from sync code. Batches spare a thread switch for each item."""

    loop = _sync_loop()

    async def take() -> list[T] | None:
        return await anext(batches, None)

    async def close() -> None:
        await batches.aclose()

    try:
        while (batch := wait(take(), loop)) is not None:
            yield from batch
    finally:
        if threading.current_thread().name.startswith(
            _THREAD_PREFIX
        ):  # it was dropped, and collected here
            asyncio.run_coroutine_threadsafe(close(), loop)
        elif threading.main_thread().is_alive():  # at exit, the loop may never answer
            wait(close(), loop)


def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
    """Call a function on a new daemon thread.

    There is no pool to exhaust, a hang cannot block exit, and no thread-local outlives a call.
    """
    job, future = as_job(functools.partial(function, *args, **kwargs))
    threading.Thread(target=job, daemon=True).start()
    return future


def as_job(function: Callable[[], T]) -> tuple[Callable[[], None], Future[T]]:
    """A call for another thread to make in a copy of this context, and its result."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except StopIteration as error:  # an asyncio future refuses to carry it
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

    return functools.partial(contextvars.copy_context().run, work), future


async def pace(what: str, at_once: int) -> None:
    """Let only so many start in one pass of the loop, or a burst would hold up all else on it."""
    loop = asyncio.get_running_loop()
    starts = _paces.get(loop, {}).get(what)
    if starts is None:
        for closed in [other for other in list(_paces) if other.is_closed()]:
            _paces.pop(closed, None)  # a semaphore that was ever waited on holds its loop
        starts = asyncio.Semaphore(at_once)
        _paces.setdefault(loop, {})[what] = starts
    await starts.acquire()
    loop.call_soon(starts.release)


async def end_tasks(*tasks: asyncio.Task[Any]) -> None:
    """Cancel tasks until they end. Under Python 3.11, a library's `wait_for` can swallow one."""
    while running := [task for task in tasks if not task.done()]:
        for task in running:
            task.cancel()
        await asyncio.wait(running, timeout=1)


def is_cancelling() -> bool:
    """Whether the current task was itself told to cancel."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, sync or async, without blocking the event loop."""
    if is_async(function):
        return await function(*args, **kwargs)
    result = await asyncio.wrap_future(in_thread(function, *args, **kwargs))
    if inspect.isawaitable(result):
        return await result
    return result
