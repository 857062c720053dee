"""Input tokens as a provider bills them. A token is taken to be four bytes."""

import hashlib
import os
from collections import Counter
from typing import Any

import orjson

BYTES_A_TOKEN = 4
CACHED_PRICE = 0.1
# OpenAI caches a start of 1,024 tokens or more, in steps of 128.
LEAST_CACHED_TOKENS = 1024
BLOCK_BYTES = 128 * BYTES_A_TOKEN


class Meter:
    """Adds up requests. Each model has its own cache, which never expires."""

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()
        self._starts: set[bytes] = set()
        self._latest: dict[str, bytes] = {}

    def clear(self) -> None:
        self.totals.clear()
        self._starts.clear()
        self._latest.clear()

    def count(self, body: dict[str, Any]) -> tuple[int, int]:
        """A request's input tokens, and how many of those were cached."""
        model, prompt = body["model"], _prompt_of(body)
        tokens, seen = len(prompt) // BYTES_A_TOKEN, self._seen(model, prompt) // BYTES_A_TOKEN
        cached = seen if seen >= LEAST_CACHED_TOKENS else 0
        before, self._latest[model] = self._latest.get(model, b""), prompt
        self.totals["model_calls"] += 1
        self.totals["input_tokens"] += tokens
        self.totals["billed_tokens"] += _billed(tokens, cached)
        self.totals["billed_with_no_minimum"] += _billed(tokens, seen)
        self.totals["repeated_tokens"] += _shared_bytes(before, prompt) // BYTES_A_TOKEN
        return tokens, cached

    def _seen(self, model: str, prompt: bytes) -> int:
        """The bytes at the prompt's start that any earlier request to this model began with."""
        start, seen = hashlib.blake2b(model.encode(), digest_size=16), 0
        for end in range(BLOCK_BYTES, len(prompt) + 1, BLOCK_BYTES):
            start.update(prompt[end - BLOCK_BYTES : end])
            if start.digest() in self._starts:
                seen = end
            self._starts.add(start.digest())
        return seen


def _billed(tokens: int, cached: int) -> int:
    return round(tokens - cached + cached * CACHED_PRICE)


def _prompt_of(body: dict[str, Any]) -> bytes:
    """The tools and then the messages, without what an SDK adds that no model reads."""
    parts = [tool["function"] for tool in body.get("tools") or ()] + body["messages"]
    filled = ({name: value for name, value in part.items() if value} for part in parts)
    return b"".join(orjson.dumps(part, option=orjson.OPT_SORT_KEYS) for part in filled)


def _shared_bytes(one: bytes, other: bytes) -> int:
    if other.startswith(one):  # nearly always, and far quicker
        return len(one)
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 (these are not paths)
