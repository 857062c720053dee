"""Finding, or making, the team's thread that has the same records as a checkpoint."""

import base64
import dataclasses
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.new_thread import NewThread, title_of
from teamgraph.checkpoints.store import Store
from teamgraph.embedded.checkpoint_records import SavedRecords
from teamgraph.errors import ThreadBusy, ThreadNotFound
from teamgraph.state.inherited import signature
from teamgraph.state.records import Record, RunOpened, ThreadForked
from teamgraph.state.values import digest


@dataclass(frozen=True)
class Origin:
    """The checkpoint that an invocation goes on from."""

    thread_id: str
    user_id: str | None
    saved: SavedRecords
    checkpoint_id: str
    is_latest: bool
    """Whether its LangGraph thread has no later checkpoint."""
    is_rewound: bool
    """Whether the caller went back to it, and so does not want what happened after it."""


@dataclass
class StoredThread:
    journal: Journal
    records: list[Record] = field(default_factory=list)
    approved_elsewhere: set[str] = field(default_factory=set)
    """For a new branch: the ids of the approvals that the old one was given."""

    def added(self, record: Record) -> None:
        self.records.append(record)

    def committed(self) -> None:
        pass


async def journal_matching(store: Store, thread_id: str, saved: SavedRecords) -> Journal | None:
    """The thread's whole journal, if it has these records and no others, as it nearly always does.

    Then no record need be compared, and a tree that this process has kept need not be read again.
    """
    journal = await Journal.resumed(store, thread_id)
    await journal.refresh()
    # A record follows the same records in every copy.
    if (journal.seq, journal.thread.last_at) != (len(saved.items), saved.last_at):
        return None
    await journal.load_old_runs()
    return journal


async def thread_for(store: Store, team: str, origin: Origin) -> StoredThread:
    """The thread that the checkpoint names, unless that has gone another way: then a branch."""
    stored = await _read(store, origin.thread_id)
    if not origin.saved.records:  # a checkpoint of format 1 only names its thread
        if not stored.records:
            raise ThreadNotFound(
                f"This checkpoint's journal is not in the team's store ({store.db.name}). "
                "Give the team the `store` that it had.",
                thread_id=origin.thread_id,
            )
        return stored
    only_in_store = _missing_from(origin.saved.records, stored.records)
    only_in_checkpoint = _missing_from(stored.records, origin.saved.records)
    if not only_in_store:
        await _copy(stored, team, origin, only_in_checkpoint)
        return stored
    has_other_runs = any(isinstance(record.body, RunOpened) for record in only_in_store)
    if not (only_in_checkpoint or has_other_runs or origin.is_rewound):
        return stored  # it went on after the checkpoint: before a crash, or through `team.resume`
    return await _branch(stored, team, origin)


async def _read(store: Store, thread_id: str) -> StoredThread:
    stored = StoredThread(Journal(store, thread_id))
    stored.journal.observers.append(stored)
    await stored.journal.refresh()
    return stored


def _missing_from(known: Iterable[Record], records: Iterable[Record]) -> list[Record]:
    identities = {record.identity for record in known}
    return [record for record in records if record.identity not in identities]


async def _branch(old: StoredThread, team: str, origin: Origin) -> StoredThread:
    store, thread = old.journal.store, old.journal.thread
    # A branch that was cut off in its first superstep is found again by its name.
    name = digest(f"{origin.thread_id} {origin.checkpoint_id}".encode())[:20]
    branch = await _read(store, name if origin.is_latest else uuid.uuid4().hex[:20])
    if not branch.records:
        in_doubt = thread.in_doubt | {*map(signature, thread.calls_in_progress.values())}
        forked = ThreadForked(parent=thread.id, in_doubt=sorted(in_doubt))
        await _copy(branch, team, origin, origin.saved.records, forked)
    for name, asked in thread.decided.items():
        if asked.decision and asked.decision.action == "approve":
            branch.approved_elsewhere.add(name)
    return branch


async def _copy(
    stored: StoredThread,
    team: str,
    origin: Origin,
    records: list[Record],
    forked: ThreadForked | None = None,
) -> None:
    """Add the checkpoint's records to a thread, which is made if it does not exist."""
    journal = stored.journal
    if not records:
        return
    first = origin.saved.records[0].body
    title = title_of(first.task if isinstance(first, RunOpened) else "")
    parent = forked.parent if forked else None
    columns = NewThread(team=team, user_id=origin.user_id, title=title, parent=parent)
    seen = journal.seq
    async with journal.locked(None if journal.exists else columns):
        if journal.seq != seen or journal.row.is_leased:
            thread_id = journal.thread.id
            raise ThreadBusy(f"The thread {thread_id!r} is busy.", thread_id=thread_id)
        for name, data in origin.saved.blobs.items():
            journal.keep(base64.b64decode(data), name)
        for record in records:
            journal.add_record(dataclasses.replace(record, seq=0))
        if forked:
            journal.add(journal.thread.run.key, forked)
        journal.release(journal.thread.run.status)
