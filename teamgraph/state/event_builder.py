"""From records to events. A live stream and a later reader both get theirs here."""

import re
from collections.abc import Iterator
from typing import Any

from teamgraph.state import events
from teamgraph.state.events import Event, Level
from teamgraph.state.keys import parent
from teamgraph.state.records import Record
from teamgraph.state.reducer import ThreadState
from teamgraph.state.run_results import Parse, response_of, result_of
from teamgraph.state.tree import RecordedStep, Run, Turn
from teamgraph.state.values import USER, Json, storable

STRIDE = 1_000_000
"""An event's `seq` is its record's times this, plus its place after that record."""

_STEP_OF_A_PLAN = re.compile(r"\n\s*\n|\n(?=\s*(?:\d+[.)]|[-*])\s)")


def numbered(told: list[Event], seq: int) -> list[Event]:
    for place, event in enumerate(told):
        event.seq = seq * STRIDE + place
    return told


def level_of(turn: Turn) -> Level:
    """What the outer team and its lead do is `team`; the rest happens inside members."""
    outer = turn.team is None or (turn.team.team is None and turn.terms.get("lead"))
    return "team" if outer else "all"


def board_of(thread: ThreadState, lead: Turn) -> list[Json]:
    """A lead's tasks, each with its status."""

    def status(key: str) -> str:
        slot = thread.slots.get(key)
        if slot and slot.outcome:
            return slot.outcome.status
        return "running" if slot and slot.turns[0].started_at else "waiting"

    return [
        {"id": name, "status": status(task["slot"])}
        | {k: v for k, v in task.items() if k != "slot"}
        for name, task in lead.board["tasks"].items()
    ]


def ending_event(run: Run, thread_id: str, parse: Parse) -> events.RunEnded | events.RunFailure:
    assert run.ending
    if run.status == "failed":
        return events.RunFailure(path=run.root.path, error=run.ending["reason"], level="content")
    kind: Any = f"run_{run.status}"
    result = result_of(run, thread_id, parse)
    return events.RunEnded(type=kind, path=run.root.path, result=result, level="content")


