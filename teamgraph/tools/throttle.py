"""Taking turns at a service that limits how often it is called."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from teamgraph.errors import RateLimited, TeamGraphError

T = TypeVar("T")

GAP = 1.1
"""Seconds between calls once one has been refused. The tightest plans allow one a second."""
_PACED_FOR = 60.0
_LONGEST_WAIT = 60.0
_TRIES = 7


class Pacer:
    """Calls go at once until one is refused, and then one at a time. For any thread or loop."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next_turn = float("-inf")
        self._paced_until = float("-inf")

    async def call(self, request: Callable[[], Awaitable[T]]) -> T:
        """Repeat a request while it raises `RateLimited`, unless the wait would be long."""
        refusals = 0
        while True:
            await asyncio.sleep(self._take_turn())
            try:
                return await request()
            except RateLimited as error:
                wait = error.retry_after or GAP * 2**refusals
                refusals += 1
                if refusals == _TRIES or wait > _LONGEST_WAIT:
                    raise TeamGraphError(str(error)) from None
                self._hold_back(wait)

    def _take_turn(self) -> float:
        """The seconds until it."""
        with self._lock:
            now = time.monotonic()
            if now > self._paced_until:
                return 0
            turn = max(now, self._next_turn)
            self._next_turn = turn + GAP
            self._paced_until = max(self._paced_until, self._next_turn)
            return turn - now

    def _hold_back(self, seconds: float) -> None:
        with self._lock:
            self._next_turn = max(self._next_turn, time.monotonic() + seconds)
            self._paced_until = self._next_turn + _PACED_FOR
