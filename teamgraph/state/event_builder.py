"""From records to events. A live stream and a later reader both get theirs here."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

from teamgraph.state import events, records
from teamgraph.state.codec import to_plain
from teamgraph.state.events import Event, Level
from teamgraph.state.keys import Key
from teamgraph.state.outputs import Parse, item_label
from teamgraph.state.records import Record
from teamgraph.state.run_results import response_of, result_of
from teamgraph.state.stored_files import OpenFile
from teamgraph.state.tree import RecordedStep, Run, ThreadState, Turn
from teamgraph.state.typed_dicts import PlanTask, RecordedDecision
from teamgraph.state.values import USER, clip, storable

STRIDE = 1_000_000
"""An event's `seq` is its record's times this, plus its place after that record."""

_MOST_OUTPUT_BYTES = 2**20
"""Of a tool's result in its event. Its step has it all."""
_STEP_OF_A_PLAN = re.compile(r"\n\s*\n|\n(?=\s*(?:\d+[.)]|[-*])\s)")


def numbered(built: list[Event], seq: int) -> list[Event]:
    for place, event in enumerate(built):
        event.seq = seq * STRIDE + place
    return built


def level_of(turn: Turn) -> Level:
    """What the outer team and its lead do is `team`; the rest happens inside members."""
    if turn.team is None:
        return "team"
    is_outer_lead = turn.team.team is None and turn.opened.lead
    return "team" if is_outer_lead else "all"


def board_of(thread: ThreadState, lead: Turn) -> list[PlanTask]:
    """A lead's tasks, each with its status."""
    tasks = lead.board.tasks if lead.board else {}
    return [
        {
            "id": name,
            "status": _task_status(thread, task),
            "member": task.member,
            "task": task.task,
            "depends_on": list(task.depends_on),
        }
        for name, task in tasks.items()
    ]


def _task_status(thread: ThreadState, task: records.BoardTask) -> str:
    delegation = thread.delegations.get(task.slot) if task.slot else None
    if delegation is None:
        return "waiting"
    if delegation.outcome:
        return delegation.outcome.status
    return "running" if delegation.turns[0].started_at else "waiting"


def ending_event(
    run: Run, thread_id: str, parse: Parse, open_file: OpenFile
) -> events.RunEnded | events.RunFailure:
    assert run.ended
    path = run.root.path
    if run.status == "failed":
        return events.RunFailure(path=path, error=run.ended.reason or "", level="content")
    kind: Any = f"run_{run.status}"
    result = result_of(run, thread_id, parse, open_file)
    return events.RunEnded(type=kind, path=path, result=result, level="content")


class EventBuilder:
    """Gives the events of each record, just after it is reduced.

    Events hold copies, so that a reader who changes one cannot change the thread.
    """

    def __init__(self, thread: ThreadState, parse: Parse, open_file: OpenFile) -> None:
        self._thread = thread
        self._parse = parse
        self._open_file = open_file
        turns = thread.of_latest_runs(thread.turns, len(thread.runs))
        self._announced = {turn.key for turn in turns if turn.started_at}
        self._decisions: list[RecordedDecision] = []

    def events_of(self, record: Record) -> list[Event]:
        built = list(self._build(record.key, record.body))
        for event in built:
            event.thread_id, event.run_id = self._thread.id, self._thread.run.id
            if isinstance(event, events.NotableEvent):
                event.at = datetime.fromtimestamp(record.at, UTC)
        return built

    def _build(self, key: Key, body: records.Body) -> Iterator[Event]:
        thread = self._thread
        match body:
            case records.RunOpened():
                yield _run_started(thread, body)
            case records.MessageReceived(opened=opened):
                yield events.MessageReceived(
                    path=(opened.team,),
                    message_id=opened.id,
                    how=body.how,
                    replaces=body.replaces,
                    text=opened.task,
                    files=[file["name"] for file in opened.files],
                )
            case records.MessageRead():
                yield events.MessageRead(path=thread.turns[key].path, message_id=body.id)
            case records.RunResumed():
                decisions, self._decisions = self._decisions, []
                yield events.RunContinued(path=thread.run.root.path, decisions=decisions)
            case records.RunEnded():
                yield ending_event(thread.run, thread.id, self._parse, self._open_file)
            case records.TurnOpened(sender=str(sender)) if sender != USER:
                turn = thread.turns[key]
                yield _handoff(turn, sender, turn.member, turn.task)
            case records.TurnEnded():
                yield from self._turn_ended(thread.turns[key], body)
            case records.BoardChanged():
                yield self._board(thread.turns[key])
            case records.TextFinished() | records.StepFailed():
                yield from _step_finished(thread.steps[key], body)
            case records.ToolFinished() if key in thread.calls:
                yield self._call_completed(key)
            case records.CallAnswered() if body.failed or not body.control:
                yield self._call_completed(key)
            case records.RequirementOpened():
                requirement = thread.requirements[body.id].requirement
                yield events.Required(path=requirement.path, requirement=requirement)
            case records.RequirementDecided():
                self._decisions.append(storable(to_plain(body)))
                if body.action == "expire":
                    requirement = thread.requirements[body.id].requirement
                    yield events.Expired(path=requirement.path, requirement=requirement)
            case _ if body.kind == "started":
                yield from self._members_started(thread.steps[key].turn)
                yield from _step_started(thread.steps[key])

    def _turn_ended(self, turn: Turn, ended: records.TurnEnded) -> Iterator[Event]:
        delegation = turn.delegation
        if turn.team is None or turn.outcome is None or delegation is None:
            return
        if turn.opened.aside:
            text, error = turn.outcome.content, turn.outcome.error
            yield events.MessageAnswered(path=turn.path, text=text, error=error, turn=turn.key)
        elif not turn.opened.lead:
            yield events.MemberCompleted(
                path=turn.path,
                member=turn.member,
                response=response_of(turn, self._parse),
                turn=turn.key,
                level=level_of(turn.team),
            )
        if delegation.outcome and delegation.opened.is_item:
            yield _map_progress(turn.team, delegation.opened.task)
        if ended.to == USER:
            yield _handoff(turn, turn.member, USER, turn.outcome.content)
        if delegation.outcome and delegation.opened.label:
            yield self._board(self._thread.turns[delegation.key.parent])

    def _board(self, lead: Turn) -> Event:
        tasks = board_of(self._thread, lead)
        return events.PlanUpdated(path=lead.path, tasks=tasks, level=level_of(lead))

    def _members_started(self, innermost: Turn) -> Iterator[Event]:
        """A member starts with its first step, and so does each nested team around it."""
        for turn in reversed(list(innermost.upward())):
            is_member = not (turn.opened.lead or turn.opened.aside)
            if turn.team and turn.key not in self._announced and is_member:
                self._announced.add(turn.key)
                yield events.MemberStarted(
                    path=turn.path,
                    member=turn.member,
                    task=turn.task,
                    turn=turn.key,
                    level=level_of(turn.team),
                )

    def _call_completed(self, key: Key) -> Event:
        call, turn = self._thread.calls[key], self._thread.turns[key.parent]
        arguments = call.started.arguments if call.started else call.arguments
        return events.ToolCompleted(
            path=turn.path,
            tool=call.name,
            arguments=storable(arguments or {}),
            output=clip(call.result or "", _MOST_OUTPUT_BYTES),
            files=[*map(self._open_file, call.files)],
            failed=call.failed,
            step=key,
            level=level_of(turn),
        )


