"""Checking a server's response, whole or streamed, on its way into a `ReplyBuilder`."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from teamgraph.models.failures import Failure, failure_from
from teamgraph.models.reply_builder import ReplyBuilder
from teamgraph.models.wire import SseParser, parse_json
from teamgraph.state.values import Json, to_json


class Reader(ABC):
    """Reads one response. `trusts_cost` says that the cost in its usage is in dollars."""

    def __init__(self, builder: ReplyBuilder, *, trusts_cost: bool) -> None:
        self.builder = builder
        self.started = False
        """Whether any event held part of a reply."""
        self._trusts_cost = trusts_cost
        self._stream: SseParser | None = None

    @abstractmethod
    def read_whole(self, body: Json) -> None: ...

    @abstractmethod
    def read_event(self, event: Json) -> bool | None:
        """True if no more will follow."""

    def feed(self, chunk: bytes) -> bool:
        self._stream = self._stream or SseParser(self._on_data)
        return self._stream.feed(chunk)

    def finish(self, body: bytes) -> None:
        """Read a whole body, or the end of a stream. Raises unless the reply is complete."""
        stream = self._stream
        if stream:
            stream.close()
            self._stream = None
            body = b"" if self.builder.complete else b"\n".join(stream.other_lines)
        if body:
            self._read(self.read_whole, body)
        if not self.builder.complete:
            raise Failure("The response ended before the reply was complete.", transient=True)

    def _on_data(self, data: bytes) -> bool:
        if data == b"[DONE]":
            self.builder.complete |= self.started
            return True
        return bool(self._read(self.read_event, data))

    def _read(self, read: Callable[[Json], bool | None], data: bytes) -> bool | None:
        body = parse_json(data)
        try:
            return read(body[0] if isinstance(body, list) else body)
        except (AttributeError, LookupError, TypeError, ValueError):
            if data.lstrip().startswith(b"<"):
                problem = "The server sent a web page, not a reply. Check the base URL."
                raise Failure(problem, transient=False) from None
            problem = f"The response is not a reply: {data.decode(errors='replace')}"
            raise Failure(problem, transient=True) from None

    def check(self, body: Json) -> None:
        """Raise the error that came inside a 200, if one did."""
        if body.get("error") or body.get("object") == "error" or body.get("type") == "error":
            raise failure_from(body)

    def count(self, usage: Json, sent: str, received: str) -> None:
        """Take usage, given this API's names for the two counts."""
        details = usage.get(f"{sent}_details") or {}
        cached = details.get("cached_tokens")
        self.builder.cache_writes = int(details.get("cache_write_tokens") or 0)
        output = usage.get(received) or 0
        if usage.get(sent):  # Gemini and xAI count reasoning in the total alone
            output = max(output, (usage.get("total_tokens") or 0) - usage[sent])
        self.builder.count(usage.get(sent), output, cached or usage.get("prompt_cache_hit_tokens"))
        if self._trusts_cost and self.builder.usage and usage.get("cost") is not None:
            self.builder.usage.cost = float(usage["cost"])


def as_text(value: object) -> str:
    """A field that should be text. Some servers send a call's arguments as an object."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    return to_json(value)
