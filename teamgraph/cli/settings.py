"""The environment variables that a team's ready-made tools will want."""

import os

from teamgraph.cli.output import note
from teamgraph.team import Team


def missing_settings(team: Team) -> list[tuple[str, ...]]:
    """One variable of each tuple should be set, and none is."""
    from teamgraph.tools import catalogue

    entries = filter(None, map(catalogue.describe, team.all_tools()))
    needed = dict.fromkeys(names for e in entries for names in catalogue.settings_needed(*e))
    return [names for names in needed if not any(map(os.environ.get, names))]


def warn_of_settings(team: Team) -> None:
    if missing := missing_settings(team):
        wanted = "; ".join(" or ".join(names) for names in missing)
        note(f"The team's tools need these variables, which are not set: {wanted}.", fg="yellow")
