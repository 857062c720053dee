from support.processes import log, spawn  # noqa: F401
