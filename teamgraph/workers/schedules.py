"""A cron expression in a time zone."""

import difflib
import functools
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from teamgraph.errors import InvalidInput

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LONGEST = 1000
_ADVICE = "Give minute, hour, day of month, month and day of week, as in '0 9 * * mon-fri'."


def read_cron(cron: object) -> str:
    """Five fields. A sixth means seconds to some programs and years to others, so is refused."""
    if not isinstance(cron, str) or len(cron) > _LONGEST:
        raise InvalidInput(f"{cron!r:.80} is not a schedule. {_ADVICE}")
    fields = _SHORTHANDS.get(cron.strip().lower(), cron).split()
    if len(fields) != 5:
        raise InvalidInput(f"The schedule {cron!r} does not have five fields. {_ADVICE}")
    try:
        CronSim(" ".join(fields), datetime.now())
    except CronSimError as error:
        raise InvalidInput(f"The schedule {cron!r} cannot be read. {error}. {_ADVICE}") from None
    return " ".join(fields)


@functools.cache  # listing them reads the disk
def _zones() -> dict[str, str]:
    return {zone.lower(): zone for zone in sorted(available_timezones() - {"localtime"})}


def read_timezone(timezone: object) -> str:
    """The IANA name, however it was capitalised."""
    zones = _zones()
    wanted = str(timezone)[:_LONGEST].strip().replace(" ", "_").lower()
    if wanted in zones:
        return zones[wanted]
    cities = [zone for zone in zones if zone.endswith(f"/{wanted}")]
    near = cities or difflib.get_close_matches(wanted, zones, n=1, cutoff=0.8)
    advice = "Give one such as 'Europe/Paris'."
    if near:
        advice = f"Did you mean {zones[near[0]]!r}?"
    raise InvalidInput(f"There is no time zone {timezone!r:.80}. {advice}")


def next_time(cron: str, timezone: str, after: float) -> float:
    """The first time after another, both in seconds since 1970."""
    for time in CronSim(cron, datetime.fromtimestamp(after, ZoneInfo(timezone))):
        if time.timestamp() > after:  # in an hour that the clocks repeat, it may offer a past one
            return time.timestamp()
    raise InvalidInput(f"The schedule {cron!r} never comes.")


def in_words(cron: str) -> str:
    return CronSim(cron, datetime.now()).explain()
