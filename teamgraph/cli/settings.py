"""The environment variables that a team's model and ready-made tools will want."""

import os

from teamgraph.cli.output import for_command_line, note
from teamgraph.errors import DefinitionError
from teamgraph.library.defaults import check_default_model
from teamgraph.team import Team


def missing_settings(team: Team) -> list[tuple[str, ...]]:
    """One variable of each tuple should be set, and none is."""
    from teamgraph.tools import catalogue

    needed: dict[tuple[str, ...], None] = {}
    for tool in team.all_tools():
        entry = catalogue.describe(tool)
        if entry:
            needed |= dict.fromkeys(catalogue.settings_needed(*entry))
    return [names for names in needed if not any(map(os.environ.get, names))]


def warn_of_model(team: Team) -> None:
    try:
        check_default_model(team)
    except DefinitionError as error:
        note(for_command_line(str(error)), fg="yellow")


def warn_of_settings(team: Team) -> None:
    missing = missing_settings(team)
    if missing:
        wanted = "; ".join(" or ".join(names) for names in missing)
        note(f"The team's tools need these variables, which are not set: {wanted}.", fg="yellow")
