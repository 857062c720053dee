"""Two threads' steps, paired up."""

import difflib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from teamgraph.debug.diffs import Entry, entries_of
from teamgraph.debug.steps import Step

_MOST_FOR_EXACT = 1000
"""Beyond so many items, difflib skips the commonest, or it would take quadratic time."""


@dataclass(frozen=True)
class Line:
    old: str | None
    new: str | None
    is_same: bool


@dataclass(frozen=True)
class Pair:
    """A task or a step of each thread. One that has no counterpart stands beside `None`."""

    old: Entry | None
    new: Entry | None

    @property
    def is_same(self) -> bool:
        return self.old == self.new

    @property
    def has_same_heading(self) -> bool:
        return bool(self.old and self.new and self.old.heading == self.new.heading)

    @property
    def lines(self) -> list[Line]:
        old, new = (entry.lines if entry else () for entry in (self.old, self.new))
        return [
            Line(*texts, is_same)
            for is_same, before, after in _matched(old, new)
            for texts in zip_longest(old[before], new[after])
        ]


def pairs_of(old_steps: Sequence[Step], new_steps: Sequence[Step]) -> list[Pair]:
    """Equal steps are paired first. Between them, those of the same member and kind are."""
    old, new = entries_of(old_steps), entries_of(new_steps)
    pairs: list[Pair] = []
    for _, before, after in _matched(old, new):
        olds, news = old[before], new[after]
        for _, left, right in _matched([e.maker for e in olds], [e.maker for e in news]):
            pairs += (Pair(*entries) for entries in zip_longest(olds[left], news[right]))
    return pairs


def changed_part(line: str, other: str) -> tuple[str, str, str]:
    """The start that two lines share, what only the first has, and the end that they share."""
    start = _shared_start(line, other)
    end = len(line) - _shared_start(line[start:][::-1], other[start:][::-1])
    return line[:start], line[start:end], line[end:]


def _shared_start(one: Sequence[Hashable], other: Sequence[Hashable]) -> int:
    shortest = min(len(one), len(other))
    return next((n for n in range(shortest) if one[n] != other[n]), shortest)


def _matched(
    old: Sequence[Hashable], new: Sequence[Hashable]
) -> Iterator[tuple[bool, slice, slice]]:
    """Stretches that cover both, and whether each is the same in both.

    A common start always matches, so that the first difference is where the two really part.
    """
    start = _shared_start(old, new)
    yield True, slice(0, start), slice(0, start)
    is_long = max(len(old), len(new)) - start > _MOST_FOR_EXACT
    matcher = difflib.SequenceMatcher(None, old[start:], new[start:], autojunk=is_long)
    for how, a, b, c, d in matcher.get_opcodes():
        yield how == "equal", slice(start + a, start + b), slice(start + c, start + d)
