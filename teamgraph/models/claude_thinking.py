"""Which of Claude's thinking blocks may be sent back.

A block is bound to the tools, system prompt and messages that came before it, and to the previous
block that was sent with them. The API refuses a request in which any of those differ. So each
reply's echo records both, and it goes back only where they still hold.
"""

import hashlib
from collections.abc import Sequence

import orjson

from teamgraph.state.values import Json, to_bytes


class ThinkingHistory:
    """A request's messages, with only the echoes that Claude will accept."""

    def __init__(
        self, messages: Sequence[Json], tools: Sequence[Json], author: list[str], *, keep: bool
    ) -> None:
        digest = hashlib.blake2b(_canonical(list(tools)), digest_size=12)
        previous_of: dict[int, int | None] = {}
        self.messages: list[Json] = []
        for index, message in enumerate(messages):
            bare = dict(message)
            echo = bare.pop("echo", None) or {}
            if keep and echo.get("by") == author and echo.get("prefix") == digest.hexdigest():
                previous_of[index] = echo["previous"]
            digest.update(_canonical(bare))
            self.messages.append(bare)

        newest = max(previous_of, default=None)
        self.binding: Json = {"prefix": digest.hexdigest(), "previous": newest}
        """What the echo of the reply must record."""
        # An echo that was left out once stays out: the later ones were made without it.
        link = newest
        while link is not None and link in previous_of:
            self.messages[link] = messages[link]
            link = previous_of.pop(link)


def _canonical(value: object) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except TypeError:  # a lone surrogate, or a huge number
        return to_bytes(value, sort_keys=True)
