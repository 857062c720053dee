"""Words as they are indexed and ranked: alike on every database, and in any script."""

import functools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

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
_FILLERS = re.compile(
    r"\b(?:an?|and|are|do|does|for|how|i|in|is|of|on|or|s|the|to|was|what|which|with)\b", re.I
)
MAX_QUERY_TERMS = 200


def terms_of(text: str) -> list[str]:
    """Stems, without case or accents. Unspaced scripts give each pair of characters."""
    bare = _OPTIONAL.sub("", unicodedata.normalize("NFKD", text).casefold())
    text = unicodedata.normalize("NFC", bare).replace("_", " ")
    words = _WORD.findall(_RUN.sub(" ", text))
    terms = list(map(_stem, words))
    for run in _RUN.findall(text):
        terms += (run[start : start + 2] for start in range(max(len(run) - 1, 1)))
    return terms + _IDEOGRAPH.findall(text)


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

    def scorer(self, query: Sequence[str]) -> Callable[[str], float]:
        """A function that says how well an indexed text answers the query: 0 if not at all."""
        weights = [(f" {term} ", self.weight(term)) for term in query]

        def score(terms: str) -> float:
            saturation = 1.2 * (0.25 + 0.75 * len(terms) / self._length)
            total = 0.0
            for term, weight in weights:
                count = terms.count(term)
                if count:
                    total += weight * count / (count + saturation)
            return total

        return score
