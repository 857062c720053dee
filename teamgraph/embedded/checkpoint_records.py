"""Records to and from the items of a graph's `records` channel."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import StoreError
from teamgraph.graphs.state import RecordItem
from teamgraph.state.codec import read_record
from teamgraph.state.records import Record, blobs_used


@dataclass
class SavedRecords:
    """The records that some checkpoints hold, in order. They are parsed only if they are wanted."""

    items: list[RecordItem] = field(default_factory=list)

    def followed_by(self, items: Iterable[RecordItem]) -> "SavedRecords":
        """Nodes that run at once write in any order, and may write an item twice or never.

        So each item names the record before it, and the records end where that chain breaks.
        """
        following = {item[0]: item for item in sorted(items, key=itemgetter(1))}
        chain, last = list(self.items), self.last_at
        while last in following:
            chain.append(following.pop(last))
            last = chain[-1][1]
        return SavedRecords(chain)

    @property
    def last_at(self) -> float | None:
        return self.items[-1][1] if self.items else None

    @cached_property
    def records(self) -> list[Record]:
        try:
            return [read_record(0, at, key, kind, text) for _, at, key, kind, text, _ in self.items]
        except ValueError as error:
            raise StoreError(f"A record in this checkpoint cannot be read: {error}") from error

    @property
    def blobs(self) -> dict[str, str]:
        """In base64."""
        return {name: data for item in self.items for name, data in item[-1].items()}


class RecordLog:
    """The records of a journal that the graph's checkpoint lacks, for its nodes to return."""

    def __init__(self, journal: Journal, saved: SavedRecords, unsaved: Sequence[Record]) -> None:
        self._journal = journal
        self.records = list(unsaved)
        self._items: list[RecordItem] = []
        self._last_at = saved.last_at
        self._saved_blobs = set(saved.blobs)
        self._given = 0
        """How many have been written at any depth."""
        self._given_to_outermost = 0
        journal.observers.append(self)

    def added(self, record: Record) -> None:
        self.records.append(record)

    def committed(self) -> None:
        pass

    @property
    def has_unsaved(self) -> bool:
        return self._given_to_outermost < len(self.records)

    def take(self, *, is_outermost: bool) -> list[RecordItem]:
        """The outermost graph gets every record. A subgraph keeps some until its node returns."""
        self._items += map(self._item, self.records[len(self._items) :])
        first = self._given_to_outermost if is_outermost else self._given
        self._given = len(self._items)
        if is_outermost:
            self._given_to_outermost = len(self._items)
        return self._items[first:]

    def _item(self, record: Record) -> RecordItem:
        names = blobs_used([record.body]) - self._saved_blobs
        self._saved_blobs |= names
        blobs = {name: base64.b64encode(self._journal.blobs[name]).decode() for name in names}
        previous, self._last_at = self._last_at, record.at
        return previous, record.at, str(record.key), record.kind, record.text, blobs
