"""How a function member that has paused gives up the place where it did."""

from teamgraph.errors import TeamGraphError


class StartOver(TeamGraphError):
    """The member fails, and its next try finds an empty note in its `resumption`."""
