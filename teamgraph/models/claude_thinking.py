"""Which of Claude's thinking blocks may be sent back.

A block is bound to the tools, system prompt and messages that came before it, and to the previous
block that was sent with them. The API refuses a request in which any of those differ. So each
reply's echo records both, and it goes back only where they still hold. That includes the
calls of the same reply, which the run may change, as it does one whose JSON was broken.
"""

import hashlib
from collections.abc import Sequence

import orjson

from teamgraph.models.base import ToolCall
from teamgraph.models.wire import parse_json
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
            self.messages[link] = _without_thinking_after_a_changed_call(messages[link])
            link = previous_of.pop(link)


def call_digest(call: ToolCall) -> str:
    """What an echo records of a call, so that a change to it is noticed."""
    content = _canonical([call.id, call.name, call.arguments])
    return hashlib.blake2b(content, digest_size=12).hexdigest()


def _without_thinking_after_a_changed_call(message: Json) -> Json:
    echo = message["echo"]
    changed = _first_changed_call(message)
    if changed is None:
        return message
    # The echo's blocks leave out the calls, and a call's position counts the calls before it.
    blocks = echo["fields"]["content"]
    start = echo["calls_at"][changed][0] - changed
    kept = [n for n, block in enumerate(blocks) if n < start or block.get("type") == "text"]
    calls_at = []
    for number, (position, kind) in enumerate(echo["calls_at"]):
        blocks_before = sum(n < position - number for n in kept)
        calls_at.append([blocks_before + number, kind])
    fields = echo["fields"] | {"content": [blocks[n] for n in kept]}
    return message | {"echo": echo | {"fields": fields, "calls_at": calls_at}}


def _first_changed_call(message: Json) -> int | None:
    """The index of the first call that is not as Claude made it."""
    made = message["echo"].get("call_digests", ())
    for index, (digest, call) in enumerate(zip(made, message.get("tool_calls", ()), strict=False)):
        function = call["function"]
        sent = ToolCall(function["name"], parse_json(function["arguments"]), call["id"])
        if call_digest(sent) != digest:
            return index
    return None


def _canonical(value: object) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except TypeError:  # a lone surrogate, or a huge number
        return to_bytes(value, sort_keys=True)
