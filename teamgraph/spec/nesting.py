"""Bounds on how deep a JSON Schema is followed.

Python's own limit will not do. Where it is met inside jsonschema's Rust parts, they panic.
"""

import sys
from typing import Any

MAX_LEVELS = 64
_MAX_FRAMES = 600  # calls of C functions count toward Python's limit too, and have no frame


class TooDeep(Exception):
    """A schema or a value nests past the bounds."""


def check_levels(value: Any) -> None:
    """Raises `TooDeep` if lists and dicts nest past `MAX_LEVELS`, or hold themselves."""
    level = [value]
    for _ in range(MAX_LEVELS + 1):
        containers = {id(item): item for item in level if isinstance(item, dict | list | tuple)}
        if not containers:
            return
        level = []
        for container in containers.values():
            if isinstance(container, dict):
                level += container.values()
            else:
                level += container
    raise TooDeep


def check_stack() -> None:
    """Raises `TooDeep` well before Python's limit. Call it at each step into a schema."""
    try:
        sys._getframe(min(_MAX_FRAMES, sys.getrecursionlimit() * 3 // 5))
    except ValueError:
        return
    raise TooDeep
