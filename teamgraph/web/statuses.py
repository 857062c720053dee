"""What the pages call a status, or a decision."""

_STATUSES = {
    "running": "Working",
    "paused": "Needs you",
    "completed": "Done",
    "finished": "Done",
    "cancelled": "Stopped",
    "stopped": "Ended early",
    "needs_user": "Needs you",
    "partial": "Partly done",
    "unanswered": "No answer for now",
    "unread": "Not read yet",
    "unknown": "Skipped, outcome unknown",
}

FILTERS = {
    "running": "Working",
    "paused": "Paused",
    "queued": "Queued",
    "completed": "Done",
    "cancelled": "Stopped",
    "stopped": "Ended early",
    "failed": "Failed",
    "interrupted": "Interrupted",
}

_DECISIONS = {
    "approve": "Approved",
    "reject": "Rejected",
    "answer": "Answered",
    "extend": "Limit raised",
    "expire": "Expired, so skipped",
}
_DECISIONS_BY_KIND = {
    ("uncertain", "approve"): "Run again",
    ("uncertain", "reject"): "Skipped",
    ("uncertain", "answer"): "Result given",
    ("external", "reject"): "Skipped",
    ("external", "answer"): "Result given",
    ("input", "reject"): "Not answered",
    ("limit", "reject"): "Stopped at the limit",
}


def status(name: str) -> str:
    return _STATUSES.get(name, name.capitalize())


def decision(kind: str, action: str) -> str:
    return _DECISIONS_BY_KIND.get((kind, action), _DECISIONS[action])
