"""Rows that follow from a thread's records, and are written in the same commit."""

from collections.abc import Iterator, Sequence

from teamgraph.checkpoints.driver import Statement, among
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.state import records
from teamgraph.state.labels import label_digest, label_json
from teamgraph.state.records import Body, Record
from teamgraph.state.tree import ThreadState
from teamgraph.state.values import Json

UNREAD = ""
"""The `id` in `waiting` of a thread of format 1, whose requirements are not yet listed there."""
FENCED = "from threads where number = ? and fence = ?"
"""A runner that has been replaced selects no row here, so writes nothing."""


def derived_rows(row: ThreadRow, thread: ThreadState, added: Sequence[Record]) -> list[Statement]:
    """`thread` has already been given the records."""
    statements = list(_labels(row, thread, added))
    if thread.requirements and any(_changes_what_waits(record.body) for record in added):
        statements += waiting_rows(row, thread, added)
    return statements


def _labels(row: ThreadRow, thread: ThreadState, added: Sequence[Record]) -> Iterator[Statement]:
    sql = (
        f"insert into run_labels select number, ?, ?, ?, ? {FENCED} on conflict (thread, run, name)"
        " do update set value = excluded.value, digest = excluded.digest"
    )
    for record in added:
        for name, value in _metadata_of(record.body, thread).items():
            label = name, label_json(value), label_digest(name, value)
            yield sql, (record.key.run.number, *label, row.number, row.fence)


def _metadata_of(body: Body, thread: ThreadState) -> Json:
    """The labels that a record adds to its run."""
    match body:
        case records.RunOpened() | records.RunResumed():
            return body.metadata
        case records.MessageRead():
            return thread.user_messages[body.id].received.opened.metadata
    return {}


def _changes_what_waits(body: Body) -> bool:
    match body:
        case records.TurnEnded():
            return body.status == "skipped"
        case records.ToolFinished():
            return body.late
    return body.kind in ("requirement", "decision", "run", "ended", "forked")


def waiting_rows(
    row: ThreadRow, thread: ThreadState, added: Sequence[Record]
) -> Iterator[Statement]:
    """Add the requirements that these records opened, and drop all that no longer wait."""
    fence = row.number, row.fence
    undecided = {requirement.id for requirement in thread.run.requirements}
    insert = f"insert into waiting select number, ?, ?, ?, ?, ? {FENCED} on conflict do nothing"
    for record in added:
        asked = record.body
        if isinstance(asked, records.RequirementOpened) and asked.id in undecided:
            values = asked.id, asked.requirement_kind, record.at, asked.expires_at, record.text
            yield insert, (*values, *fence)
    kept = [UNREAD, *undecided]
    delete = f"delete from waiting where thread = (select number {FENCED})"
    yield f"{delete} and id not in {among(kept)}", (*fence, *kept)
