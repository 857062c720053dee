"""The AG-UI endpoint: from the protocol's input to a run."""

from collections.abc import AsyncGenerator
from typing import Any

from ag_ui import core as ag
from starlette.requests import Request
from starlette.responses import Response

from teamgraph.errors import TeamGraphError
from teamgraph.state.requirements import Requirement
from teamgraph.state.values import Json
from teamgraph.web.api.agui_events import Translator
from teamgraph.web.api.bodies import blaming, read_body
from teamgraph.web.conversation import Conversation
from teamgraph.web.problems import Problem
from teamgraph.web.runner import Job
from teamgraph.web.site import Visitor, team_at
from teamgraph.web.streams import event_stream, frame


async def run_agent(request: Request) -> Response:
    """Run a team over AG-UI. Requirements are interrupts, and members are sub-agents."""
    visitor, listed = Visitor.of(request), await team_at(request)
    given = await read_body(request, ag.RunAgentInput)
    with blaming("threadId"):
        thread = await visitor.find(listed, given.thread_id)
    state = given.state if isinstance(given.state, dict) else None
    if given.resume:
        thread = thread or await visitor.thread(given.thread_id, listed.name)
        with blaming("resume"):
            job = await thread.decide(await _decisions(thread, given.resume), state=state)
    else:
        # A retry of the request that began the thread must give the same task again.
        is_first = thread is None or (await thread.read()).thread.runs[0].id == given.run_id
        task = _task(given, is_new=is_first)
        with blaming("messages"):
            job = await visitor.start(
                listed, task, given.thread_id, run_id=given.run_id, state=state
            )
    thread = await visitor.thread(given.thread_id, listed.name)
    frames = _frames(job, thread, Translator(given, thread.journal))
    return event_stream(frames, on_close=lambda: visitor.site.runner.stop(job))


async def _frames(
    job: Job, thread: Conversation, translator: Translator
) -> AsyncGenerator[bytes, None]:
    def encoded(told: list[ag.BaseEvent]) -> bytes:
        return b"".join(frame(e.model_dump_json(by_alias=True, exclude_none=True)) for e in told)

    yield encoded(translator.begin())
    try:
        async for event in job.events():
            if event.type != "content":
                await thread.read()
            yield encoded(translator.translate(event))
    except TeamGraphError as error:
        yield encoded([ag.RunErrorEvent(message=str(error), code=type(error).__name__)])


def _task(given: ag.RunAgentInput, *, is_new: bool) -> list[Json] | str:
    """A thread knows its own past, so takes only what the user has said since."""
    said = [m for m in given.messages if not getattr(m, "subagent_run_id", None)]
    if not said or said[-1].role != "user":
        raise Problem(400, "messages: The last one must be the user's.", field="messages")
    if not is_new:
        said = said[max((i + 1 for i, m in enumerate(said) if m.role != "user"), default=-1) :]
    messages = [
        {"role": message.role, "content": _content(message.content)}
        for message in said
        if message.role in ("system", "developer", "user", "assistant") and message.content
    ]
    context = "\n".join(f"{item.description}: {item.value}" for item in given.context or ())
    about = [{"role": "system", "content": context}] if context else []
    return [*messages[:-1], *about, *messages[-1:]] or ""


def _content(content: Any) -> str | list[Json]:
    return content if isinstance(content, str) else [_block(part) for part in content]


def _block(part: Any) -> Json:
    """A part of a message, as LangChain's content block."""
    if part.type == "text":
        return {"type": "text", "text": part.text}
    where = {"data": "base64", "url": "url"}.get(part.source.type)
    if where is None:
        raise Problem(400, "messages: A file must be given as data or by URL.", field="messages")
    kind = "file" if part.type == "document" else part.type
    return {"type": kind, where: part.source.value, "mime_type": part.source.mime_type}


async def _decisions(thread: Conversation, entries: list[ag.ResumeEntry]) -> list[Json]:
    waiting = {r.id: r for r in (await thread.read()).thread.run.requirements}
    return [_decision(waiting.get(e.interrupt_id), e) | {"id": e.interrupt_id} for e in entries]


def _decision(requirement: Requirement | None, entry: ag.ResumeEntry) -> Json:
    """Only a plain yes approves. The run refuses an entry whose requirement is not open."""
    if requirement is None or entry.status == "cancelled":
        return {"action": "reject"}
    if requirement.kind in ("input", "external"):
        return {"action": "answer", "value": entry.payload}
    payload = entry.payload if isinstance(entry.payload, dict) else {"approved": entry.payload}
    if requirement.kind == "uncertain" and "result" in payload:
        return {"action": "answer", "value": payload["result"]}
    if not isinstance(approved := payload.get("approved"), bool):
        raise Problem(400, 'resume: The payload needs "approved": true or false.', field="resume")
    if unknown := payload.keys() - {"approved", "editedArgs", "reason", "extend"}:
        raise Problem(400, f"resume: The payload has no field {min(unknown)!r}.", field="resume")
    if not approved:
        return {"action": "reject", "value": payload.get("reason")}
    if requirement.kind == "limit":
        return {"action": "extend", "value": payload.get("extend")}
    return {"action": "approve", "value": payload.get("editedArgs")}
