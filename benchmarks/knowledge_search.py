"""How long a search of 100,000 passages takes, and how near it comes to scoring them all.

    python benchmarks/knowledge_search.py [--store postgresql://...]

Words follow Zipf's law over a vocabulary of 100,000, and each file favours its own topic words.
None is an English filler word, so the commonest, which are in nearly every passage, are searched
like any other. The clock covers the whole `search_knowledge` call, and its checks of the files.
On SQLite it counts CPU. With a server it counts the time that passes.
"""

import argparse
import asyncio
import heapq
import itertools
import random
import statistics
import tempfile
import time
from pathlib import Path

from teamgraph.checkpoints.connect import driver_for
from teamgraph.recall.knowledge import Knowledge, knowledge_tool
from teamgraph.recall.terms import Ranking, indexed, query_terms
from teamgraph.recall.word_forms import Vocabulary, words_to_list

FILES, PASSAGES_PER_FILE, QUERIES, CHECKED = 1000, 100, 200, 10
SYLLABLES = [consonant + vowel for consonant in "bdfgkmnprtvz" for vowel in "aou"]
SPELLINGS = (itertools.product(SYLLABLES, repeat=length) for length in (2, 3, 4))
WORDS = ["".join(word) for word in itertools.islice(itertools.chain(*SPELLINGS), 100_000)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def write_files(folder, rng):
    """Write the corpus, and return its passages."""
    passages = []
    for number in range(FILES):
        topic = rng.sample(WORDS[100:20_000], 50)
        for _ in range(PASSAGES_PER_FILE):
            words = rng.choices(WORDS, cum_weights=ZIPF, k=120) + rng.choices(topic, k=10)
            passages.append(" ".join(words))
        (folder / f"{number}.txt").write_text("\n\n".join(passages[-PASSAGES_PER_FILE:]))
    return passages


def query_makers(passages, rng):
    return {
        "6 words of a passage": lambda: rng.sample(rng.choice(passages).split(), 6),
        "20 words of a passage": lambda: rng.sample(rng.choice(passages).split(), 20),
        "3 common words, 1 rare": lambda: [*rng.sample(WORDS[:20], 3), rng.choice(WORDS[1000:])],
        "4 of the 300 commonest": lambda: rng.sample(WORDS[:300], 4),
        "5 of the 20 commonest": lambda: rng.sample(WORDS[:20], 5),
    }


class Exhaustive:
    """BM25 over every passage, with exact statistics."""

    def __init__(self, passages):
        self.terms = [indexed(passage) for passage in passages]
        self.ranking = Ranking(self.terms, len(self.terms))
        self.vocabulary = Vocabulary(word for terms in self.terms for word in words_to_list(terms))

    def share_of_best(self, query, result):
        """The score of the five passages that were found, over that of the best five."""
        terms = query_terms(query)
        score = self.ranking.scorer(terms, {term: self.vocabulary.forms(term) for term in terms})
        found = [score(indexed(hit.partition("\n")[2])) for hit in result.split("\n\n")]
        return sum(found) / sum(heapq.nlargest(5, map(score, self.terms)))


async def measure(search, queries, exhaustive, clock):
    times, results = [], []
    for query in queries:
        started = clock()
        results.append(await search(query))
        times.append((clock() - started) * 1000)
    shares = map(exhaustive.share_of_best, queries[:CHECKED], results)
    return statistics.median(times), statistics.quantiles(times, n=20)[-1], statistics.mean(shares)


async def main(folder, store):
    clock = time.perf_counter if store else time.process_time
    rng = random.Random(0)
    passages = write_files(folder, rng)
    db, knowledge = driver_for(store or folder / "index.db"), Knowledge(folder)
    started = clock()
    count = knowledge.index(db).passages
    print(f"{db.dialect}: indexed {count:,} passages in {clock() - started:.0f} s")
    exhaustive, search = Exhaustive(passages), knowledge_tool(db, [knowledge])
    started = clock()
    await search("first")
    print(f"first search: {(clock() - started) * 1000:.0f} ms")
    print(f"{'query':24} {'median ms':>9} {'p95 ms':>7} {'of best score':>14}")
    for kind, make in query_makers(passages, rng).items():
        queries = [" ".join(make()) for _ in range(QUERIES)]
        median, p95, share = await measure(search, queries, exhaustive, clock)
        print(f"{kind:24} {median:9.1f} {p95:7.1f} {share:14.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", help="an empty PostgreSQL database; SQLite if left out")
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary), parser.parse_args().store))
