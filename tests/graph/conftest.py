from support.graph_calls import alone, calls, placed  # noqa: F401
from support.teams import sample, setting, stage, way  # noqa: F401
