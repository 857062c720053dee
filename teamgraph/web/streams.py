"""Server-sent events."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.requests import Request
from starlette.responses import Response

from teamgraph.web.problems import Problem


def frame(data: str, *, event: str | None = None, id: object = None) -> bytes:
    return ServerSentEvent(data, event=event, id=None if id is None else str(id), sep="\n").encode()


def event_stream(
    frames: AsyncGenerator[bytes, None], *, on_close: Callable[[], None] = lambda: None
) -> Response:
    """It is kept alive through proxies, and ends when its reader or the server leaves."""

    async def body() -> AsyncIterator[bytes]:
        try:
            async with aclosing(frames):
                async for chunk in frames:
                    yield chunk
        finally:
            on_close()

    return EventSourceResponse(body(), sep="\n")


def last_event_id(request: Request) -> int:
    """The `seq` after which a reader wants events."""
    header = request.headers.get("last-event-id")
    if header:
        return seq_in(header, "Last-Event-ID")
    return seq_in(request.query_params.get("after"), "after")


def seq_in(given: str | None, field: str) -> int:
    given = given or "0"
    if not (given.isdecimal() and len(given) < 19):
        raise Problem(400, f"{field} must be the id of an event, not {given[:40]!r}.", field=field)
    return int(given)
