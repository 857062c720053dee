"""What all the methods work with: the store, and the team with its models bound."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Generic

from teamgraph.checkpoints.connect import Location, driver_for
from teamgraph.checkpoints.store import Store
from teamgraph.errors import InvalidInput
from teamgraph.nodes.bound import BoundTeam
from teamgraph.runs.request import identifier
from teamgraph.state.results import Output

FilePath = str | os.PathLike[str]


class MethodsBase(Generic[Output]):
    name: str
    role: str
    store: Location | Store
    """Where its threads are kept, as it was given."""
    store_location: Location | Store
    """`store`, with a relative path resolved as it was when the team was built."""
    _bound: BoundTeam

    def _use_store(self, store: Location | Store) -> None:
        self.store = store
        self.store_location = _absolute(store)

    @cached_property
    def storage(self) -> Store:
        """The open store. Give it as another team's `store` to share threads held in memory."""
        return Store.at(self.store_location)

    @cached_property
    def bound(self) -> BoundTeam:
        """The team, with each agent bound to the model, rules and hooks that it inherits."""
        self._bound.check_models()
        return self._bound


def _absolute(store: Location | Store) -> Location | Store:
    """A relative path starts at today's working folder, not at that of the first run."""
    if store is None or isinstance(store, Store):
        return store
    db = driver_for(store)
    if db.dialect == "sqlite" and store != ":memory:":
        return db.name
    return store


def checked_id(thread_id: object) -> str:
    checked = identifier("thread_id", thread_id)
    if checked is None:
        raise InvalidInput("A thread_id is needed.")
    return checked
