"""The time at which a submitted run is to start."""

import dataclasses
import time
from datetime import datetime, timedelta

from teamgraph.errors import InvalidInput
from teamgraph.runs.request import RunRequest


def starting_at(request: RunRequest, at: object) -> RunRequest:
    """A naive `datetime` is this machine's local time, and a `timedelta` counts from now."""
    if at is None:
        return request
    if request.decisions:
        raise InvalidInput("`at` goes with a task, or with None. A decision counts at once.")
    if not isinstance(at, datetime | timedelta):
        raise InvalidInput(f"`at` must be a datetime or a timedelta, not {at!r:.80}.")
    try:
        seconds = at.timestamp() if isinstance(at, datetime) else time.time() + at.total_seconds()
        datetime.fromtimestamp(seconds)
    except (ValueError, OverflowError, OSError):
        raise InvalidInput(f"`at` is out of range: {at!r}.") from None
    return dataclasses.replace(request, start_at=seconds)
