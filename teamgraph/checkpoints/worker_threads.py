"""Running a driver's blocking calls on worker threads, so that the event loop goes on."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from teamgraph.background import in_thread, is_cancelling

T = TypeVar("T")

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
    result = asyncio.wrap_future(in_thread(work, *arguments))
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


def _cancel_again(task: asyncio.Task[Any], message: object = None) -> None:
    # An `asyncio.timeout` that has been left in the meantime has taken its cancel back.
    if task.cancelling() and task.cancel(message):
        task.uncancel()  # it is the same request, so it counts once


async def raise_pending_cancel() -> None:
    """Raise a cancel that was put off, before a new write begins."""
    if is_cancelling():
        await asyncio.sleep(0)
