"""A new thread, cut from another before one of its steps."""

import dataclasses
import uuid
from collections.abc import Collection
from typing import Any, cast

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.new_thread import NewThread
from teamgraph.debug.edited_outputs import edited_output
from teamgraph.debug.known_calls import add_known_calls, retry_failed_calls
from teamgraph.debug.steps import step_at
from teamgraph.errors import InvalidInput, suggest
from teamgraph.spec.team import TeamSpec
from teamgraph.state.records import (
    CallStarted,
    Record,
    StepStarted,
    ThreadForked,
    blobs_used,
)
from teamgraph.state.redaction import Redact
from teamgraph.state.tree import ThreadState

UNCHANGED: Any = type("Unchanged", (), {"__repr__": lambda _: "UNCHANGED"})()


def live_names(
    live: str | Collection[str], team: TeamSpec | None, thread: ThreadState
) -> frozenset[str]:
    """Check names of tools, hooks and agents that are really to run."""
    names = frozenset([live] if isinstance(live, str) else live)
    steps = thread.steps.values()
    known = {step.name for step in steps if step.kind in ("tool", "hook")}
    known |= {name for step in steps for name in step.path}
    if team:
        known |= {part.name for _, part in team.walk()} | {tool.name for tool in team.all_tools()}
    for name in names - known:
        raise InvalidInput(
            f"`live` names {name!r}, which is no tool or agent. {suggest(name, known)}"
        )
    return names


async def fork(
    parent: Journal,
    index: int,
    output: Any,
    live: frozenset[str],
    thread_id: str | None,
    redact: Redact | None = None,
) -> str:
    chosen = step_at(parent, index)
    step = chosen._recorded
    records = await parent.read(0, parent.seq)
    cut = next(i for i, r in enumerate(records) if (r.key, r.kind) == (step.key, "started"))
    kept = _without_unfinished(records[:cut])
    await parent.load()

    child, row = Journal(parent.store, thread_id or uuid.uuid4().hex[:20]), parent.row
    child.redact = redact
    replacement = None
    if output is not UNCHANGED:
        replacement = edited_output(parent.thread, step, output, child)
    columns = NewThread(
        team=row.team,
        user_id=row.user_id,
        title=row.title,
        origin=row.origin,
        parent=row.id,
        named=int(thread_id is not None),
    )
    async with child.locked(columns):
        if child.seq:
            raise InvalidInput(f"There is already a thread {child.thread.id!r}.")
        first_try = cast(StepStarted, records[cut].body)
        for record in kept:
            child.add_record(dataclasses.replace(record, seq=0))
        forked = ThreadForked(parent=row.id, step=chosen.index, live=sorted(live))
        add_known_calls(forked, parent.thread, child.thread, records)
        if replacement is None and chosen.has_raised:
            retry_failed_calls(forked, step.name)
        bodies = [*(record.body for record in kept), first_try, forked]
        for name in blobs_used(bodies):  # a later run's files stay behind
            child.keep(parent.blobs[name], name)
        child.add(child.thread.run.key, forked)
        if replacement is not None:
            child.add(step.key, _as_edited(first_try))
            child.add(step.key, replacement)
        child.release("running")  # with no runner, so it reads `interrupted`
    for (number, name), guest in list(parent.store.guests.items()):
        if number == row.number:
            parent.store.guests[child.row.number, name] = guest
    return child.thread.id


def _without_unfinished(records: list[Record]) -> list[Record]:
    """Leave out the steps of the open run that were in progress at the cut. They run again."""
    in_progress: dict[str, int] = {}
    for place, record in enumerate(records):
        if record.kind == "started":
            in_progress[record.key] = place
        elif record.kind == "finished":
            in_progress.pop(record.key, None)
        elif record.kind in ("ended", "continued", "run"):  # those were cut off, and stay in doubt
            in_progress.clear()
    dropped = set(in_progress.values())
    return [record for place, record in enumerate(records) if place not in dropped]


def _as_edited(started: StepStarted) -> StepStarted:
    edited = dataclasses.replace(started, edited=True)
    if isinstance(edited, CallStarted):
        edited.carried = False
    return edited
