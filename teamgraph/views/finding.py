"""Finding threads, and what waits in them, across teams and stores."""

import dataclasses
import re
import typing
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import Any

from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.checkpoints.store import Store
from teamgraph.checkpoints.thread_query import Order, Place, ThreadQuery
from teamgraph.errors import InvalidInput, ThreadNotFound, suggest
from teamgraph.recall import conversations
from teamgraph.runs.request import identifier
from teamgraph.runs.waiting import Waiting as Waiting
from teamgraph.runs.waiting import WaitingQuery
from teamgraph.state.labels import read_metadata
from teamgraph.state.requirements import ACTIONS
from teamgraph.state.results import ThreadStatus

Scope = Mapping[Store, Collection[str] | None]
"""The names of the teams to look at in each store, or `None` for all of them."""

STATUSES = typing.get_args(ThreadStatus)
_LARGEST_LIMIT = 2**40
_WAITING_CURSOR = re.compile(r"(\d{1,12}(?:\.\d{1,20})?)~(\w{1,64})", re.ASCII)


async def find_threads(
    scope: Scope,
    *,
    user_id: str | None = None,
    status: str | None = None,
    since: datetime | timedelta | None = None,
    metadata: Mapping[str, Any] | None = None,
    search: str | None = None,
    order: Order = "created",
    after: str | None = None,
    limit: int | None = None,
) -> list[ThreadRow]:
    """As `Team.threads`. `after` is the `cursor` or the id of the last row of the page before."""
    _check_choice("status", status, STATUSES)
    _check_choice("order", str(order), typing.get_args(Order))
    limit = _read_limit(limit)
    user_id = identifier("user_id", user_id)
    query = ThreadQuery(
        user_id=user_id,
        status=status,
        since=_read_since(since),
        labels=read_metadata(metadata),
        terms=() if search is None else conversations.search_terms(search),
        order=order,
        after=await _place_of(scope, identifier("after", after), user_id),
    )
    rows = []
    for store, teams in scope.items():
        rows += await _matching(store, dataclasses.replace(query, teams=teams), limit)
    rows.sort(key=lambda row: Place.of(row).sort_key(order), reverse=True)
    return rows[:limit]


async def _matching(store: Store, query: ThreadQuery, limit: int | None) -> list[ThreadRow]:
    """Look at more and more candidates, until enough of them have matched."""
    found: list[ThreadRow] = []
    size = limit
    while True:
        candidates = await query.candidates(store.db, size)
        for start in range(0, len(candidates), conversations.AT_ONCE):
            rows = candidates[start : start + conversations.AT_ONCE]
            rows = [row for row in rows if query.status in (None, row.true_status)]
            if query.terms:
                rows = await conversations.with_terms(store.db, rows, query.terms)
            found += rows
            if limit is not None and len(found) >= limit:
                return found
        if not size or len(candidates) < size:
            return found
        query = dataclasses.replace(query, after=Place.of(candidates[-1]))
        size *= 8


async def _place_of(scope: Scope, after: str | None, user_id: str | None) -> Place | None:
    if after is None:
        return None
    place = Place.read(after)
    if place:
        return place
    for store, teams in scope.items():
        row = await store.row(after)
        if row and (teams is None or row.team in teams) and user_id in (None, row.user_id):
            return Place.of(row)
    raise ThreadNotFound(
        f"There is no thread {after!r} to go on after. Give a thread's `cursor`, which stays valid "
        "when it is deleted.",
        thread_id=after,
    )


async def find_waiting(
    scope: Scope,
    *,
    user_id: str | None = None,
    kind: str | None = None,
    requirement_id: str | None = None,
    after: str | None = None,
    limit: int | None = None,
) -> list[Waiting]:
    """What can be decided, the oldest first. `after` is the `cursor` of the last one seen."""
    _check_choice("kind", kind, ACTIONS)
    limit = _read_limit(limit)
    query = WaitingQuery(
        user_id=identifier("user_id", user_id),
        kind=kind,
        requirement_id=identifier("A requirement's id", requirement_id),
        after=_read_waiting_cursor(after),
    )
    found = []
    for store, teams in scope.items():
        found += await dataclasses.replace(query, teams=teams).find(store, limit)
    found.sort(key=lambda waiting: waiting.place)
    return found[:limit]


def _read_waiting_cursor(after: str | None) -> tuple[float, str] | None:
    if after is None:
        return None
    found = _WAITING_CURSOR.fullmatch(str(after))
    if not found:
        raise InvalidInput(f"`after` must be the cursor of a listed requirement: {after!r:.80}")
    return float(found[1]), found[2]


def _check_choice(name: str, value: str | None, choices: Collection[str]) -> None:
    if value not in (None, *choices):
        raise InvalidInput(f"There is no {name} {value!r:.80}. {suggest(str(value), choices)}")


def _read_limit(limit: object) -> int | None:
    if limit is None:
        return None
    if not isinstance(limit, int) or limit < 0:
        raise InvalidInput(f"`limit` must be a whole number from 0 up, not {limit!r:.80}.")
    return min(limit, _LARGEST_LIMIT)


def _read_since(since: object) -> float | None:
    if since is None:
        return None
    if isinstance(since, timedelta):
        return datetime.now().timestamp() - since.total_seconds()
    if isinstance(since, datetime):
        return since.timestamp()
    raise InvalidInput(f"`since` must be a datetime or a timedelta, not {since!r:.80}.")
