"""A thread's row: the part of it that is locked, leased and listed."""

from dataclasses import dataclass, fields

from teamgraph.checkpoints.driver import Driver
from teamgraph.checkpoints.owners import is_alive

GRACEFUL, AT_ONCE = 1, 2
"""The values of `cancel`."""

ThreadKey = tuple[int, str, str | None]
"""A thread's number, id and user. Plain tuples in bulk set off no full garbage collection."""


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
    notifies: int
    """The `Receiver`s that are told of its events."""
    now: float
    """The store's clock when the row was read."""

    @property
    def key(self) -> ThreadKey:
        return self.number, self.id, self.user_id

    @property
    def is_leased(self) -> bool:
        return self.owner is not None and self.lease_until > self.now and is_alive(self.owner)

    @property
    def true_status(self) -> str:
        """`status`, except that a run whose runner is gone is `interrupted`."""
        if self.status == "running" and not self.is_leased:
            return "interrupted"
        return self.status

    @property
    def starts_at(self) -> float | None:
        """When a thread that is queued for later may be taken by a worker."""
        is_for_later = self.status == "queued" and not self.tries and self.lease_until > self.now
        return self.lease_until if is_for_later else None

    @property
    def cursor(self) -> str:
        """Its place in a list of threads. That stays valid if the thread changes, or is deleted."""
        return f"{self.number}~{self.created_at!r}~{self.updated_at!r}"


def select_rows(db: Driver) -> str:
    return f"select {_LISTED}, {db.now} from threads"


COLUMNS = [field.name for field in fields(ThreadRow)[:-1]]
_LISTED = ", ".join(COLUMNS)
