from support.teams import stage  # noqa: F401
