"""Running a driver's blocking calls on worker threads, so that the event loop goes on."""

import asyncio
import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from teamgraph.background import as_job, is_cancelling

T = TypeVar("T")
_Jobs = queue.SimpleQueue[Callable[[], None]]

_IDLE_SECONDS = 5
_idle: list[_Jobs] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # threads do not survive a fork

must_leave_loop = ContextVar("must_leave_loop", default=False)
"""Whether SQLite uses worker threads too, as PostgreSQL always does."""


@contextlib.contextmanager
def off_the_loop() -> Iterator[None]:
    """Keep all store work off the event loop, here and in the tasks that are started from here.

    It is slower, and is for loops that are not ours: LangGraph's server forbids blocking calls.
    """
    token = must_leave_loop.set(True)
    try:
        yield
    finally:
        must_leave_loop.reset(token)


async def run_to_end(work: Callable[..., T], *arguments: Any) -> T:
    """Call on a worker thread. A cancel that comes meanwhile is put off until the next `await`."""
    job, future = as_job(functools.partial(work, *arguments))
    result = asyncio.wrap_future(future)
    _idle_thread().put(job)
    cancel = None
    while not result.done():
        try:
            await asyncio.wait([result])
        except asyncio.CancelledError as error:
            cancel = error
    task = asyncio.current_task()
    if cancel and task:
        task.get_loop().call_soon(_cancel_again, task, *cancel.args[:1])
    return result.result()


def _idle_thread() -> _Jobs:
    """The queue of a thread that has nothing to do. To start one costs more than most queries.

    A `ThreadPoolExecutor` would refuse work once the main thread has ended, and after a fork.
    """
    try:
        return _idle.pop()
    except IndexError:
        jobs: _Jobs = queue.SimpleQueue()
        threading.Thread(target=_do_jobs, args=(jobs,), daemon=True).start()
        return jobs


def _do_jobs(jobs: _Jobs) -> None:
    while True:
        try:
            jobs.get(timeout=_IDLE_SECONDS)()
        except queue.Empty:
            with contextlib.suppress(ValueError):  # it has just been taken, so a job is coming
                _idle.remove(jobs)
                return
        else:
            _idle.append(jobs)


def _cancel_again(task: asyncio.Task[Any], message: object = None) -> None:
    # An `asyncio.timeout` that has been left in the meantime has taken its cancel back.
    if task.cancelling() and task.cancel(message):
        task.uncancel()  # it is the same request, so it counts once


async def raise_pending_cancel() -> None:
    """Raise a cancel that was put off, before a new write begins."""
    if is_cancelling():
        await asyncio.sleep(0)
