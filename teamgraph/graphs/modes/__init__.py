"""The built-in ways of working."""

from teamgraph.errors import DefinitionError, suggest
from teamgraph.graphs.modes.branch import Branch
from teamgraph.graphs.modes.broadcast import Broadcast
from teamgraph.graphs.modes.coordinate import Coordinate
from teamgraph.graphs.modes.loop import Loop
from teamgraph.graphs.modes.map import Map
from teamgraph.graphs.modes.open_table import OpenTable
from teamgraph.graphs.modes.pipeline import Pipeline
from teamgraph.graphs.modes.route import Route
from teamgraph.graphs.modes.swarm import Swarm
from teamgraph.graphs.modes.tasks import Tasks
from teamgraph.spec.mode import Mode

__all__ = [
    "MODES",
    "Branch",
    "Broadcast",
    "Coordinate",
    "Loop",
    "Map",
    "OpenTable",
    "Pipeline",
    "Route",
    "Swarm",
    "Tasks",
]

MODES: dict[str, Mode] = {
    mode.name: mode
    for mode in (Coordinate(), Route(), Broadcast(), Tasks(), Pipeline(), Swarm(), OpenTable())
}
"""Those that need no function of the user's, so can be given by name."""
_NEEDS_A_FUNCTION = {
    "map": "Map(over=...)",
    "branch": "Branch(choose=...)",
    "loop": "Loop(until=...)",
}


def mode_of(value: str | Mode) -> Mode:
    if isinstance(value, Mode):
        return value
    if isinstance(value, str) and value in MODES:
        return MODES[value]
    if isinstance(value, str) and value in _NEEDS_A_FUNCTION:
        raise DefinitionError(f"This mode needs a function: mode={_NEEDS_A_FUNCTION[value]}.")
    raise DefinitionError(f"There is no mode {value!r}. {suggest(str(value), MODES)}")
