from support.processes import log, spawn  # noqa: F401
from support.teams import stage  # noqa: F401
