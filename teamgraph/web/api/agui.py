"""The AG-UI endpoint: from the protocol's input to a run."""

from collections.abc import AsyncGenerator
from typing import Any

from ag_ui import core as ag
from starlette.requests import Request
from starlette.responses import Response

from teamgraph.errors import TeamGraphError
from teamgraph.state.requirements import Requirement
from teamgraph.state.values import Json
from teamgraph.views.agui_lookup import ThreadLookup
from teamgraph.web.api.agui_events import Translator
from teamgraph.web.api.bodies import as_field_error, read_body
from teamgraph.web.conversation import Conversation
from teamgraph.web.problems import Problem
from teamgraph.web.site import Visitor, team_at
from teamgraph.web.streams import event_stream, frame
from teamgraph.workers.runner import Job


async def run_agent(request: Request) -> Response:
    """Run a team over AG-UI. Requirements are interrupts, and members are sub-agents."""
    visitor, listed = Visitor.of(request), await team_at(request)
    given = await read_body(request, ag.RunAgentInput)
    with as_field_error("threadId"):
        thread = await visitor.find(listed, given.thread_id)
    state = given.state if isinstance(given.state, dict) else None
    if given.resume:
        ids = [entry.interrupt_id for entry in given.resume]
        thread = thread or await visitor.thread_to_decide(given.thread_id, listed.name, ids)
        asked = (await thread.refresh()).ever_asked()
        if not thread.is_visible:
            state = None
        with as_field_error("resume"):
            job = await thread.decide(_decisions(asked, given.resume), state=state)
        if not thread.is_visible:
            return event_stream(_start_and_end(job, given), on_close=job.leave)
    else:
        task = _task(given, is_new=await _is_first_run(thread, given.run_id))
        with as_field_error("messages"):
            job = await visitor.start(
                listed, task, given.thread_id, run_id=given.run_id, state=state
            )
    thread = await visitor.thread(given.thread_id, listed.name)
    frames = _frames(job, thread, Translator(given, ThreadLookup(thread.reader)))
    return event_stream(frames, on_close=lambda: visitor.site.runner.stop(job))


async def _start_and_end(job: Job, given: ag.RunAgentInput) -> AsyncGenerator[bytes, None]:
    """For someone who decides in another user's thread."""
    yield _encoded([ag.RunStartedEvent(thread_id=given.thread_id, run_id=given.run_id)])
    await job.status()
    yield _encoded([ag.RunFinishedEvent(thread_id=given.thread_id, run_id=given.run_id)])


async def _is_first_run(thread: Conversation | None, run_id: str) -> bool:
    """Also true for a retry of the request that began the thread, whose task must be the same."""
    return thread is None or ThreadLookup(await thread.refresh()).first_run_id() == run_id


async def _frames(
    job: Job, thread: Conversation, translator: Translator
) -> AsyncGenerator[bytes, None]:
    yield _encoded(translator.begin())
    try:
        async for batch in job.batches():
            if any(event.type != "content" for event in batch):
                await thread.refresh()
            yield b"".join(_encoded(translator.translate(event)) for event in batch)
    except TeamGraphError as error:
        yield _encoded([ag.RunErrorEvent(message=str(error), code=type(error).__name__)])


def _encoded(events: list[ag.BaseEvent]) -> bytes:
    texts = (event.model_dump_json(by_alias=True, exclude_none=True) for event in events)
    return b"".join(map(frame, texts))


def _task(given: ag.RunAgentInput, *, is_new: bool) -> list[Json] | str:
    """The messages to run. A thread has its own history, so it takes only the user's new ones."""
    sent = [message for message in given.messages if not getattr(message, "subagent_run_id", None)]
    if not sent or sent[-1].role != "user":
        raise Problem(400, "messages: The last one must be the user's.", field="messages")
    if not is_new:
        others = [index for index, message in enumerate(sent) if message.role != "user"]
        sent = sent[max(others, default=-1) + 1 :]
    messages: list[Json] = [
        {"role": message.role, "content": _content(message.content)}
        for message in sent
        if message.role in ("system", "developer", "user", "assistant") and message.content
    ]
    context = "\n".join(f"{item.description}: {item.value}" for item in given.context or ())
    if context:
        messages.insert(-1, {"role": "system", "content": context})
    return messages or ""


def _content(content: Any) -> str | list[Json]:
    if isinstance(content, str):
        return content
    return [_block(part) for part in content]


def _block(part: Any) -> Json:
    """A part of a message, as LangChain's content block."""
    if part.type == "text":
        return {"type": "text", "text": part.text}
    where = {"data": "base64", "url": "url"}.get(part.source.type)
    if where is None:
        raise Problem(400, "messages: A file must be given as data or by URL.", field="messages")
    kind = "file" if part.type == "document" else part.type
    return {"type": kind, where: part.source.value, "mime_type": part.source.mime_type}


def _decisions(by_id: dict[str, Requirement], entries: list[ag.ResumeEntry]) -> list[Json]:
    return [
        _decision(by_id.get(entry.interrupt_id), entry) | {"id": entry.interrupt_id}
        for entry in entries
    ]


def _decision(requirement: Requirement | None, entry: ag.ResumeEntry) -> Json:
    """Only a plain yes approves. The run refuses an entry whose requirement is not open."""
    if requirement is None or entry.status == "cancelled":
        return {"action": "reject"}
    if requirement.kind in ("input", "external"):
        return {"action": "answer", "value": entry.payload}
    payload = entry.payload
    if not isinstance(payload, dict):
        payload = {"approved": payload}
    if "answer" in requirement.actions and "result" in payload:
        return {"action": "answer", "value": payload["result"]}
    approved = payload.get("approved")
    if not isinstance(approved, bool):
        raise Problem(400, 'resume: The payload needs "approved": true or false.', field="resume")
    unknown = payload.keys() - {"approved", "editedArgs", "reason", "extend"}
    if unknown:
        raise Problem(400, f"resume: The payload has no field {min(unknown)!r}.", field="resume")
    if not approved:
        return {"action": "reject", "value": payload.get("reason")}
    if requirement.kind == "limit":
        return {"action": "extend", "value": payload.get("extend")}
    return {"action": "approve", "value": payload.get("editedArgs")}
