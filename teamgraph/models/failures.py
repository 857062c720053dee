"""What went wrong with a request, and the one layer that tries it again."""

import asyncio
import contextvars
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from teamgraph.errors import ContextOverflow, ModelError, RateLimited, RequestRefused
from teamgraph.models.rate_limits import RateLimit, stated_wait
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
# More tokens than a minute's allowance: no wait would help, but a shorter request does.
ABOVE_ALLOWANCE = re.compile(r"request too large", re.IGNORECASE)
SPENT_QUOTA = re.compile(
    r"insufficient[_ ](quota|balance|credits|funds)|billing_(hard_limit|not_active)"
    r"|exceeded_current_quota|credit balance|spend(ing)?[_ ]limit|usage limits"
    r"|quota_?id\W+\w*PerDay|limit: 0\b",
    re.IGNORECASE,
)
# Some providers report these with a 400.
NO_ACCESS = re.compile(
    r"api[_ -]?key|authenticat|unauthorized|location is not supported", re.IGNORECASE
)
UNKNOWN_MODEL = re.compile(
    r"model_(not_found|decommissioned)|(invalid|unknown|no such|not a valid) model"
    r"|\bmodels?\b[ /:]*(\S+ )?(is |was |has been |does )?"
    r"(not (found|exist)|decommissioned|deprecated|retired|no longer available)"
    r"|no endpoints found for",
    re.IGNORECASE,
)
# A stream reports these after its status has been sent.
REFUSAL_CODE = re.compile(r"invalid_(prompt|image)|content_(filter|policy)|failed_to_download")
# OpenRouter gives these other statuses than 400.
UNWANTED_CONTENT = re.compile(r"that support \w+ input|input was flagged", re.IGNORECASE)
# The model wrote a call or JSON that the server could not read. Its next try may be better.
BAD_REPLY = re.compile(r"tool_use_failed|json_validate_failed|output_parse_failed")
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


class BadReply(Failure):
    """The server could not read what its own model wrote."""


class UnknownModel(ModelError):
    """The provider has no model with this id."""


def overflow_in(message: str, details: str = "") -> ContextOverflow | None:
    """The overflow that a server's words report, if they do."""
    text = f"{message} {details}"
    if not OVERFLOW.search(text):
        return None
    stated = WINDOW.search(text)
    if stated is None:
        return ContextOverflow(message)
    return ContextOverflow(message, window=int(stated[1].replace(",", "")))


def failure_from(
    body: object, status: int | None = None, headers: Mapping[str, str] | None = None
) -> ModelError:
    """The error that a response reports. One that came inside a 200 has no status."""
    error = _error_in(body)
    fields = error if isinstance(error, dict) else {}
    reason = fields.get("message") or error or "no reason given"
    metadata = fields.get("metadata")
    if isinstance(metadata, dict) and "raw" in metadata:
        reason = f"{reason}: {metadata['raw']}"  # OpenRouter keeps the real cause here
    if status is None and re.fullmatch(r"[45]\d\d", str(fields.get("code"))):
        status = int(fields["code"])
    outcome = f"HTTP {status}" if status else "The server failed"
    message = f"{outcome}: {to_text(reason)}"
    if status in HINTS:
        message = f"{message.rstrip('. ')}. {HINTS[status]}"
    return _classified(message, to_text(error), status, headers or {})


def _error_in(body: object) -> object:
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        return body.get("error") or body
    return body


def _classified(
    message: str, details: str, status: int | None, headers: Mapping[str, str]
) -> ModelError:
    if BAD_REPLY.search(details):  # first, since the rest of it is the model's own text
        return BadReply(message, transient=True, status=status)
    if status == 413 or ABOVE_ALLOWANCE.search(message):
        return ContextOverflow(message)
    if SPENT_QUOTA.search(details):
        return Failure(message, transient=False, status=status)
    wait = stated_wait(headers, details)
    may_retry = headers.get("x-should-retry") != "false"
    is_rate_limit = status == 429 or (status is None and "rate_limit" in details)
    if may_retry and is_rate_limit:
        return RateLimited(message, retry_after=wait)
    overflow = overflow_in(message, details)
    if overflow:
        return overflow
    if status in (400, 404, 422) and UNKNOWN_MODEL.search(f"{message} {details}"):
        return UnknownModel(message)
    if status is None and REFUSAL_CODE.search(details):
        return RequestRefused(message)
    if status in (400, 415, 422) and not NO_ACCESS.search(details):
        return RequestRefused(message)
    if status in (403, 404) and UNWANTED_CONTENT.search(message):
        return RequestRefused(message)
    transient = status is None or status in (408, 409) or status >= 500
    return Failure(message, transient=transient and may_retry, status=status, wait=wait)


def reworded(error: ModelError, message: str) -> ModelError:
    """A public error of the same kind, in one line of bounded length."""
    message = " ".join(clip(storable(message), 1000).split())
    if isinstance(error, ContextOverflow):
        return ContextOverflow(message, window=error.window)
    if isinstance(error, RateLimited):
        return RateLimited(message, retry_after=error.retry_after)
    if isinstance(error, RequestRefused):
        return RequestRefused(message)
    return ModelError(message)


async def with_retries(
    attempt: Callable[[], Awaitable[T]],
    retries: int,
    timeout: float,
    limit: RateLimit | None = None,
) -> T:
    """Repeat an attempt after transient failures. The timeout covers every attempt and wait.

    An attempt that raises `RateLimited` holds back all who share `limit`. It uses up no retry,
    but is not repeated if `retries` is 0.
    """
    limit = limit or RateLimit()
    deadline = time.monotonic() + timeout
    failures = 0
    waited = 0.0
    try:
        async with asyncio.timeout(None) as timer:
            # The loop keeps a cancelled timer for a while, and its context would hold the run.
            contextvars.Context().run(timer.reschedule, asyncio.get_running_loop().time() + timeout)
            while True:
                wait_began = time.monotonic()
                try:
                    await limit.wait(deadline)
                finally:
                    sent_at = time.monotonic()
                    waited += sent_at - wait_began
                try:
                    result = await attempt()
                except RateLimited as refusal:
                    limit.record_refusal(refusal, sent_at)
                    if not retries:
                        raise
                except Failure as failure:
                    failures += 1
                    wait = _backoff(failures) if failure.wait is None else failure.wait
                    in_time = time.monotonic() + wait < deadline
                    if not (failure.transient and failures <= retries and in_time):
                        raise
                    await asyncio.sleep(wait)
                else:
                    limit.record_success(sent_at)
                    return result
    except TimeoutError:
        if waited > timeout / 2:  # it was the limit that used up the time
            raise limit.error() from None
        raise ModelError(f"There was no complete reply within {timeout:g} s (timeout=).") from None


def _backoff(failures: int) -> float:
    longest = min(FIRST_DELAY * 2.0 ** min(failures - 1, 10), LONGEST_DELAY)
    return longest * random.uniform(0.5, 1)