def _step_started(step: RecordedStep) -> Iterator[Event]:
    path, level = step.turn.path, level_of(step.turn)
    if isinstance(step.started, records.ToolStarted):
        arguments = storable(step.started.arguments)
        yield events.ToolStarted(
            path=path, tool=step.name, arguments=arguments, step=step.key, level=level
        )
    elif step.kind == "reasoning":
        yield _reasoning(step, "reasoning_started")
    elif step.kind in ("hook", "memory"):
        yield _activity(step, "started")


def _step_finished(
    step: RecordedStep, output: records.TextFinished | records.StepFailed
) -> Iterator[Event]:
    started = step.started
    if step.kind in ("hook", "memory"):
        yield _activity(step, "completed")
    if isinstance(output, records.StepFailed) or not isinstance(started, records.ModelStarted):
        return
    if started.step_kind == "reasoning":
        yield from _whole_reasoning(step, output.text or "")
        return
    if output.reasoning:
        yield _reasoning(step, "reasoning_started")
        yield from _whole_reasoning(step, output.reasoning)
    if output.text and started.audience != "nobody":
        level: Level = "team" if started.audience == "user" else level_of(step.turn)
        yield events.Text(
            type="content_completed",
            path=step.turn.path,
            text=output.text,
            step=step.key,
            level=level,
        )


def _run_started(thread: ThreadState, opened: records.RunOpened) -> Event:
    files = [file["name"] for file in opened.files]
    started = events.RunStarted(path=(opened.team,), task=opened.task, files=files)
    if opened.replaces:
        started.replaces, started.kept = thread.turns[opened.replaces].run.id, len(opened.kept)
    return started


def _map_progress(team: Turn, item: str) -> Event:
    total = len(team.delegations)
    done = total - len(team.open)
    return events.MapProgress(
        path=team.path, item=item_label(item), done=done, total=total, turn=team.key
    )


def _handoff(turn: Turn, sender: str, to: str, task: str) -> Event:
    assert turn.team
    path, level = (*turn.team.path, sender), level_of(turn.team)
    return events.Handoff(path=path, sender=sender, to=to, task=task, turn=turn.key, level=level)


def _activity(step: RecordedStep, moment: Literal["started", "completed"]) -> Event:
    kind: Any = f"{step.kind}_{moment}"
    turn = step.turn
    return events.Activity(type=kind, path=turn.path, name=step.name, level=level_of(turn))


def _whole_reasoning(step: RecordedStep, text: str) -> Iterator[Event]:
    for part in _STEP_OF_A_PLAN.split(text):
        if part.strip():
            yield _reasoning(step, "reasoning_step", part.strip())
    yield _reasoning(step, "reasoning_completed", text)


def _reasoning(
    step: RecordedStep,
    kind: Literal["reasoning_started", "reasoning_step", "reasoning_completed"],
    text: str = "",
) -> Event:
    turn = step.turn
    return events.Reasoning(
        type=kind, path=turn.path, text=text, step=step.key, level=level_of(turn)
    )
