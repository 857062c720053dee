"""A thread's row: the part of it that is locked, leased and listed."""

from dataclasses import dataclass, fields

from teamgraph.checkpoints.driver import Driver
from teamgraph.checkpoints.owners import is_alive

GRACEFUL, AT_ONCE = 1, 2
"""The values of `cancel`."""


@dataclass(slots=True)
class ThreadRow:
    number: int
    id: str
    team: str
    user_id: str | None
    title: str
    status: str
    parent: str | None
    origin: str | None
    named: int
    seq: int
    owner: str | None
    fence: int
    lease_until: float
    cancel: int
    tries: int | None
    expires_at: float | None
    created_at: float
    updated_at: float
    now: float
    """The store's clock when the row was read."""

    @property
    def is_leased(self) -> bool:
        return self.owner is not None and self.lease_until > self.now and is_alive(self.owner)

    @property
    def true_status(self) -> str:
        """`status`, except that a run whose runner is gone is `interrupted`."""
        if self.status == "running" and not self.is_leased:
            return "interrupted"
        return self.status


def select_rows(db: Driver) -> str:
    return f"select {_COLUMNS}, {db.now} from threads"


_COLUMNS = ", ".join(field.name for field in fields(ThreadRow)[:-1])