class Narrator:
    """Tells each record, just after it is folded in. Each `_tell_<kind>` tells one kind.

    Events hold copies, so that a reader who changes one cannot change the thread.
    """

    def __init__(self, thread: ThreadState, parse: Parse) -> None:
        self._thread = thread
        self._parse = parse
        self._announced = {key for key, turn in thread.turns.items() if turn.started_at}
        self._decisions: list[Json] = []

    def tell(self, record: Record) -> list[Event]:
        tell = getattr(self, f"_tell_{record.kind}", None)
        told: list[Event] = list(tell(record.key, record.body)) if tell else []
        for event in told:
            event.thread_id, event.run_id = self._thread.id, self._thread.run.id
        return told

    def _tell_run(self, key: str, body: Json) -> Iterator[Event]:
        files = [file["name"] for file in body.get("files", ())]
        yield events.RunStarted(path=(body["team"],), task=body["task"], files=files)

    def _tell_decision(self, key: str, body: Json) -> Iterator[Event]:
        self._decisions.append(storable(body))
        return iter(())

    def _tell_continued(self, key: str, body: Json) -> Iterator[Event]:
        decisions, self._decisions = self._decisions, []
        yield events.RunContinued(path=self._thread.run.root.path, decisions=decisions)

    def _tell_ended(self, key: str, body: Json) -> Iterator[Event]:
        yield ending_event(self._thread.run, self._thread.id, self._parse)

    def _tell_turn(self, key: str, body: Json) -> Iterator[Event]:
        if body.get("sender", USER) != USER:
            turn = self._thread.turns[key]
            yield _handoff(turn, body["sender"], turn.member, turn.task)

    def _tell_outcome(self, key: str, body: Json) -> Iterator[Event]:
        turn = self._thread.turns[key]
        if turn.team is None or turn.outcome is None:
            return
        if not turn.terms.get("lead"):
            response = response_of(turn, self._parse)
            yield events.MemberCompleted(
                path=turn.path,
                member=turn.member,
                response=response,
                turn=key,
                level=level_of(turn.team),
            )
        if body.get("to") == USER:
            yield _handoff(turn, turn.member, USER, turn.outcome.content)
        if turn.slot and turn.slot.outcome and "label" in turn.slot.terms:
            yield from self._tell_plan(parent(turn.slot.key), body)

    def _tell_plan(self, key: str, body: Json) -> Iterator[Event]:
        lead = self._thread.turns[key]
        tasks = board_of(self._thread, lead)
        yield events.PlanUpdated(path=lead.path, tasks=tasks, level=level_of(lead))

    def _tell_started(self, key: str, body: Json) -> Iterator[Event]:
        effect = self._thread.effects[key]
        for turn in reversed(list(effect.turn.upward())):
            if turn.team and turn.key not in self._announced and not turn.terms.get("lead"):
                self._announced.add(turn.key)
                yield events.MemberStarted(
                    path=turn.path,
                    member=turn.member,
                    task=turn.task,
                    turn=turn.key,
                    level=level_of(turn.team),
                )
        where = _where(effect)
        if effect.kind == "tool":
            yield events.ToolStarted(
                tool=body["name"], arguments=storable(body["arguments"]), step=key, **where
            )
        elif effect.kind == "reasoning":
            yield events.Reasoning(type="reasoning_started", step=key, **where)
        elif effect.kind in ("hook", "memory"):
            yield _activity(effect, "started")

    def _tell_finished(self, key: str, body: Json) -> Iterator[Event]:
        effect = self._thread.effects[key]
        if effect.kind in ("hook", "memory"):
            yield _activity(effect, "completed")
        elif "error" in body:
            return
        elif effect.kind == "tool":
            yield from self._tell_answered(key, body)
        elif effect.kind == "reasoning":
            yield from _reasoning(effect, body["text"])
        elif effect.kind == "model":
            if "reasoning" in body:
                yield events.Reasoning(type="reasoning_started", step=key, **_where(effect))
                yield from _reasoning(effect, body["reasoning"])
            if body.get("text") and (audience := effect.input.get("audience")) != "nobody":
                level: Level = "team" if audience == "user" else level_of(effect.turn)
                yield events.Text(
                    type="content_completed",
                    path=effect.turn.path,
                    text=body["text"],
                    step=key,
                    level=level,
                )

    def _tell_answered(self, key: str, body: Json) -> Iterator[Event]:
        if body.get("control") and not body.get("failed"):
            return
        call, turn = self._thread.calls[key], self._thread.turns[parent(key)]
        yield events.ToolCompleted(
            path=turn.path,
            tool=call.name,
            arguments=storable(call.effect.input["arguments"] if call.effect else call.arguments)
            or {},
            output=body["result"],
            failed=call.failed,
            step=key,
            level=level_of(turn),
        )

    def _tell_requirement(self, key: str, body: Json) -> Iterator[Event]:
        requirement = self._thread.run.asks[key, body["kind"]].requirement
        yield events.Required(path=requirement.path, requirement=requirement)


def _where(effect: RecordedStep) -> Json:
    return {"path": effect.turn.path, "level": level_of(effect.turn)}


def _handoff(turn: Turn, sender: str, to: str, task: str) -> Event:
    assert turn.team
    path, level = (*turn.team.path, sender), level_of(turn.team)
    return events.Handoff(path=path, sender=sender, to=to, task=task, turn=turn.key, level=level)


def _activity(effect: RecordedStep, moment: str) -> Event:
    kind: Any = f"{effect.kind}_{moment}"
    return events.Activity(type=kind, name=effect.input["name"], **_where(effect))


def _reasoning(effect: RecordedStep, text: str) -> Iterator[Event]:
    where: Json = _where(effect) | {"step": effect.key}
    for step in filter(None, map(str.strip, _STEP_OF_A_PLAN.split(text))):
        yield events.Reasoning(type="reasoning_step", text=step, **where)
    yield events.Reasoning(type="reasoning_completed", text=text, **where)
