"""Deleting only some of a thread's checkpoints, chosen by what is in them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from teamgraph.checkpoints import saver_sql as sql
from teamgraph.checkpoints.driver import Driver, Queries, Row, Statement
from teamgraph.state.values import storable

_DELETED_RUN = ""
"""The `run_id` of a checkpoint whose run was deleted, and which a later one still needs."""
_COLUMNS = "thread_id, namespace, checkpoint_id, parent_id, run_id, data"
_PAGE = 50
_MAX_ID = 500


class _Key(NamedTuple):
    thread_id: str
    namespace: str
    checkpoint_id: str


@dataclass(frozen=True)
class _Summary:
    """What a stored checkpoint says of itself. None of the objects in its state is built."""

    key: _Key
    parent: _Key | None
    run_id: str | None
    team_thread: str | None = None
    """The id of the team's thread that its state names, if it is a team's."""
    whole_channels: frozenset[str] = frozenset()
    """Those whose value is stored in it."""
    delta_channels: frozenset[str] = frozenset()
    """Those whose value must be rebuilt from its ancestors."""


def team_thread_of(state: Mapping[str, object]) -> str | None:
    """A team's graph names its thread, and a turn in it, in its state."""
    thread_id = state.get("thread")
    if "turn" not in state or not isinstance(thread_id, str):
        return None
    fits_an_index = len(thread_id) <= _MAX_ID and "\0" not in thread_id
    return storable(thread_id) if fits_an_index else None


async def graph_threads_of(tx: Queries, select_ids: str) -> list[Row]:
    """For the teams' threads that some SQL selects: each id, with one that its checkpoints have."""
    # In format 1, a paused run's checkpoint has no `team_thread`, and is under the thread's id.
    return await tx.rows(
        f"select team_thread, thread_id from checkpoints where team_thread in ({select_ids})"
        f" union select thread_id, thread_id from checkpoints where thread_id in ({select_ids})"
    )


async def delete_team_checkpoints(tx: Queries, pairs: Iterable[Row]) -> None:
    """Delete the teams' own checkpoints, in what `graph_threads_of` found. Other graphs' stay."""
    for team_thread, graph_thread in pairs:
        keys = await _belonging_to(tx, team_thread, await _summaries(tx, graph_thread))
        await tx.write([statement for key in keys for statement in sql.forget_checkpoint(*key)])


async def _belonging_to(tx: Queries, team_thread: str, newest_first: list[_Summary]) -> set[_Key]:
    """All of a namespace that is this thread's alone. Of a shared one, what no other needs."""
    own = {summary.key for summary in newest_first if summary.team_thread == team_thread}
    keys = own - _needed_ancestors(newest_first, own).keys()
    for namespace in {key.namespace for key in own}:
        history = [summary for summary in newest_first if summary.key.namespace == namespace]
        if not await _is_shared(tx, team_thread, history):
            keys.update(s.key for s in newest_first if _is_within(s.key.namespace, namespace))
    return keys


async def _is_shared(tx: Queries, team_thread: str, newest_first: list[_Summary]) -> bool:
    """Whether another graph has gone on in a namespace, or a branch that is still stored."""
    if newest_first[0].team_thread is None:
        return True
    branches = {summary.team_thread for summary in newest_first} - {None, team_thread}
    for branch in branches:
        if await tx.rows("select 1 from threads where id = ?", branch):
            return True
    return False


def _is_within(namespace: str, outer: str) -> bool:
    """Whether it is the namespace of a graph, or of one of that graph's subgraphs."""
    return outer in ("", namespace) or namespace.startswith(f"{outer}|")


async def delete_runs(db: Driver, run_ids: Iterable[str]) -> None:
    """Delete the checkpoints of these runs, except those that another run's state is rebuilt from.

    Those are deleted in turn with the last run that needs them.
    """
    deleted_runs = set(run_ids)
    thread_ids: set[str] = set()
    for run_id in deleted_runs:
        rows = await db.rows("select distinct thread_id from checkpoints where run_id = ?", run_id)
        thread_ids.update(thread_id for (thread_id,) in rows)
    for thread_id in thread_ids:
        async with db.transaction() as tx:
            summaries = await _summaries(tx, thread_id)
            await tx.write(list(_deletions(summaries, deleted_runs | {_DELETED_RUN})))


def _deletions(summaries: list[_Summary], deleted_runs: set[str]) -> Iterator[Statement]:
    unwanted = {summary.key for summary in summaries if summary.run_id in deleted_runs}
    needed = _needed_ancestors(summaries, unwanted)
    for key in unwanted:
        if key in needed:
            yield sql.SET_RUN, (_DELETED_RUN, *key)
        else:
            yield from sql.forget_checkpoint(*key)


def _needed_ancestors(newest_first: list[_Summary], unwanted: set[_Key]) -> Mapping[_Key, set[str]]:
    """A `DeltaChannel` is rebuilt from its last whole value, and from all the writes since."""
    needed: dict[_Key, set[str]] = {}
    for summary in newest_first:
        channels = needed.get(summary.key, set()) - summary.whole_channels
        if summary.key not in unwanted:
            channels |= summary.delta_channels
        if channels and summary.parent:
            needed.setdefault(summary.parent, set()).update(channels)
    return needed


async def _summaries(tx: Queries, thread_id: str) -> list[_Summary]:
    """Newest first. They are read a page at a time, since each may hold a large state."""
    summaries: list[_Summary] = []
    conditions: list[Statement] = [("thread_id = ?", [thread_id])]
    older: list[Statement] = []
    while True:
        query, values = sql.find_checkpoints(conditions + older, _PAGE, _COLUMNS)
        rows = await tx.rows(query, *values)
        summaries += map(_summary, rows)
        if len(rows) < _PAGE:
            return summaries
        last = summaries[-1].key
        older = [("(checkpoint_id, namespace) < (?, ?)", [last.checkpoint_id, last.namespace])]


def _summary(row: Row) -> _Summary:
    import ormsgpack

    thread_id, namespace, checkpoint_id, parent_id, run_id, data = row
    key = _Key(thread_id, namespace, checkpoint_id)
    parent = _Key(thread_id, namespace, parent_id) if parent_id else None
    try:
        checkpoint, metadata = ormsgpack.unpackb(
            data, ext_hook=lambda code, payload: None, option=ormsgpack.OPT_NON_STR_KEYS
        )
    except (ValueError, TypeError):  # a corrupt one must not keep the others from being deleted
        return _Summary(key, parent, run_id)
    values = checkpoint["channel_values"]
    counters = metadata.get("counters_since_delta_snapshot") or {}
    written_deltas = counters.keys() & checkpoint["channel_versions"].keys()
    return _Summary(
        key,
        parent,
        run_id,
        team_thread=team_thread_of(values),
        whole_channels=frozenset(values),
        delta_channels=frozenset(written_deltas - values.keys()),
    )
