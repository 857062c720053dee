"""What becomes of an export's records. Anyone can write one, so none of them may clear a call."""

import dataclasses
from collections.abc import Iterator

from teamgraph.state.codec import new_record
from teamgraph.state.records import (
    Body,
    Record,
    RequirementDecided,
    RequirementOpened,
    RunOpened,
    RunResumed,
    ToolStarted,
)
from teamgraph.state.reducer import reduced
from teamgraph.state.tree import RecordedRequirement, ThreadState

_LATEST_TIME = 2**37
"""In the year 6325. Dates end at 9999."""


def check_records(records: list[Record], team: str) -> None:
    """Raises `ValueError`, or what the reducer raises, for records that no run could write."""
    thread = reduced("", records)
    if thread.run.status == "queued" or any(run.opened.team != team for run in thread.runs):
        raise ValueError("a run is queued, or is another team's")
    for record in records:
        if not (0 <= record.at < _LATEST_TIME and record.key.position):
            raise ValueError(f"the time {record.at}")
    for asked in thread.run.undecided:
        opened = asked.opened
        if opened.tool and opened.tool not in opened.message.partition("\n")[0]:
            raise ValueError(f"a requirement does not name its tool, {opened.tool}")


def without_approvals(records: list[Record], *, is_trusted: bool) -> Iterator[Record]:
    """An approval covers one call, and that is the original thread's. The copy asks again.

    What a web user brings also loses the rest of what only the team's owner or a decider may give:
    limits, the input of calls that are yet to run, and requests to make a call outside.
    """
    thread = reduced("", records)
    unspent = thread.run.asked.values()
    void = {one.opened.id for one in unspent if _is_void(one, thread, is_trusted)}
    unasked = set()
    if not is_trusted:
        external = (one for one in thread.run.undecided if one.requirement.kind == "external")
        unasked = {one.opened.id for one in external}
        void |= unasked
    for record in records:
        body = record.body
        if isinstance(body, RequirementDecided) and body.id in void:
            continue
        if isinstance(body, RequirementOpened) and body.id in unasked:
            continue
        if isinstance(body, ToolStarted) and thread.steps[record.key].output is None:
            body = dataclasses.replace(body, imported=True)
        if not is_trusted:
            body = _without_limits(body)
        yield record if body is record.body else new_record(record.at, record.key, body)


def _is_void(asked: RecordedRequirement, thread: ThreadState, is_trusted: bool) -> bool:
    if asked.decision is None or asked.decision.action in ("reject", "expire"):
        return False
    if asked.decision.action != "answer":
        return True
    call = thread.calls.get(asked.key)
    is_yet_to_run = call is not None and call.result is None
    return not is_trusted and asked.requirement.kind == "input" and is_yet_to_run


def _without_limits(body: Body) -> Body:
    if isinstance(body, RunOpened | RunResumed) and body.limits:
        return dataclasses.replace(body, limits=None)
    if isinstance(body, RequirementDecided) and body.action == "extend":
        return dataclasses.replace(body, value={})
    return body
