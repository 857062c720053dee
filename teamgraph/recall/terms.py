"""Words as they are indexed and ranked: alike on every database, and in any script."""

import functools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from snowballstemmer.english_stemmer import EnglishStemmer

_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
# Thai, Lao, Burmese, Khmer, kana and Hangul. No space marks off their words.
_UNSPACED = (
    f"{_HAN}\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u3096\u30a1-\u30fa\u30fc\uac00-\ud7a3"
)
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # `\w` leaves out their vowel signs
# Accents, Hebrew and Arabic vowel points, soft hyphens and joiners: people search without them.
_OPTIONAL = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u00ad\u200c\u200d\u2060]")
_RUN = re.compile(f"[{_UNSPACED}]+")
_IDEOGRAPH = re.compile(f"[{_HAN}]")
_WORD = re.compile(rf"[\w{_INDIC}]{{1,64}}")
_ASCII_WORD = re.compile("[a-z0-9]{1,64}")
_FILLERS = re.compile(
    r"\b(?:an?|and|are|do|does|for|how|i|in|is|of|on|or|s|the|to|was|what|which|with)\b", re.I
)
# Within a word: a hyphen, also at the end of a line, or Markdown's marks, as in H~2~O.
_SPLIT_WORD = re.compile(r"\b[^\W\d_]++(?:(?:[-\u2010\u00ad](?:\r?\n *)?|[*~^]{1,3})[^\W_]++)++")
_JOINER = re.compile("[-\u2010\u00ad*~^]")
_NOT_IN_WORD = re.compile(r"[\W_]+")
MAX_QUERY_TERMS = 200

Forms = Mapping[str, float]
"""A term and its other forms, each with its worth."""


def terms_of(text: str) -> list[str]:
    """Stems, without case or accents. Unspaced scripts give each pair of characters."""
    if _JOINER.search(text):
        text = _SPLIT_WORD.sub(_whole_and_pieces, text)
    if text.isascii():  # the rest would change nothing, and takes three times as long
        return list(map(_stem, _ASCII_WORD.findall(text.lower())))
    bare = _OPTIONAL.sub("", unicodedata.normalize("NFKD", text).casefold())
    bare = bare.replace("\N{LATIN SMALL LETTER DOTLESS I}", "i")  # both have the capital I
    text = unicodedata.normalize("NFC", bare).replace("_", " ")
    words = _WORD.findall(_RUN.sub(" ", text))
    terms = list(map(_stem, words))
    for run in _RUN.findall(text):
        terms += (run[start : start + 2] for start in range(max(len(run) - 1, 1)))
    return terms + _IDEOGRAPH.findall(text)


def _whole_and_pieces(found: re.Match[str]) -> str:
    pieces = _NOT_IN_WORD.split(found[0])
    return " ".join(["".join(pieces), *pieces])


@functools.lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    return str(EnglishStemmer().stemWord(word))  # a stemmer serves one thread only


def indexed(text: str) -> str:
    """The terms of a text as they are stored, each between spaces."""
    return f" {' '.join(terms_of(text))} "


def query_terms(query: str) -> list[str]:
    """The distinct terms of a query, without English filler words unless it has no others."""
    terms = terms_of(_FILLERS.sub(" ", query)) or terms_of(query)
    return list(dict.fromkeys(terms))[:MAX_QUERY_TERMS]


class Ranking:
    """BM25, with the statistics of a sample of `total` indexed texts."""

    def __init__(self, sample: Sequence[str], total: int) -> None:
        self.total = total
        self._scale = total / max(len(sample), 1)
        self._length = max(sum(map(len, sample)), 1) / max(len(sample), 1)
        self._seen: Counter[str] = Counter()
        for terms in sample:
            self._seen.update(set(terms.split()))

    def frequency(self, term: str) -> float:
        """About how many texts hold the term: 0 if it is too rare to be in the sample."""
        return self._seen[term] * self._scale

    def weight(self, term: str) -> float:
        texts_with_term = self.frequency(term) or self._scale / 2
        return math.log(1 + (self.total - texts_with_term + 0.5) / (texts_with_term + 0.5))

    def scorer(
        self, query: Sequence[str], forms: Mapping[str, Forms] | None = None
    ) -> Callable[[str], float]:
        """A function that says how well an indexed text answers the query: 0 if not at all.

        Of the `forms` of a term, the one that scores best in a text counts.
        """
        weights: dict[str, list[tuple[str, float]]] = {}  # by form: each term that it serves
        for term in query:
            most = self.weight(term)  # a rare form of a common word is worth no more than the word
            for form, worth in (forms[term] if forms else {term: 1}).items():
                weights.setdefault(form, []).append((term, worth * min(most, self.weight(form))))

        def score(terms: str) -> float:
            saturation = 1.2 * (0.25 + 0.75 * len(terms) / self._length)
            best: dict[str, float] = {}
            found = list(filter(weights.__contains__, terms.split()))
            for form in set(found):
                count = found.count(form)
                for term, weight in weights[form]:
                    gain = weight * count / (count + saturation)
                    if gain > best.get(term, 0):
                        best[term] = gain
            return math.fsum(best.values())  # the same in any order

        return score
