"""What becomes of an export's records. Anyone can write one, so none of them may clear a call."""

import dataclasses
from collections.abc import Iterator

from teamgraph.state.codec import new_record
from teamgraph.state.records import (
    Body,
    MessageReceived,
    Record,
    RequirementDecided,
    RequirementOpened,
    RunOpened,
    RunResumed,
    StepFailed,
    ToolStarted,
)
from teamgraph.state.reducer import reduced
from teamgraph.state.tree import RecordedRequirement, ThreadState

_LATEST_TIME = 2**37
"""In the year 6325. Dates end at 9999."""


def check_records(records: list[Record], team: str) -> None:
    """Raises `ValueError`, or what the reducer raises, for records that no run could write."""
    thread = reduced("", records)
    runs = [run.opened for run in thread.runs]
    runs += (message.received.opened for message in thread.inbox.values())
    if thread.run.status == "queued" or any(run.team != team for run in runs):
        raise ValueError("a run is queued, or is another team's")
    for record in records:
        if not (0 <= record.at < _LATEST_TIME and record.key.position):
            raise ValueError(f"the time {record.at}")
    for asked in thread.run.undecided:
        opened = asked.opened
        if opened.tool and opened.tool not in opened.message.partition("\n")[0]:
            raise ValueError(f"a requirement does not name its tool, {opened.tool}")


def without_approvals(records: list[Record], *, is_trusted: bool) -> list[Record]:
    """An approval covers one call, and that is the original thread's. The copy asks again.

    What a web user brings also loses all else that only the team's owner or a decider may give.
    """
    if not is_trusted:
        records = list(_without_privileges(records))
    thread = reduced("", records)
    decisions = (asked.decision for asked in thread.run.asked.values() if asked.decision)
    void = {one.id for one in decisions if one.action not in ("reject", "expire", "answer")}
    kept = []
    for record in records:
        body = record.body
        if isinstance(body, ToolStarted) and thread.steps[record.key].output is None:
            kept.append(_with_body(record, dataclasses.replace(body, imported=True)))
        elif not (isinstance(body, RequirementDecided) and body.id in void):
            kept.append(record)
    return kept


def _without_privileges(records: list[Record]) -> Iterator[Record]:
    """Without limits, answers to steps that are yet to run, and requests for a call outside.

    A runnable's saved checkpoints go too, since loading them can run code. It is then cut off.
    """
    thread = reduced("", records)
    asked = thread.run.asked.values()
    unanswered = {one.opened.id for one in asked if _is_input_to_come(one, thread)}
    unasked = {one.opened.id for one in asked if _must_be_asked_afresh(one, thread)}
    unanswered |= unasked
    for record in records:
        match record.body:
            case RequirementDecided(id=name) if name in unanswered:
                continue
            case RequirementOpened(id=name) if name in unasked:
                continue
            case StepFailed(note=str()):
                continue
        yield _with_body(record, _without_limits(record.body))


def _is_input_to_come(asked: RecordedRequirement, thread: ThreadState) -> bool:
    call, step = thread.calls.get(asked.key), thread.steps.get(asked.key.parent)
    is_waiting = (call and call.result is None) or (step and step.output is None)
    return asked.requirement.kind == "input" and bool(is_waiting)


def _must_be_asked_afresh(asked: RecordedRequirement, thread: ThreadState) -> bool:
    step = thread.steps.get(asked.key.parent)
    if step and step.note and step.output is None:
        return True
    return asked.requirement.kind == "external" and asked.decision is None


def _with_body(record: Record, body: Body) -> Record:
    return record if body is record.body else new_record(record.at, record.key, body)


def _without_limits(body: Body) -> Body:
    if isinstance(body, RunOpened | RunResumed) and body.limits:
        return dataclasses.replace(body, limits=None)
    if isinstance(body, MessageReceived) and body.opened.limits:
        return dataclasses.replace(body, opened=dataclasses.replace(body.opened, limits=None))
    if isinstance(body, RequirementDecided) and body.action == "extend":
        return dataclasses.replace(body, value={})
    return body
