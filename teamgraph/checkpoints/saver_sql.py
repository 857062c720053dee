"""The SQL of the checkpointer. It does not import LangGraph, so deleting a thread stays cheap."""

from collections.abc import Sequence

from teamgraph.checkpoints.driver import Statement, among

_TABLES = ("writes", "checkpoints")
_KEY = "thread_id, namespace, checkpoint_id"
_ONE = "thread_id = ? and namespace = ? and checkpoint_id = ?"
_TO_LOAD = "checkpoint_id, thread_id, namespace, parent_id, type, data"
_WRITE_TO_LOAD = "task_path, task_id, slot, channel, type, data"
_CHECKPOINT = "namespace, checkpoint_id, parent_id, run_id, team_thread, type, data"
_WRITE = "namespace, checkpoint_id, task_id, slot, task_path, channel, type, data"

PUT_CHECKPOINT = (
    f"insert into checkpoints (thread_id, {_CHECKPOINT}) values (?, ?, ?, ?, ?, ?, ?, ?)"
    f" on conflict ({_KEY}) do update"
    " set run_id = excluded.run_id, team_thread = excluded.team_thread,"
    " type = excluded.type, data = excluded.data"
)
# A task's first result stands. Its errors, interrupts and resume values are replaced.
PUT_WRITE = (
    f"insert into writes (thread_id, {_WRITE}) values (?, ?, ?, ?, ?, ?, ?, ?, ?)"
    f" on conflict ({_KEY}, task_id, slot) do update"
    " set type = excluded.type, data = excluded.data where excluded.slot < 0"
)
GET_WRITES = f"select {_WRITE_TO_LOAD} from writes where {_ONE}"
SET_RUN = f"update checkpoints set run_id = ? where {_ONE}"
GET_NAMESPACES = "select distinct namespace from checkpoints where thread_id = ?"


def find_checkpoints(conditions: list[Statement], limit: int, columns: str = _TO_LOAD) -> Statement:
    """Newest first. By default, each row starts with its place in that order."""
    where = " and ".join(sql for sql, _ in conditions) or "true"
    return (
        f"select {columns} from checkpoints"
        f" where {where} order by checkpoint_id desc, thread_id desc, namespace desc limit ?",
        [*(value for _, values in conditions for value in values), limit],
    )


def find_writes(
    thread_id: str, namespace: str, newest: str, *, oldest: str, channels: Sequence[str]
) -> Statement:
    """Of a range of checkpoints. Each row starts with its checkpoint's id."""
    return (
        f"select checkpoint_id, {_WRITE_TO_LOAD} from writes where thread_id = ? and namespace = ?"
        f" and checkpoint_id between ? and ? and channel in {among(channels)}",
        [thread_id, namespace, oldest, newest, *channels],
    )


def forget_statements(thread_id: str) -> list[Statement]:
    """Delete all checkpoints of a thread, and their writes."""
    return [(f"delete from {table} where thread_id = ?", (thread_id,)) for table in _TABLES]


def forget_checkpoint(thread_id: str, namespace: str, checkpoint_id: str) -> list[Statement]:
    """Delete one checkpoint, and its writes."""
    values = (thread_id, namespace, checkpoint_id)
    return [(f"delete from {table} where {_ONE}", values) for table in _TABLES]


def forget_before(thread_id: str, namespace: str, checkpoint_id: str) -> list[Statement]:
    """Delete what is older than a checkpoint, in its namespace."""
    where = "thread_id = ? and namespace = ? and checkpoint_id < ?"
    values = (thread_id, namespace, checkpoint_id)
    return [(f"delete from {table} where {where}", values) for table in _TABLES]


def copy_thread(source: str, target: str) -> list[Statement]:
    """Give `target` all the checkpoints and writes of `source`."""
    return [
        (
            f"insert into {table} (thread_id, {columns})"
            f" select ?, {columns} from {table} where thread_id = ? on conflict do nothing",
            (target, source),
        )
        for table, columns in (("checkpoints", _CHECKPOINT), ("writes", _WRITE))
    ]
