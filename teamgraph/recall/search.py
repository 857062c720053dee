"""Finding the best passages without scoring all those that hold a common word.

The store's full-text index gives candidates: every passage with a rare term of the query, then
those with most of its other terms, then with fewer, until there are enough. BM25 ranks them.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from teamgraph.recall.documents import Document, Documents
from teamgraph.recall.terms import Forms, Ranking, query_terms
from teamgraph.recall.word_forms import Vocabulary

SAMPLE = 2000
"""Passages that the statistics come from. Up to this many, a search scores every match."""
_CANDIDATES = 600
_ENOUGH = 50
_LOOSENING = 0.6  # each query asks for this share of the weight that the one before asked for
_COMBINED = 6  # the rarest of the common terms; their combinations grow quickly


class _Syntax(NamedTuple):
    quote: str
    both: str
    either: str


_SYNTAX = {"sqlite": _Syntax('"', " AND ", " OR "), "postgres": _Syntax("'", " & ", " | ")}


class Searcher:
    """Searches a fixed set of documents, and no others."""

    def __init__(self, store: Documents, documents: Sequence[Document]) -> None:
        self._ids = [document.id for document in documents]
        self._syntax = _SYNTAX[store.dialect]
        passages = [id for document in documents for id in document.passage_ids]
        size = min(SAMPLE, len(passages))
        sample = [passages[n * len(passages) // size] for n in range(size)]
        self._ranking = Ranking(store.terms(sample), len(passages))
        self._vocabulary = Vocabulary(store.words(self._ids))

    def best(self, store: Documents, query: str, limit: int) -> list[int]:
        """The ids of the passages that answer the query best."""
        terms = query_terms(query)
        if not terms:
            return []
        forms: dict[str, Forms] = {term: self._vocabulary.forms(term) for term in terms}
        every_form = list({form: None for each in forms.values() for form in each})
        if self._ranking.total <= SAMPLE:
            found = dict(store.matching(self._any_of(every_form), self._ids, SAMPLE))
        else:
            enough = max(limit, _ENOUGH)
            found = self._candidates(store, terms, enough)
            if len(every_form) > len(terms):
                found |= self._candidates(
                    store, self._forms_to_find(forms, len(found) < enough), enough
                )
        score = self._ranking.scorer(terms, forms)
        return heapq.nlargest(limit, found, key=lambda id: (score(found[id]), -id))

    def _forms_to_find(self, forms: dict[str, Forms], has_too_few: bool) -> list[str]:
        """The commonest form of each term, and the rare forms that could lift a passage by much.

        A rare form of a common term is worth less than that term, so it is only a last resort.
        """
        frequency = self._ranking.frequency
        commonest = [max(each, key=frequency) for each in forms.values()]
        wanted = [each for term, each in forms.items() if has_too_few or not frequency(term)]
        rare = [form for each in wanted for form in each if not frequency(form)]
        return list(dict.fromkeys([*commonest, *rare]))

    def _candidates(self, store: Documents, terms: list[str], enough: int) -> dict[int, str]:
        rare = [term for term in terms if not self._ranking.frequency(term)]
        common = sorted((term for term in terms if term not in rare), key=self._ranking.frequency)
        found: dict[int, str] = {}
        if rare:
            found.update(store.matching(self._any_of(rare), self._ids, SAMPLE))
        for expression in self._queries_strictest_first(common):
            rows = store.matching(expression, self._ids, max(_CANDIDATES, enough))
            found.update(rows)
            if len(rows) >= enough:
                break
        return found

    def _queries_strictest_first(self, terms: list[str]) -> Iterator[str]:
        if not terms:
            return
        weighted = [(term, self._ranking.weight(term)) for term in terms[:_COMBINED]]
        needed = sum(weight for _, weight in weighted)
        if self._ranking.total * math.exp(-needed) > _ENOUGH:  # many have them all, by chance
            yield self._syntax.both.join(self._any_of([term]) for term, _ in weighted)
        lightest = weighted[-1][1]
        needed *= _LOOSENING
        previous = ""
        while len(terms) > 1 and needed > lightest:
            expression = self._query_for_weight(weighted, needed)
            if expression != previous:
                yield expression
            previous = expression
            needed *= _LOOSENING
        if len(terms) > _COMBINED:
            yield self._any_of(terms[:_COMBINED])
        yield self._any_of(terms)

    def _query_for_weight(self, terms: list[tuple[str, float]], needed: float) -> str:
        """A query for the passages whose terms, of these, weigh at least `needed` together."""
        alternatives = []
        for index, (term, weight) in enumerate(terms):
            if weight >= needed:
                alternatives.append(self._any_of([term]))
                continue
            rest = self._query_for_weight(terms[index + 1 :], needed - weight)
            if rest:
                alternatives.append(f"({self._any_of([term])}{self._syntax.both}({rest}))")
        return self._syntax.either.join(alternatives)

    def _any_of(self, terms: Sequence[str]) -> str:
        quote = self._syntax.quote  # terms hold only letters and digits, so this is all it takes
        return self._syntax.either.join(f"{quote}{term}{quote}" for term in terms)
