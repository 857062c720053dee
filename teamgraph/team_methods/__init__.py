"""The thin methods that run a team, or a lone agent, and read its threads.

A method that takes `output_schema` has three overloads: with none, the answer has the agent's own
type; with a type, it has that one; with a JSON Schema, it is `Any`. mypy reads a type such as
`Cat | Dog` only where the parameter is a bare `TypeForm`, so the last two cannot be one.
"""

from teamgraph.state.results import Output
from teamgraph.team_methods.base import FilePath
from teamgraph.team_methods.graph import GraphMethods
from teamgraph.team_methods.running import RunMethods
from teamgraph.team_methods.streaming import StreamMethods
from teamgraph.team_methods.submitting import SubmitMethods

__all__ = ["FilePath", "TeamMethods"]


class TeamMethods(
    RunMethods[Output], StreamMethods[Output], SubmitMethods[Output], GraphMethods[Output]
):
    """All that `Team` and `Agent` can do."""
