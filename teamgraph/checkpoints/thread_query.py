"""Which threads to list, and in what order, as SQL."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from teamgraph.checkpoints.driver import Driver, Statement, among
from teamgraph.checkpoints.rows import ThreadRow, select_rows
from teamgraph.state.labels import label_digest
from teamgraph.state.values import Json

Order = Literal["created", "changed"]
"""Either way, the latest comes first."""

_TIME = r"(\d{1,12}(?:\.\d{1,20})?)"
_CURSOR = re.compile(rf"(\d{{1,18}})~{_TIME}~{_TIME}", re.ASCII)


class Place(NamedTuple):
    """Where a thread stood in a list."""

    number: int
    created_at: float
    updated_at: float

    @classmethod
    def of(cls, row: ThreadRow) -> Self:
        return cls(row.number, row.created_at, row.updated_at)

    @classmethod
    def read(cls, cursor: str) -> Self | None:
        """From `ThreadRow.cursor`. `None` for any other text."""
        found = _CURSOR.fullmatch(cursor)
        if not found:
            return None
        return cls(int(found[1]), float(found[2]), float(found[3]))

    def sort_key(self, order: Order) -> tuple[float, int]:
        if order == "changed":
            return self.updated_at, self.number
        return self.created_at, self.number


@dataclass(frozen=True)
class ThreadQuery:
    """A field that is `None` or empty lets any thread through."""

    teams: Collection[str] | None = None
    user_id: str | None = None
    status: str | None = None
    since: float | None = None
    labels: Json = field(default_factory=dict)
    terms: Sequence[str] = ()
    order: Order = "created"
    after: Place | None = None

    async def candidates(self, db: Driver, limit: int | None) -> list[ThreadRow]:
        """The threads that may match. The caller checks `true_status`, and stale `thread_words`."""
        time = "updated_at" if self.order == "changed" else "created_at"
        conditions = self._conditions(db)
        if self.after:
            conditions.insert(0, (f"({time}, number) < (?, ?)", self.after.sort_key(self.order)))
        where, values = all_of(conditions)
        order = f"order by {time} desc, number desc"
        if limit is not None:  # to sort the numbers alone is three times as fast
            where = f"number in (select number from threads where {where} {order} limit {limit:d})"
        sql = f"{select_rows(db)} where {where} {order}"
        return [ThreadRow(*row) for row in await db.rows(sql, *values)]

    def _conditions(self, db: Driver) -> list[Statement]:
        conditions = owned_by(self.teams, self.user_id)
        if self.status in ("running", "interrupted"):  # SQL cannot tell these apart
            conditions.append(("status = 'running'", ()))
        elif self.status:
            conditions.append(("status = ?", [self.status]))
        if self.since is not None:
            conditions.append(("updated_at >= ?", [self.since]))
        for name, value in self.labels.items():
            has_label = "number in (select thread from run_labels where digest = ?)"
            conditions.append((has_label, [label_digest(name, value)]))
        if self.terms:
            position = "instr" if db.dialect == "sqlite" else "strpos"
            lacks_one = " or ".join([f"{position}(w.terms, ?) = 0"] * len(self.terms))
            known_to_lack = (
                "select 1 from thread_words w where w.thread = threads.number"
                f" and w.seq = threads.seq and ({lacks_one})"
            )
            spaced = [f" {term} " for term in self.terms]
            conditions.append((f"not exists ({known_to_lack})", spaced))
        return conditions


def owned_by(teams: Collection[str] | None, user_id: str | None) -> list[Statement]:
    conditions: list[Statement] = []
    if teams is not None:
        conditions.append((f"team in {among(teams)}", list(teams)))
    if user_id is not None:
        conditions.append(("user_id = ?", [user_id]))
    return conditions


def all_of(conditions: Sequence[Statement]) -> Statement:
    sql = " and ".join(condition for condition, _ in conditions)
    return sql or "true", [value for _, values in conditions for value in values]
