"""The table of snapshots. One that is damaged, or of another version, is as good as none."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import orjson

from teamgraph.checkpoints.driver import Queries
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.state.prompt_ref import LAYOUT
from teamgraph.state.snapshot import Snapshot
from teamgraph.state.values import digest, from_json, to_bytes

if TYPE_CHECKING:
    from pydantic import TypeAdapter

VERSION = 1
"""Raise it with any change to what a snapshot holds, or to how a history is worded."""
_EXACT = b" "
"""Comes first if a number is too long for orjson. Looking for one would cost more than parsing."""
_SAVE = (
    "insert into snapshots values (?, ?, ?)"
    " on conflict (thread) do update set checksum = excluded.checksum, data = excluded.data"
)


async def save_snapshot(tx: Queries, row: ThreadRow, snapshot: Snapshot) -> None:
    """In the transaction that has locked the row."""
    plain = _adapter().dump_python(snapshot, exclude_defaults=True, warnings=False)
    try:
        data = orjson.dumps(plain)
    except TypeError:
        data = _EXACT + to_bytes(plain)
    await tx.write([(_SAVE, (row.number, _checksum(row, data), data))])


async def read_snapshot(db: Queries, row: ThreadRow) -> Snapshot | None:
    rows = await db.rows("select checksum, data from snapshots where thread = ?", row.number)
    checksum, data = rows[0] if rows else (None, None)
    if not isinstance(data, bytes) or checksum != _checksum(row, data):
        return None
    parse = from_json if data.startswith(_EXACT) else orjson.loads
    try:
        snapshot = _adapter().validate_python(parse(data))
    except ValueError:  # such as a token count from a user's own `Model` that is not whole
        return None
    return snapshot if snapshot.seq <= row.seq else None


def _checksum(row: ThreadRow, data: bytes) -> str:
    return digest(f"{VERSION} {LAYOUT} {row.id} {row.created_at!r} ".encode() + data)


@functools.cache
def _adapter() -> TypeAdapter[Snapshot]:
    from pydantic import TypeAdapter  # slow to import

    return TypeAdapter(Snapshot)
