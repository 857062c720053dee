"""Work on many threads goes in batches, so that none keeps the store or a loop for long."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

MOST_THREADS = 400
MOST_RECORDS = 10_000


def in_batches(threads: Iterable[T], records_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Long threads go fewer at a time."""
    batch: list[T] = []
    records = 0
    for thread in threads:
        batch.append(thread)
        records += records_of(thread)
        if records >= MOST_RECORDS or len(batch) == MOST_THREADS:
            yield batch
            batch, records = [], 0
    if batch:
        yield batch
