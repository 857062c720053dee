"""Spacing out the calls to a service that has a rate limit."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from teamgraph.errors import RateLimited, TeamGraphError

T = TypeVar("T")

GAP = 1.1
"""Seconds between calls once one has been refused. The tightest plans allow one a second."""
_THROTTLED_FOR = 60.0
_LONGEST_WAIT = 60.0
_TRIES = 7


class Throttle:
    """Calls go at once until one is refused, and then one at a time. For any thread or loop."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next_call_at = float("-inf")
        self._throttled_until = float("-inf")

    async def call(self, request: Callable[[], Awaitable[T]]) -> T:
        """Repeat a request while it raises `RateLimited`, unless the wait would be long."""
        refusals = 0
        while True:
            await asyncio.sleep(self._reserve_time())
            try:
                return await request()
            except RateLimited as error:
                wait = error.retry_after or GAP * 2**refusals
                refusals += 1
                if refusals == _TRIES or wait > _LONGEST_WAIT:
                    raise TeamGraphError(str(error)) from None
                self._delay_calls(wait)

    def _reserve_time(self) -> float:
        """Reserve the time of one call, and return the seconds until then."""
        with self._lock:
            now = time.monotonic()
            if now > self._throttled_until:
                return 0
            call_at = max(now, self._next_call_at)
            self._next_call_at = call_at + GAP
            self._throttled_until = max(self._throttled_until, self._next_call_at)
            return call_at - now

    def _delay_calls(self, seconds: float) -> None:
        with self._lock:
            self._next_call_at = max(self._next_call_at, time.monotonic() + seconds)
            self._throttled_until = self._next_call_at + _THROTTLED_FOR
