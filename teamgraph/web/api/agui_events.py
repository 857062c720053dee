"""A run's events, in the terms of AG-UI."""

from collections.abc import Iterator
from typing import Any

from ag_ui import core as ag

from teamgraph.state import events
from teamgraph.state.events import Event
from teamgraph.state.requirements import Requirement
from teamgraph.state.results import RunResult
from teamgraph.state.values import Json, to_json
from teamgraph.views.agui_lookup import ThreadLookup

AgEvents = Iterator[ag.BaseEvent]


class Translator:
    """Translates one stream, and ends each message, call and sub-agent that it starts.

    The answer, and what the outer lead does, belong to the run itself. The rest belongs to the
    sub-agent that stands for a member's turn.
    """

    def __init__(self, given: ag.RunAgentInput, thread: ThreadLookup) -> None:
        self._ids: Json = {"thread_id": given.thread_id, "run_id": given.run_id}
        self._thread = thread
        self._subagents: list[str] = []
        """The ids of those that have started and not ended, in order."""
        self._messages: dict[str, Json] = {}
        """The ids of each open message, by step."""
        self._calls: set[str] = set()

    def begin(self) -> list[ag.BaseEvent]:
        return [ag.RunStartedEvent(**self._ids)]

    def translate(self, event: Event) -> list[ag.BaseEvent]:
        return list(self._translate(event))

    def _translate(self, event: Event) -> AgEvents:
        match event:
            case events.Content():
                yield from self._piece(event)
            case events.Text() if event.step in self._messages:
                ids = self._messages.pop(event.step)
                yield ag.TextMessageEndEvent(**ids)
                if event.type == "discarded":
                    yield ag.CustomEvent(name="discarded", value={"messageId": ids["message_id"]})
            case events.MemberStarted():
                yield from self._enter(event.turn)
            case events.MemberCompleted():
                yield from self._leave(event)
            case events.ToolStarted():
                yield from self._call(event.step, event.tool, event.arguments)
            case events.ToolCompleted():
                yield from self._call(event.step, event.tool, event.arguments)
                ids = self._call_ids(event.step)
                message_id = f"{ids['tool_call_id']}:result"
                yield ag.ToolCallResultEvent(message_id=message_id, content=event.output, **ids)
            case events.ToolProgress() | events.MapProgress():
                yield ag.CustomEvent(name=event.type, value=event.to_dict())
            case events.PlanUpdated():
                yield ag.CustomEvent(name="plan", value=event.tasks)
            case events.RunEnded():
                yield from self._end(event.result)
            case events.RunFailure():
                yield ag.RunErrorEvent(message=event.error, code="RunFailed")

    def _enter(self, id: str | None) -> AgEvents:
        """Start a sub-agent. One that began before a pause has no event of its own here."""
        if id is None or id in self._subagents:
            return
        subagent = self._thread.subagent(id)
        yield from self._enter(subagent.parent_id)
        self._subagents.append(id)
        yield ag.SubagentStartedEvent(
            subagent_run_id=id,
            name=subagent.name,
            description=subagent.task,
            parent_subagent_run_id=subagent.parent_id,
        )

    def _leave(self, event: events.MemberCompleted) -> AgEvents:
        yield from self._enter(event.turn)
        yield from self._close_messages(f"{event.turn}/")
        self._subagents.remove(event.turn)
        response = event.response
        if response.status in ("failed", "skipped"):
            reason = response.error or response.status
            yield ag.SubagentErrorEvent(
                subagent_run_id=event.turn, message=reason, code=response.status
            )
        else:
            yield ag.SubagentFinishedEvent(subagent_run_id=event.turn, result=response.content)

    def _piece(self, event: events.Content) -> AgEvents:
        if event.step not in self._messages:
            subagent_id = None
            if event.level != "content":
                subagent_id = self._thread.subagent_id_of(event.step)
            yield from self._enter(subagent_id)
            ids = self._messages[event.step] = {
                "message_id": f"{event.run_id}:{event.seq}",
                "subagent_run_id": subagent_id,
            }
            yield ag.TextMessageStartEvent(role="assistant", name=event.path[-1], **ids)
        yield ag.TextMessageContentEvent(delta=event.content, **self._messages[event.step])

    def _close_messages(self, inside: str = "") -> AgEvents:
        for step in [step for step in self._messages if step.startswith(inside)]:
            yield ag.TextMessageEndEvent(**self._messages.pop(step))

    def _call_ids(self, step: str) -> Json:
        return {
            "tool_call_id": f"call:{step}",
            "subagent_run_id": self._thread.subagent_id_of(step),
        }

    def _call(self, step: str, tool: str, arguments: Json) -> AgEvents:
        """Announce a call once. One that waited for a decision came with its interrupt."""
        yield from self._enter(self._thread.subagent_id_of(step))
        if step not in self._calls and not self._thread.had_requirement(step):
            self._calls.add(step)
            ids = self._call_ids(step)
            yield ag.ToolCallStartEvent(tool_call_name=tool, **ids)
            yield ag.ToolCallArgsEvent(delta=to_json(arguments), **ids)
            yield ag.ToolCallEndEvent(**ids)

    def _end(self, result: RunResult) -> AgEvents:
        yield from self._close_messages()
        interrupts = []
        for requirement in result.requirements:
            call_ids: Json = {}
            step = self._thread.step_of(requirement)
            if step and requirement.tool:
                yield from self._call(step, requirement.tool, requirement.arguments)
                call_ids = self._call_ids(step)
            interrupts.append(_interrupt(requirement, call_ids))
        for key in reversed(self._subagents):
            if interrupts:
                paused = ag.SubagentFinishedSuspendedOutcome()
                yield ag.SubagentFinishedEvent(subagent_run_id=key, outcome=paused)
            else:
                reason = result.stop_reason or result.status
                yield ag.SubagentErrorEvent(subagent_run_id=key, message=reason, code=result.status)
        if result.files:
            yield ag.CustomEvent(name="files", value=[file.to_dict() for file in result.files])
        yield ag.StateSnapshotEvent(snapshot=result.state)
        answer = None
        outcome: Any = ag.RunFinishedCancelledOutcome()
        if result.status == "completed":
            answer, outcome = result.content, ag.RunFinishedSuccessOutcome()
        elif interrupts:
            outcome = ag.RunFinishedInterruptOutcome(interrupts=interrupts)
        yield ag.RunFinishedEvent(outcome=outcome, result=answer, **self._ids)


def _interrupt(requirement: Requirement, call_ids: Json) -> ag.Interrupt:
    if requirement.kind in ("input", "external"):
        reason, schema = "input_required", _answer_schema(requirement)
    elif call_ids:
        reason, schema = "tool_call", _consent_schema(requirement)
    else:
        reason, schema = "confirmation", _consent_schema(requirement)
    described = requirement.to_dict()
    return ag.Interrupt(
        id=requirement.id,
        reason=reason,
        message=requirement.message,
        response_schema=schema,
        expires_at=described["expires_at"],
        metadata={"requirement": described},
        **call_ids,
    )


def _answer_schema(requirement: Requirement) -> Json:
    if requirement.fields:
        return {"type": "object", "properties": requirement.fields}
    if requirement.tool:
        return {}
    return {"type": "string"}


def _consent_schema(requirement: Requirement) -> Json:
    properties: Json = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}
    if requirement.kind == "limit":
        properties["extend"] = {"type": "object"}
    else:
        properties["editedArgs"] = {"type": "object"}
    if "answer" in requirement.actions:
        return {"type": "object", "properties": properties | {"result": {}}}
    return {"type": "object", "properties": properties, "required": ["approved"]}
