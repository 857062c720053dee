"""Calls that a crash cut off, as requirements that can be listed and decided.

Nothing has recorded them, since their runner is gone. A decision on one records it first.
"""

from dataclasses import dataclass

from teamgraph.checkpoints.journal import Journal
from teamgraph.nodes.approval import doubt_message
from teamgraph.nodes.fan_out import named
from teamgraph.state.records import CallStarted, RequirementOpened, ToolStarted
from teamgraph.state.reducer import requirement_of
from teamgraph.state.requirements import Requirement
from teamgraph.state.tree import RecordedStep, ThreadState
from teamgraph.state.values import digest


@dataclass(frozen=True)
class CutOffCall:
    step: RecordedStep
    opened: RequirementOpened
    requirement: Requirement


def cut_off_calls(journal: Journal) -> list[CutOffCall]:
    """None if a worker will take the thread up, since its run then asks by itself."""
    row, thread = journal.row, journal.thread
    if row.true_status != "interrupted" or row.tries is not None:
        return []
    calls = []
    for step in thread.of_latest_runs(thread.steps, len(thread.runs)):
        started = step.started
        needs_a_person = isinstance(started, CallStarted) and not started.repeatable
        if needs_a_person and _is_unasked(step, thread):
            opened = _question(step, _id_of(step, thread))
            calls.append(CutOffCall(step, opened, requirement_of(opened, thread.id, row.user_id)))
    return calls


def _question(step: RecordedStep, requirement_id: str) -> RequirementOpened:
    """As the run itself would ask it, of a tool or of a function member."""
    what, arguments = named(step.turn), {}
    if isinstance(step.started, ToolStarted):
        what, arguments = step.name, step.started.arguments
    return RequirementOpened(
        id=requirement_id,
        requirement_kind="uncertain",
        path=step.turn.path,
        message=doubt_message(what),
        tool=step.name,
        arguments=arguments,
    )


def _is_unasked(step: RecordedStep, thread: ThreadState) -> bool:
    if not step.is_open or step.turn.outcome:
        return False
    call = thread.calls.get(step.key)
    if call and call.result is not None:  # it was given up after an earlier crash
        return False
    return (step.key, "uncertain") not in thread.run.asked


def _id_of(step: RecordedStep, thread: ThreadState) -> str:
    """The same in every process. A later try has another, so no decision covers two."""
    identity = f"{thread.id} {step.started_at} {step.key} {thread.requirement_count}"
    return digest(identity.encode())[:16]
