"""Other forms of a word, in any language: those with another ending, and compounds.

English is stemmed when it is indexed. A stemmer for another language would have to know which
one a passage and a query are in, and both are too short to tell. So the words of such passages
are listed, and a query's words are looked for in the list.
"""

import bisect
import itertools
import operator
from collections.abc import Iterable, Iterator

INFLECTED = 0.7
COMPOUND = 0.35
"""What a match of each kind is worth, against one of the word itself."""

_MOST_FORMS = 15
_ENGLISH = {"the", "and", "with", "that", "this", "are", "from", "you", "it", "which", "not"}
_ENGLISH_SHARE = 0.04
_HEBREW = "\u0590"  # from here on, scripts spell fewer vowels, so their words are shorter


def words_to_list(terms: str) -> set[str]:
    """Those words of an indexed text whose other forms its stems do not cover."""
    words = terms.split()
    if sum(word in _ENGLISH for word in words) >= len(words) * _ENGLISH_SHARE:
        return set()
    return {word for word in words if _has_forms(word)}


def _has_forms(word: str) -> bool:
    return len(word) >= 3 and not any(map(str.isdigit, word))


class Vocabulary:
    """The words in which forms are looked for."""

    def __init__(self, words: Iterable[str]) -> None:
        self._known = set(words)
        self._sorted = sorted(self._known)
        self._lines = "\n".join(["", *self._sorted, ""])

    def forms(self, term: str) -> dict[str, float]:
        """The term and its nearest forms, each with its worth."""
        if not self._known or not _has_forms(term):
            return {term: 1}
        found = dict.fromkeys([*self._compounds(term), *self._parts(term)], COMPOUND)
        found |= dict.fromkeys(self._inflections(term), INFLECTED)
        nearest = sorted(found, key=lambda word: (-found[word], abs(len(word) - len(term)), word))
        return {word: found[word] for word in nearest[:_MOST_FORMS]} | {term: 1}

    def _inflections(self, term: str) -> Iterator[str]:
        start = term[: max(3, len(term) - 4)]
        first = bisect.bisect_left(self._sorted, start)
        last = bisect.bisect_left(self._sorted, start + "\U0010ffff")
        return (word for word in self._sorted[first:last] if _differ_in_ending(term, word))

    def _compounds(self, term: str) -> Iterator[str]:
        """Longer words that hold the term."""
        if len(term) >= 5:
            pieces = [term[: max(5, len(term) - 2)]]  # without what may be its own ending
        elif len(term) >= _shortest_part(term):
            pieces = [f"\n{term}", f"{term}\n"]  # in the middle of a word, it is there by chance
        else:
            return
        for piece in pieces:
            yield from self._words_with(piece)

    def _words_with(self, piece: str) -> Iterator[str]:
        position = self._lines.find(piece)
        while position >= 0:
            start = self._lines.rfind("\n", 0, position + 1) + 1
            end = self._lines.index("\n", position + 1)
            yield self._lines[start:end]
            position = self._lines.find(piece, end)

    def _parts(self, term: str) -> Iterator[str]:
        """Words that the term starts or ends with."""
        for size in range(_shortest_part(term), len(term)):
            yield from self._known & {term[:size], term[-size:]}


def _shortest_part(term: str) -> int:
    return 3 if term >= _HEBREW else 4


def _differ_in_ending(one: str, other: str) -> bool:
    shared = sum(itertools.takewhile(bool, map(operator.eq, one, other)))
    shorter, longer = sorted([len(one) - shared, len(other) - shared])
    if shared <= 3:
        return shorter == 0 and longer <= 3
    return shorter <= 2 and longer <= 4
