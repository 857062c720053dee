"""Notifies the followers of a thread, so that they need not wait for their next poll."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator

from teamgraph.state.events import Event

News = int | Event
"""The `seq` of the latest commit, or an event that is live only."""

_MAX_STREAMING_THREADS = 1000
"""Bounds the recent events, since a run that dies in mid-reply never clears its own."""


class Notifier:
    """Carries news within this process. News may be lost: the journal is what counts."""

    def __init__(self) -> None:
        self._followers: dict[int, dict[asyncio.Queue[News], asyncio.AbstractEventLoop]] = {}
        self._recent: dict[int, list[Event]] = {}
        """Each thread's live events since its last commit, for whoever comes in mid-reply."""
        self._lock = threading.RLock()

    def publish(self, number: int, news: News) -> None:
        with self._lock:
            if isinstance(news, int):
                self._recent.pop(number, None)
            else:
                self._recent.setdefault(number, []).append(news)
                if len(self._recent) > _MAX_STREAMING_THREADS:
                    del self._recent[next(iter(self._recent))]
            if number in self._followers:
                self._deliver(number, news)

    def _deliver(self, number: int, news: News) -> None:
        for queue, loop in list(self._followers.get(number, {}).items()):
            with contextlib.suppress(RuntimeError):  # its loop has closed
                loop.call_soon_threadsafe(queue.put_nowait, news)

    @contextlib.contextmanager
    def follow(self, number: int) -> Iterator[asyncio.Queue[News]]:
        """A thread's news. An event may come twice, with the same `seq`."""
        queue: asyncio.Queue[News] = asyncio.Queue()
        with self._lock:
            for event in self._recent.get(number, ()):
                queue.put_nowait(event)
            followers = self._followers.setdefault(number, {})
            followers[queue] = asyncio.get_running_loop()
            self._on_follow(number)
        try:
            yield queue
        finally:
            with self._lock:
                del followers[queue]
                if not followers:
                    del self._followers[number]

    def _on_follow(self, number: int) -> None:
        """Called when a thread gains a follower."""

    def keep_connected(self) -> None:
        """Stay connected for a while, so that other processes' followers miss no text."""
