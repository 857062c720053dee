"""When a submitted run that met a rate limit is taken again."""

import random
from dataclasses import dataclass

from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.errors import RateLimited

SHORTEST_WAIT = 2.0
LONGEST_BACKOFF = 300.0
GIVE_UP_AFTER = 24 * 3600.0
"""Seconds from the first time that a run is put back. A daily allowance is renewed by then."""


@dataclass(frozen=True)
class Retry:
    """Times by the store's clock. A queued row has them in `lease_until` and `expires_at`."""

    at: float
    deadline: float


def retry_for(row: ThreadRow, cause: BaseException | None) -> Retry | None:
    """`None` unless a rate limit ended a worker's try, and there is time for another."""
    if not (isinstance(cause, RateLimited) and row.tries):
        return None
    deadline = row.expires_at or row.now + GIVE_UP_AFTER
    waited = row.now - (deadline - GIVE_UP_AFTER)
    backoff = min(max(waited, SHORTEST_WAIT), LONGEST_BACKOFF)  # as long again, so it doubles
    backoff *= random.uniform(1, 1.25)  # or runs that were refused together return together
    at = row.now + max(backoff, cause.retry_after or 0)
    return Retry(at, deadline) if at <= deadline else None
