"""The words of threads' conversations. Runs never write this index: it is read up when needed."""

import asyncio
import itertools
import logging
import re
from collections.abc import Iterable, Sequence

from teamgraph.checkpoints.batches import in_batches
from teamgraph.checkpoints.driver import Driver, Row, among
from teamgraph.checkpoints.rows import ThreadRow, select_rows
from teamgraph.errors import InvalidInput
from teamgraph.state.codec import read_record
from teamgraph.state.reducer import reduced
from teamgraph.state.run_results import messages_of
from teamgraph.state.values import storable

MAX_SEARCH = 10_000
_MOST_TERMS = 200
AT_ONCE = 100
"""The most threads that are read in one go."""
_SYMBOL = re.compile(r"[^\w\s]|_")

log = logging.getLogger("teamgraph")


def search_terms(search: object) -> list[str]:
    """The words of a search or, if it has none, its symbols. None at all if it is blank."""
    if not isinstance(search, str) or len(search) > MAX_SEARCH:
        raise InvalidInput(f"`search` must be text of at most {MAX_SEARCH:,} characters.")
    text = storable(search)
    terms = _words_of(text) or _symbols_of(text)
    return list(dict.fromkeys(terms))[:_MOST_TERMS]


def _words_of(text: str) -> list[str]:
    from teamgraph.recall.terms import terms_of  # its stemmers are slow to import

    return terms_of(text)


def _symbols_of(text: str) -> list[str]:
    return [f"#{ord(symbol):x}" for symbol in set(_SYMBOL.findall(text))]


async def with_terms(
    db: Driver, rows: Sequence[ThreadRow], terms: Sequence[str]
) -> list[ThreadRow]:
    """Those of these threads whose conversations have all the terms."""
    numbers = [row.number for row in rows]
    sql = f"select thread, seq, terms from thread_words where thread in {among(numbers)}"
    stored = {(number, seq): words for number, seq, words in await db.rows(sql, *numbers)}
    stored |= await _index(db, [row for row in rows if (row.number, row.seq) not in stored])
    return [row for row in rows if all(f" {t} " in stored[row.number, row.seq] for t in terms)]


async def was_searched(db: Driver) -> bool:
    return bool(await db.rows("select 1 from thread_words limit 1"))


async def index_quiet_threads(db: Driver, seconds: float) -> None:
    """Index the threads that have not changed for so long."""
    after = 0
    while True:
        found = await db.rows(
            f"{select_rows(db)} where number > ? and updated_at <= (select {db.now} - ?)"
            " and not exists (select 1 from thread_words w"
            " where w.thread = threads.number and w.seq = threads.seq)"
            f" order by number limit {AT_ONCE}",
            after,
            seconds,
        )
        if not found:
            return
        rows = [ThreadRow(*columns) for columns in found]
        await _index(db, rows)
        after = rows[-1].number


async def _index(db: Driver, rows: Sequence[ThreadRow]) -> dict[tuple[int, int], str]:
    """Store the terms of these threads, and give them by each thread's number and `seq`."""
    indexed: dict[tuple[int, int], str] = {}
    for batch in in_batches(rows, lambda row: row.seq):
        indexed |= await _index_batch(db, batch)
    return indexed


async def _index_batch(db: Driver, rows: Sequence[ThreadRow]) -> dict[tuple[int, int], str]:
    numbers = [row.number for row in rows]
    journals = await db.rows(
        "select thread, seq, at, key, kind, body from journal"
        f" where thread in {among(numbers)} order by thread, seq",
        *numbers,
    )
    indexed = await asyncio.to_thread(_terms_by_thread, rows, journals)
    # The thread's row is locked, so that the words of one that is being deleted cannot stay behind.
    sql = (
        f"insert into thread_words select number, ?, ? from threads where number = ?{db.for_update}"
        " on conflict (thread) do update set seq = excluded.seq, terms = excluded.terms"
    )
    await db.batch([(sql, (seq, indexed[number, seq], number)) for number, seq in sorted(indexed)])
    return indexed


def _terms_by_thread(rows: Sequence[ThreadRow], journals: list[Row]) -> dict[tuple[int, int], str]:
    by_thread = itertools.groupby(journals, key=lambda columns: columns[0])
    records = {number: [columns[1:] for columns in group] for number, group in by_thread}
    indexed = {}
    for row in rows:
        text = _conversation(row, records.get(row.number, ()))
        terms = {*_words_of(text), *_symbols_of(text)}
        indexed[row.number, row.seq] = f" {' '.join(terms)} "
    return indexed


def _conversation(row: ThreadRow, records: Iterable[Row]) -> str:
    try:
        thread = reduced(row.id, itertools.starmap(read_record, records))
    except (ValueError, LookupError, AttributeError, TypeError, AssertionError):
        log.warning("The thread %r cannot be read, so only its title is searched.", row.id)
        return row.title
    return "\n".join(message.content for run in thread.current_runs for message in messages_of(run))
