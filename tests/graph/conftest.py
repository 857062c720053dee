from support.teams import sample, setting, stage, way  # noqa: F401
