"""What Anthropic's API derives from the start of a prompt: thinking's signatures, and its cache."""

import hashlib
import json
from dataclasses import dataclass
from itertools import accumulate

from support.anthropic_wire import blocks_of, require

MOST_BREAKPOINTS = 4
LOOK_BACK = 20
FEWEST_CACHED_TOKENS = 512


@dataclass
class Part:
    """A tool or a block, at its place in the prompt."""

    where: str
    block: dict
    role: str = ""

    @property
    def text(self):
        unmarked = {name: value for name, value in self.block.items() if name != "cache_control"}
        return json.dumps([self.role, unmarked], sort_keys=True)


def parts_of(body):
    parts = [Part("tools", tool) for tool in body.get("tools", ())]
    parts += [Part("system", block) for block in blocks_of(body.get("system", []))]
    for index, message in enumerate(body["messages"]):
        for position, block in enumerate(blocks_of(message["content"])):
            parts.append(Part(f"messages.{index}.content.{position}", block, message["role"]))
    return parts


def _hash(*texts):
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]


class Signer:
    """Follows a prompt, refusing each thinking block that was made after other content.

    A block also names the one before it. Blocks may be left out at the start, but not in between.
    """

    def __init__(self, parts):
        self._prefix = self._previous = ""
        for part in parts:
            self.add(part)

    def add(self, part):
        if part.block.get("type") != "thinking":
            self._prefix = _hash(self._prefix, part.text)
            return
        invalid = f"{part.where}: Invalid `signature` in `thinking` block"
        prefix, _, rest = part.block.get("signature", "").partition(".")
        previous, _, seal = rest.partition(".")
        require(seal == _hash(prefix, previous, part.block["thinking"]), invalid)
        require(
            prefix == self._prefix and self._previous in ("", previous),
            f"{invalid}. The block is bound to a different conversation. Remove the block, or set "
            '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".',
        )
        self._previous = seal

    def thinking(self, text):
        """A signed block that comes next."""
        seal = _hash(self._prefix, self._previous, text)
        signature = f"{self._prefix}.{self._previous}.{seal}"
        return {"type": "thinking", "thinking": text, "signature": signature}


def breakpoints(body, parts):
    """The positions of the parts that end what is to be cached."""
    marked = {n: part.block.get("cache_control") for n, part in enumerate(parts)}
    if body.get("cache_control"):
        marked[len(parts) - 1] = body["cache_control"]
    marked = {n: mark for n, mark in marked.items() if mark}
    require(
        len(marked) <= MOST_BREAKPOINTS,
        f"A maximum of 4 blocks with cache_control may be provided. Found {len(marked)}.",
    )
    lifetimes = [mark.get("ttl", "5m") for mark in marked.values()]
    require(
        lifetimes == sorted(lifetimes),
        "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block",
    )
    return list(marked)


class Cache:
    """Entries are written only at breakpoints, and looked for up to twenty blocks before one."""

    def __init__(self):
        self._entries = set()

    def use(self, body, parts, input_tokens):
        """How many of a request's tokens are read from the cache, and how many written to it."""
        sizes = list(accumulate(len(part.text) for part in parts))
        tokens = [input_tokens * size // sizes[-1] for size in sizes]
        keys = list(self._keys(body, parts))
        marks = [n for n in breakpoints(body, parts) if tokens[n] >= FEWEST_CACHED_TOKENS]
        searched = [n for mark in marks for n in range(max(mark - LOOK_BACK + 1, 0), mark + 1)]
        read = max((tokens[n] for n in searched if keys[n] in self._entries), default=0)
        self._entries.update(keys[n] for n in marks)
        return read, max((tokens[n] for n in marks), default=0) - read

    def _keys(self, body, parts):
        key = body["model"]
        # Changing one of these keeps the tools and the system prompt cached, but no message.
        settings = json.dumps(
            [body.get(name) for name in ("tool_choice", "thinking", "output_config")]
        )
        for part in parts:
            key = _hash(key, part.text, settings if part.role else "")
            yield key
