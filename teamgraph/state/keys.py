"""Keys say where work sits in a thread's tree, so are the same after a pause, replay or fork.

3                 the team's turn in the third run
3/1.0             a delegation: the first of that turn's first batch
3/1.0/0           the turn that opens that delegation; a handoff makes 3/1.0/1
3/1.0/0/pre.0     that agent's first pre-hook
3/1.0/0/2         its second reply
3/1.0/0/2.1       that reply's second call, and the delegation that the call makes
"""

from __future__ import annotations

import functools
from typing import Any, Literal

HookKind = Literal["earlier", "edited", "pre", "context", "post", "heard", "message"]
"""What a hook is given: a message that came before the task, an edited message, the task, a text
that comes with the task, the result, the user's answer to a question, or a message that steers the
run."""

Position = tuple[tuple[int, int], ...]
"""For each part of a key: its place in a sequence, and its place among things asked at once."""

_FAR = 10**12
_BEFORE_REPLIES = ("earlier", "edited", "pre", "context", "facts", "plan", "summary")
_NAMED_PARTS = {name: (place - 10) * _FAR for place, name in enumerate(_BEFORE_REPLIES)}
_NAMED_PARTS |= {
    "message": -_FAR,
    "interrupt": 0,
    "post": _FAR,
    "heard": 2 * _FAR,
    "aside": 3 * _FAR,
}


class Key(str):
    """A place in the tree. It is stored, and shown to users, as its text."""

    __slots__ = ()

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())

    @property
    def parent(self) -> Key:
        """Empty for a run's key."""
        return Key(self.rpartition("/")[0])

    @property
    def run(self) -> Key:
        return Key(self.partition("/")[0])

    @property
    def run_number(self) -> int:
        return int(self.partition("/")[0].partition(":")[0])

    @property
    def number(self) -> int:
        """Of a run, a turn or a reply, among its siblings. Of a delegation, that of its batch."""
        return self.position[-1][0]

    @property
    def position(self) -> Position:
        """Sorts keys in the order in which their work was asked for."""
        return _position(self)

    def is_inside(self, outer: Key) -> bool:
        return f"{self}/".startswith(f"{outer}/")

    def delegation(self, batch: int, place: int) -> Key:
        return Key(f"{self}/{batch}.{place}")

    def turn(self, number: int) -> Key:
        return Key(f"{self}/{number}")

    def reply(self, number: int) -> Key:
        return Key(f"{self}/{number}")

    def call(self, place: int) -> Key:
        return Key(f"{self}.{place}")

    def aside(self, number: int) -> Key:
        return Key(f"{self}/aside.{number}/0")

    def hook(self, kind: HookKind, place: int) -> Key:
        return Key(f"{self}/{kind}.{place}")

    def summary(self, part: str, covers: int) -> Key:
        return Key(f"{self}/summary.{part}.{covers}")

    def interrupt(self, place: int) -> Key:
        return Key(f"{self}/interrupt.{place}")

    def earlier_exchange(self, place: int) -> Key:
        """Of a question and answer that came with a run's task."""
        return Key(f"{self}:{place}")

    @property
    def facts(self) -> Key:
        return Key(f"{self}/facts")

    @property
    def plan(self) -> Key:
        return Key(f"{self}/plan")


@functools.lru_cache(maxsize=4096)
def _position(key: str) -> Position:
    return tuple(map(_position_of_part, key.split("/")))


def _position_of_part(part: str) -> tuple[int, int]:
    first, _, rest = part.partition(".")
    last = int(rest.rpartition(".")[2] or 0)
    if first in _NAMED_PARTS:  # these steps run one after another
        return _NAMED_PARTS[first] + last, 0
    return int(first), last
