"""Reading what servers send: JSON, and streams of server-sent events."""

from collections.abc import Callable
from typing import Any

from teamgraph.state.values import from_json


def parse_json(data: bytes | str) -> Any:
    """JSON, or `None` if it is not. Half a character, as a cut token leaves, becomes U+FFFD."""
    try:
        if isinstance(data, bytes):
            data = data.decode(errors="replace")
        return from_json(data)
    except ValueError:
        return None


class SseParser:
    """Splits a stream into the data of its events, each of which must be on one line."""

    def __init__(self, on_data: Callable[[bytes], bool]) -> None:
        self.other_lines: list[bytes] = []
        """Lines that belong to no event: a server may answer with plain JSON or a web page."""
        self._on_data = on_data
        self._partial: list[bytes] = []

    def feed(self, chunk: bytes) -> bool:
        """Take some bytes. True once `on_data` has said that the reply is over."""
        self._partial.append(chunk)
        if b"\n" not in chunk:
            return False
        lines = b"".join(self._partial).split(b"\n")
        self._partial = [lines.pop()]
        for line in lines:
            if line.startswith(b"data:"):
                data = line[5:].strip()
                if data and self._on_data(data):
                    self._partial = []
                    return True
            elif line.strip() and not line.startswith((b":", b"event:", b"id:", b"retry:")):
                self.other_lines.append(line)
        return False

    def close(self) -> None:
        """Take a last line that had no end."""
        self.feed(b"\n")
