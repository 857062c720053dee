"""Waiting out a provider's rate limit, together with the model's other requests."""

import asyncio
import functools
import math
import random
import re
import time
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from teamgraph.errors import RateLimited

FIRST_WAIT = 1.0
LONGEST_WAIT = 30.0
RECHECK_AFTER = 60.0
"""Seconds after which a very long wait is put to the test, since a limit can be raised."""

SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|[smh])")
STATED_WAITS = (
    re.compile(r"retry_?delay\W+(\d[\d.]*s)", re.IGNORECASE),  # Gemini's RetryInfo
    re.compile(r"(?:try again|retry) (?:in|after) ((?:\d[\d.]* ?[a-z]+ ?)+)", re.IGNORECASE),
)

_has_alternative = ContextVar("has_alternative", default=False)


@contextmanager
def without_waiting() -> Iterator[None]:
    """In this block a rate limit raises at once, because another model can take the request."""
    token = _has_alternative.set(True)
    try:
        yield
    finally:
        _has_alternative.reset(token)


class RateLimit:
    """When one model may next be asked. It holds only times, so every event loop can share it."""

    def __init__(self) -> None:
        self._refusal = RateLimited("")
        self._refused_at = -math.inf
        self._open_at = -math.inf
        self._backoff = 0.0

    def record_refusal(self, refusal: RateLimited, sent_at: float) -> None:
        """Hold requests back, for as long as the provider said or else with backoff."""
        if sent_at > self._refused_at:  # requests that were sent together count once
            self._backoff = min(self._backoff * 2 or FIRST_WAIT, LONGEST_WAIT)
        if refusal.retry_after is None:
            wait = self._backoff * random.uniform(0.5, 1)
        else:
            wait = max(refusal.retry_after, self._backoff / 16)  # "0" must not make a busy loop
        self._refusal = RateLimited(str(refusal), retry_after=refusal.retry_after)
        self._refused_at = time.monotonic()
        self._open_at = max(self._open_at, self._refused_at + wait)

    def record_success(self, sent_at: float) -> None:
        if sent_at > self._refused_at:
            self._backoff = 0.0
            self._open_at = -math.inf

    async def wait(self, deadline: float) -> None:
        """Return once a request may go. Raises `RateLimited` if that is after the deadline."""
        while True:
            now = time.monotonic()
            left = self._open_at - now
            if left <= 0:
                return
            if self._open_at < deadline and not _has_alternative.get():
                # The spread keeps all who wait from arriving in the same instant.
                await asyncio.sleep(left + random.uniform(0, min(left / 10, 1)))
            elif now - self._refused_at > RECHECK_AFTER:
                return
            else:
                raise self.error()

    def error(self) -> RateLimited:
        """The provider's last refusal, with what is left of the wait that it asked for."""
        if self._refusal.retry_after is None:
            return RateLimited(str(self._refusal))
        left = max(self._open_at - time.monotonic(), 0)
        return RateLimited(str(self._refusal), retry_after=left)


@functools.lru_cache(maxsize=4096)
def rate_limit_of(*identity: Hashable) -> RateLimit:
    """The limit of all requests with this identity: a model's id, its address and its key."""
    return RateLimit()


def stated_wait(headers: Mapping[str, str], body: str = "") -> float | None:
    """How many seconds a provider asks us to wait, in its headers or in its error's text."""
    for seconds in _stated_waits(headers, body):
        if math.isfinite(seconds):
            return max(seconds, 0)
    return None


def _stated_waits(headers: Mapping[str, str], body: str) -> Iterator[float]:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        yield float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        yield float(headers["retry-after"])
    with suppress(KeyError, ValueError, OverflowError):
        yield parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    for pattern in STATED_WAITS:
        stated = pattern.search(body)
        if stated is None:
            continue
        parts = DURATION.findall(stated[1].lower().replace("milli", "ms"))
        if parts:
            yield sum(float(number) * SECONDS_IN[unit] for number, unit in parts)
