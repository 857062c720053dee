"""Other forms of a word, in any language: those with another ending, and compounds.

English is stemmed when it is indexed. A stemmer for another language would have to know which
one a passage and a query are in, and both are too short to tell. So the words of such passages
are listed, and a query's words are looked for in the list.
"""

import bisect
import itertools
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
    """The words in which forms are looked for, kept by length so that the nearest come first."""

    def __init__(self, words: Iterable[str]) -> None:
        self._known = set(words)
        by_length = itertools.groupby(sorted(sorted(self._known), key=len), key=len)
        self._sorted = {length: list(alike) for length, alike in by_length}
        self._lines = {
            length: "\n".join(["", *alike, ""]) for length, alike in self._sorted.items()
        }

    def forms(self, term: str) -> dict[str, float]:
        """The term and its nearest forms, each with its worth."""
        if not _has_forms(term):
            return {term: 1}
        found: dict[str, float] = {}
        for word, worth in self._nearest_first(term):
            found.setdefault(word, worth)
            if len(found) == _MOST_FORMS:
                break
        return found | {term: 1}

    def _nearest_first(self, term: str) -> Iterator[tuple[str, float]]:
        distances = sorted({abs(length - len(term)) for length in self._sorted})
        for find, worth in (self._inflections, INFLECTED), (self._compounds, COMPOUND):
            for distance in distances:
                lengths = {len(term) - distance, len(term) + distance} & self._sorted.keys()
                for word in sorted(word for length in lengths for word in find(term, length)):
                    yield word, worth

    def _inflections(self, term: str, length: int) -> Iterable[str]:
        """Words of this length that differ from the term only in their endings."""
        shorter, longer = sorted([len(term), length])
        shared = 3 if shorter == 3 and longer <= 6 else max(4, shorter - 2, longer - 4)
        if shared > shorter:
            return ()
        start, words = term[:shared], self._sorted[length]
        first = bisect.bisect_left(words, start)
        return words[first : bisect.bisect_left(words, start + "\U0010ffff", first)]

    def _compounds(self, term: str, length: int) -> Iterator[str]:
        """Words of this length that hold the term, or that it starts or ends with."""
        if _shortest_part(term) <= length < len(term):
            yield from self._known & {term[:length], term[-length:]}
        if len(term) >= 5:  # without what may be its own ending
            yield from self._words_with(term[: max(5, len(term) - 2)], length)
        elif len(term) >= _shortest_part(term):  # in the middle of a word, it is there by chance
            yield from self._words_with(f"\n{term}", length)
            yield from self._words_with(f"{term}\n", length)

    def _words_with(self, piece: str, length: int) -> Iterator[str]:
        lines = self._lines[length]
        position = lines.find(piece)
        while position >= 0:
            start = lines.rfind("\n", 0, position + 1) + 1
            yield lines[start : start + length]
            position = lines.find(piece, start + length)


def _shortest_part(term: str) -> int:
    return 3 if term >= _HEBREW else 4
