"""A routine, and how it is read from its row."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from teamgraph.checkpoints.driver import Row
from teamgraph.state.values import Json
from teamgraph.workers import schedules


@dataclass(frozen=True)
class Routine:
    """A stored task and its schedule. Its times are in its own time zone."""

    id: str
    """What `update`, `pause`, `resume` and `remove` take."""
    team: str
    """The name of the team that runs it."""
    name: str
    """For lists. By default, the start of its task."""
    cron: str
    """Its schedule, such as `0 9 * * mon-fri`."""
    timezone: str
    """The IANA name of the zone in which `cron` is read."""
    task: str
    """What each of its threads is asked."""
    user_id: str | None
    """The owner of its threads."""
    origin: str | None
    """Where the command line found its team."""
    next_at: datetime | None
    """When it fires next, or `None` while it is paused."""
    last_at: datetime | None = None
    """When it last fired."""
    last_thread: str | None = None
    """The id of the thread that it started then, if it did."""
    error: str | None = None
    """Why its last time started no thread, if it did not."""
    paused: bool = False
    """Whether it starts no threads until it is resumed."""

    @property
    def is_named(self) -> bool:
        """Whether it has a name of its own, and not just the start of its task."""
        return self.name != default_name(self.task)

    @property
    def schedule(self) -> str:
        """`cron` in words, such as "At 09:00 on Monday through Friday"."""
        return schedules.in_words(self.cron)

    def to_dict(self) -> Json:
        """As JSON, with times in ISO 8601, and without the local paths in `origin`."""
        fields = dataclasses.asdict(self)
        fields["schedule"] = self.schedule
        del fields["origin"]
        for name in _TIMES:
            if fields[name] is not None:
                fields[name] = fields[name].isoformat()
        return fields


def default_name(task: str) -> str:
    return " ".join(task[:60].split())


_FIELDS = [field.name for field in dataclasses.fields(Routine)]
_TIMES = ("next_at", "last_at")
COLUMNS = ", ".join(_FIELDS)


def routine_from(row: Row) -> Routine:
    fields = dict(zip(_FIELDS, row, strict=True))
    fields["paused"] = bool(fields["paused"])
    if fields["paused"]:
        fields["next_at"] = None
    for name in _TIMES:
        if fields[name] is not None:
            fields[name] = datetime.fromtimestamp(fields[name], ZoneInfo(fields["timezone"]))
    return Routine(**fields)
