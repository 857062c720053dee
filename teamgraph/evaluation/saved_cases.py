"""Threads that were saved as cases. Each is kept as it was then, and goes when its thread does."""

from dataclasses import dataclass

from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.errors import InvalidInput, ThreadNotFound
from teamgraph.evaluation.case import Case
from teamgraph.evaluation.recorded_thread import RecordedThread
from teamgraph.evaluation.sources import from_recording
from teamgraph.state.values import from_json, to_json
from teamgraph.team import Team
from teamgraph.thread import Thread

MAX_EXPECTED = 1_000_000
"""Characters."""


@dataclass(frozen=True)
class SavedCase:
    thread_id: str
    title: str
    seq: int
    """Of the last record that belongs to the case."""
    expected: str


class SavedCases:
    """One user's in a team or, with `None`, everyone's."""

    def __init__(self, team: Team, user_id: str | None) -> None:
        self._team, self._user_id, self._db = team, user_id, team.storage.db

    async def all(self) -> list[SavedCase]:
        """In the order of their threads."""
        where, values = "t.team = ?", [self._team.name]
        if self._user_id is not None:
            where, values = f"{where} and t.user_id = ?", [*values, self._user_id]
        rows = await self._db.rows(
            "select t.id, t.title, s.seq, s.expected from saved_cases s"
            f" join threads t on t.number = s.thread where {where} order by t.number",
            *values,
        )
        return [SavedCase(id, title, seq, from_json(text)) for id, title, seq, text in rows]

    async def save(self, row: ThreadRow) -> None:
        """The thread as it now is, with its own answer as the expected one."""
        recording = await RecordedThread.read(Thread(self._team.storage, row))
        if recording.journal.row.true_status in ("running", "queued"):
            raise InvalidInput("This thread is still at work. Save it once it has its answer.")
        expected = recording.result.content if recording.result else ""
        await self._db.rows(
            "insert into saved_cases select number, ?, ? from threads where number = ?"
            " on conflict (thread) do update set seq = excluded.seq, expected = excluded.expected",
            *(recording.journal.seq, _stored(expected), row.number),
        )

    async def expect(self, row: ThreadRow, expected: str) -> None:
        sql = "update saved_cases set expected = ? where thread = ?"
        await self._db.rows(sql, _stored(expected), row.number)

    async def remove(self, row: ThreadRow) -> None:
        await self._db.rows("delete from saved_cases where thread = ?", row.number)
        await self._db.purge()

    async def read(self, saved: SavedCase) -> Case:
        row = await self._team.storage.row(saved.thread_id)
        if row is None:
            raise ThreadNotFound(f"There is no thread {saved.thread_id!r}.")
        thread = Thread(self._team.storage, row)
        recording = await RecordedThread.read(thread, saved.seq)
        return from_recording(recording, Case(thread, saved.expected or None))


def _stored(expected: str) -> str:
    """As JSON, since PostgreSQL's text cannot hold a NUL."""
    if len(expected) > MAX_EXPECTED:
        raise InvalidInput(f"An expected answer has at most {MAX_EXPECTED:,} characters.")
    return to_json(expected)
