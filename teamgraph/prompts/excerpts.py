"""The parts of a large result that have the words of the agent's task.

They often hold what the model would search for, which saves it a call. Old steps' inputs are shown
again with this same code, so it uses no stemmer or other library, and a change needs a new layout.
"""

import re
from bisect import bisect_left
from itertools import islice

MOST_SEARCHED = 4_000_000
"""Characters of a result. The search is repeated whenever a thread is loaded, so must be quick."""
_MOST_EXCERPTS = 2
_MOST_WORDS = 40
_MOST_PLACES = 64
"""A word that is in more places than this does not tell one part from another."""
_WORD = re.compile(r"[^\W_]{3,64}")
_FILLERS = re.compile(
    r"all|and|any|are|but|can|did|does|for|from|has|have|how|its|not|please|that|the|their|them|"
    r"then|there|this|was|were|what|when|where|which|who|why|will|with|you|your"
)

Span = tuple[int, int]


def excerpts(text: str, query: str, *, start: int, size: int) -> list[tuple[int, str]]:
    """The best parts from `start` on, in order and with their places, within `size` bytes."""
    words = _places_of_words(_lowered(text[:MOST_SEARCHED]), query)
    length = size // _MOST_EXCERPTS
    places = (place for word in words for place in word if place >= start)
    spans = {_around(text, place, start, length) for place in places}
    scores = {span: _score(span, words) for span in spans}
    best = max(scores.values(), default=0)
    chosen: list[Span] = []
    for begin, end in sorted(spans, key=lambda span: (-scores[span], span)):
        if len(chosen) == _MOST_EXCERPTS or scores[begin, end] * 2 <= best:
            break
        if all(end <= other_begin or other_end <= begin for other_begin, other_end in chosen):
            chosen.append((begin, end))
    return [(begin, text[begin:end]) for begin, end in sorted(chosen)]


def _lowered(text: str) -> str:
    """With each character at its place. Only this one has a lower case of two."""
    return text.replace("\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "i").lower()


def _places_of_words(lowered: str, query: str) -> list[list[int]]:
    """For each of the query's words that is rare in the text, where it is."""
    words = dict.fromkeys(_WORD.findall(_lowered(query)))
    found = []
    for word in islice((word for word in words if not _FILLERS.fullmatch(word)), _MOST_WORDS):
        # A pattern that begins with the word itself is searched for many times faster.
        whole_word = re.compile(rf"{word}(?<![^\W_]{word})(?![^\W_])")
        places = [match.start() for match in islice(whole_word.finditer(lowered), _MOST_PLACES + 1)]
        if 0 < len(places) <= _MOST_PLACES:
            found.append(places)
    return found


def _around(text: str, place: int, start: int, size: int) -> Span:
    """Whole lines where they fit. Most is after the place, as a record's fields follow its id."""
    before = text[max(place - size // 3, start - 1, 0) : place].encode()[-(size // 3) :]
    begin = place - len(before.decode(errors="ignore"))
    begin = max(text.find("\n", begin, place) + 1, begin, start)
    end = begin + len(text[begin : begin + size].encode()[:size].decode(errors="ignore"))
    line_end = text.rfind("\n", place, end + 1)
    if line_end < 0 or end == len(text):
        return begin, end
    return begin, line_end


def _score(span: Span, words: list[list[int]]) -> int:
    """Each word counts once, and a rarer one for more."""
    begin, end = span
    inside = (places for places in words if bisect_left(places, begin) < bisect_left(places, end))
    return sum((_MOST_PLACES // len(places)).bit_length() for places in inside)
