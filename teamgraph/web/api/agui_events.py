"""A run's events, in the terms of AG-UI."""

from collections.abc import Iterator
from typing import Any

from ag_ui import core as ag

from teamgraph.checkpoints.journal import Journal
from teamgraph.state import events
from teamgraph.state.events import Event
from teamgraph.state.requirements import Requirement
from teamgraph.state.results import RunResult
from teamgraph.state.tree import Turn
from teamgraph.state.values import Json, to_json

Told = Iterator[ag.BaseEvent]


class Translator:
    """Keeps the protocol's brackets: whatever one stream opens, it closes.

    The answer, and what the outer lead does, belong to the run itself. The rest belongs to the
    sub-agent that stands for a member's turn. `journal` must be kept up to date.
    """

    def __init__(self, given: ag.RunAgentInput, journal: Journal) -> None:
        self._ids: Json = {"thread_id": given.thread_id, "run_id": given.run_id}
        self._journal = journal
        self._agents: dict[str, Turn] = {}
        self._messages: dict[str, Json] = {}
        """The ids of each open message, by step."""
        self._calls: set[str] = set()

    def begin(self) -> list[ag.BaseEvent]:
        return [ag.RunStartedEvent(**self._ids)]

    def translate(self, event: Event) -> list[ag.BaseEvent]:
        return list(self._translate(event))

    def _translate(self, event: Event) -> Told:
        match event:
            case events.Content():
                yield from self._piece(event)
            case events.Text() if ids := self._messages.pop(event.step, None):
                yield ag.TextMessageEndEvent(**ids)
                if event.type == "discarded":
                    yield ag.CustomEvent(name="discarded", value={"messageId": ids["message_id"]})
            case events.MemberStarted():
                yield from self._enter(self._journal.thread.turns[event.turn])
            case events.MemberCompleted():
                yield from self._leave(event)
            case events.ToolStarted():
                yield from self._call(event.step, event.tool, event.arguments)
            case events.ToolCompleted():
                yield from self._call(event.step, event.tool, event.arguments)
                ids = self._call_ids(event.step)
                message_id = f"{ids['tool_call_id']}:result"
                yield ag.ToolCallResultEvent(message_id=message_id, content=event.output, **ids)
            case events.PlanUpdated():
                yield ag.CustomEvent(name="plan", value=event.tasks)
            case events.RunEnded():
                yield from self._end(event.result)
            case events.RunFailure():
                yield ag.RunErrorEvent(message=event.error, code="RunFailed")

    def _member_of(self, step: str) -> Turn | None:
        """The member's turn that a step is in. A nested lead's steps are its team's."""
        turn = self._journal.thread.turns.get(step.rpartition("/")[0])
        return _member_around(turn)

    def _enter(self, turn: Turn | None) -> Told:
        """Also for a turn that began before a pause, and so has no event of its own here."""
        if turn and turn.key not in self._agents:
            yield from self._enter(outer := _member_around(turn.team))
            self._agents[turn.key] = turn
            yield ag.SubagentStartedEvent(
                subagent_run_id=turn.key,
                name=turn.member,
                description=turn.task,
                parent_subagent_run_id=outer.key if outer else None,
            )

    def _leave(self, event: events.MemberCompleted) -> Told:
        yield from self._enter(self._journal.thread.turns[event.turn])
        yield from self._close_messages(f"{event.turn}/")
        del self._agents[event.turn]
        response = event.response
        if response.status in ("failed", "skipped"):
            reason = response.error or response.status
            yield ag.SubagentErrorEvent(
                subagent_run_id=event.turn, message=reason, code=response.status
            )
        else:
            yield ag.SubagentFinishedEvent(subagent_run_id=event.turn, result=response.content)

    def _piece(self, event: events.Content) -> Told:
        if event.step not in self._messages:
            member = None if event.level == "content" else self._member_of(event.step)
            yield from self._enter(member)
            ids = self._messages[event.step] = {
                "message_id": f"{event.run_id}:{event.seq}",
                "subagent_run_id": member and member.key,
            }
            yield ag.TextMessageStartEvent(role="assistant", name=event.path[-1], **ids)
        yield ag.TextMessageContentEvent(delta=event.content, **self._messages[event.step])

    def _close_messages(self, inside: str = "") -> Told:
        for step in [step for step in self._messages if step.startswith(inside)]:
            yield ag.TextMessageEndEvent(**self._messages.pop(step))

    def _call_ids(self, step: str) -> Json:
        member = self._member_of(step)
        return {"tool_call_id": f"call:{step}", "subagent_run_id": member and member.key}

    def _call(self, step: str, tool: str, arguments: Json) -> Told:
        """A call that was asked about has been told already, with its interrupt."""
        yield from self._enter(self._member_of(step))
        was_asked = any(ask.key == step for ask in self._journal.thread.decided.values())
        if step not in self._calls and not was_asked:
            self._calls.add(step)
            ids = self._call_ids(step)
            yield ag.ToolCallStartEvent(tool_call_name=tool, **ids)
            yield ag.ToolCallArgsEvent(delta=to_json(arguments), **ids)
            yield ag.ToolCallEndEvent(**ids)

    def _end(self, result: RunResult) -> Told:
        yield from self._close_messages()
        steps = {ask.requirement.id: ask.key for ask in self._journal.thread.run.asks.values()}
        interrupts = []
        for requirement in result.requirements:
            step = steps.get(requirement.id) if requirement.tool else None
            if step and requirement.tool:
                yield from self._call(step, requirement.tool, requirement.arguments)
            interrupts.append(_interrupt(requirement, self._call_ids(step) if step else {}))
        for key in reversed(self._agents):
            if interrupts:
                paused = ag.SubagentFinishedSuspendedOutcome()
                yield ag.SubagentFinishedEvent(subagent_run_id=key, outcome=paused)
            else:
                reason = result.stop_reason or result.status
                yield ag.SubagentErrorEvent(subagent_run_id=key, message=reason, code=result.status)
        yield ag.StateSnapshotEvent(snapshot=result.state)
        outcome: Any = ag.RunFinishedCancelledOutcome()
        if result.status == "completed":
            outcome = ag.RunFinishedSuccessOutcome()
        elif interrupts:
            outcome = ag.RunFinishedInterruptOutcome(interrupts=interrupts)
        answer = result.content if result.status == "completed" else None
        yield ag.RunFinishedEvent(outcome=outcome, result=answer, **self._ids)


def _member_around(turn: Turn | None) -> Turn | None:
    return (
        next((t for t in turn.upward() if t.team and not t.terms.get("lead")), None)
        if turn
        else None
    )


def _interrupt(requirement: Requirement, ids: Json) -> ag.Interrupt:
    is_answer = requirement.kind in ("input", "external")
    return ag.Interrupt(
        id=requirement.id,
        reason="input_required" if is_answer else "tool_call" if ids else "confirmation",
        message=requirement.message,
        response_schema=_answer_schema(requirement) if is_answer else _consent_schema(requirement),
        expires_at=requirement.to_dict()["expires_at"],
        metadata={"requirement": requirement.to_dict()},
        **ids,
    )


def _answer_schema(requirement: Requirement) -> Json:
    if requirement.fields:
        return {"type": "object", "properties": requirement.fields}
    return {} if requirement.tool else {"type": "string"}


def _consent_schema(requirement: Requirement) -> Json:
    properties: Json = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}
    properties["extend" if requirement.kind == "limit" else "editedArgs"] = {"type": "object"}
    if requirement.kind == "uncertain":
        return {"type": "object", "properties": properties | {"result": {}}}
    return {"type": "object", "properties": properties, "required": ["approved"]}
