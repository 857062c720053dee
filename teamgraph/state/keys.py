"""Keys say where work sits in the tree, so are the same on every attempt, replay and fork.

3                 the team's turn in the third run
3/1.0             a slot: the first assignment of its first batch
3/1.0/0           the turn that opens that slot; a handoff makes 3/1.0/1
3/1.0/0/pre.0     that agent's first pre-hook
3/1.0/0/2         its second reply
3/1.0/0/2.1       that reply's second call, and the slot that it delegates to
"""

import functools

Position = tuple[tuple[int, int], ...]
"""For each part of a key: its place in a sequence, and its place among things asked at once."""

_FAR = 10**12
_HOOKS = {
    "earlier": -2 * _FAR,
    "pre": -_FAR,
    "context": -_FAR // 2,
    "post": _FAR,
    "heard": 2 * _FAR,
}
"""Hooks run one after another, before or after all of a turn's numbered work."""


def parent(key: str) -> str:
    return key.rpartition("/")[0]


def is_inside(key: str, outer: str) -> bool:
    return f"{key}/".startswith(f"{outer}/")


@functools.lru_cache(maxsize=4096)
def position(key: str) -> Position:
    parts = (part.partition(".") for part in key.split("/"))
    return tuple(
        (_HOOKS[first] + int(second), 0) if first in _HOOKS else (int(first), int(second or 0))
        for first, _, second in parts
    )
