"""News for those who follow a thread, so that they need not wait for their next look."""

import asyncio
import contextlib
from collections.abc import Iterator

from teamgraph.state.events import Event

News = int | Event
"""The `seq` of the latest commit, or an event that is live only."""


class Feed:
    """Carries news within this process. News may be lost: the journal is what counts."""

    def __init__(self) -> None:
        self._followers: dict[int, dict[asyncio.Queue[News], asyncio.AbstractEventLoop]] = {}

    def publish(self, number: int, news: News) -> None:
        for queue, loop in list(self._followers.get(number, {}).items()):
            with contextlib.suppress(RuntimeError):  # its loop has closed
                loop.call_soon_threadsafe(queue.put_nowait, news)

    @contextlib.contextmanager
    def follow(self, number: int) -> Iterator[asyncio.Queue[News]]:
        queue: asyncio.Queue[News] = asyncio.Queue()
        followers = self._followers.setdefault(number, {})
        followers[queue] = asyncio.get_running_loop()
        try:
            yield queue
        finally:
            del followers[queue]
            if not followers:
                self._followers.pop(number, None)
