"""What went wrong with a request, and the one layer that tries it again."""

import asyncio
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TypeVar

from teamgraph.errors import ContextOverflow, ModelError
from teamgraph.state.values import clip, storable, to_text

T = TypeVar("T")

TIMEOUT = 600
FIRST_DELAY = 0.5
LONGEST_DELAY = 8.0

OVERFLOW = re.compile(
    r"context[ _](length|window)[ _]exceeded|exceed_context_size|maximum (context|prompt) length"
    r"|(exceed\w*|longer than|greater than) [\w' ]{0,30}context (length|window|size|limit)"
    r"|(prompt|input) (is )?too long|input token count.{0,30} exceeds"
    r"|reduce the length of the (messages|input)|maximum model length|context the overflows",
    re.IGNORECASE,
)
WINDOW = re.compile(
    r"(?:(?:context|prompt|model) (?:length|window|size)(?: is| of)?(?: only)? \(?|\"n_ctx\":"
    r"|tokens > |tokens allowed \(?|limit (?:of|is) |model with )(\d[\d,]*\d)",
    re.IGNORECASE,
)
HINTS = {401: "Check the API key.", 404: "Check the model's id and the base URL."}


class Failure(ModelError):
    """One failed attempt. `wait` is how long the server asked us to keep away."""

    def __init__(
        self, message: str, *, transient: bool, status: int | None = None, wait: float | None = None
    ) -> None:
        super().__init__(message)
        self.transient = transient
        self.status = status
        self.wait = wait


def overflow_in(message: str, details: str = "") -> ContextOverflow | None:
    """The overflow that a server's words report, if they do."""
    if not OVERFLOW.search(said := f"{message} {details}"):
        return None
    stated = WINDOW.search(said)
    return ContextOverflow(message, window=int(stated[1].replace(",", "")) if stated else None)


def failure_from(
    body: object, status: int | None = None, headers: Mapping[str, str] | None = None
) -> ModelError:
    """The error that a response reports. One that came inside a 200 has no status."""
    error = body[0] if isinstance(body, list) and body else body
    error = (error.get("error") or error) if isinstance(error, dict) else error
    fields = error if isinstance(error, dict) else {}
    details = to_text(error)
    said = fields.get("message") or error or "no reason given"
    if isinstance(metadata := fields.get("metadata"), dict) and "raw" in metadata:
        said = f"{said}: {metadata['raw']}"  # OpenRouter keeps the real cause here
    if status is None and re.fullmatch(r"[45]\d\d", str(fields.get("code"))):
        status = int(fields["code"])
    message = f"{f'HTTP {status}' if status else 'The server failed'}: {to_text(said)}"
    if status != 429 and (overflow := overflow_in(message, details)):
        return overflow
    if status in HINTS:
        message = f"{message.rstrip('. ')}. {HINTS[status]}"
    transient = status is None or status in (408, 409, 429) or status >= 500
    hopeless = "insufficient_quota" in details or (headers or {}).get("x-should-retry") == "false"
    wait = _retry_after(headers or {})
    return Failure(message, transient=transient and not hopeless, status=status, wait=wait)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


def reworded(error: ModelError, message: str) -> ModelError:
    """A public error of the same kind, in one line of bounded length."""
    message = " ".join(clip(storable(message), 1000).split())
    if isinstance(error, ContextOverflow):
        return ContextOverflow(message, window=error.window)
    return ModelError(message)


async def with_retries(attempt: Callable[[], Awaitable[T]], retries: int, timeout: float) -> T:
    """Repeat an attempt after transient failures. The timeout covers every attempt and wait."""
    deadline = time.monotonic() + timeout
    delay = FIRST_DELAY
    try:
        async with asyncio.timeout(timeout):
            for _ in range(retries):
                try:
                    return await attempt()
                except Failure as failure:
                    wait = delay * random.uniform(0.5, 1) if failure.wait is None else failure.wait
                    if not (failure.transient and time.monotonic() + wait < deadline):
                        raise
                await asyncio.sleep(wait)
                delay = min(delay * 2, LONGEST_DELAY)
            return await attempt()
    except TimeoutError:
        raise ModelError(f"There was no complete reply within {timeout:g} s (timeout=).") from None
