"""OpenAI's Chat Completions, where the model is a team. Each request is a new thread."""

import time
import uuid
from collections.abc import AsyncGenerator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from teamgraph.errors import TeamGraphError
from teamgraph.spec.json_schemas import check_schema
from teamgraph.state import events
from teamgraph.state.results import RunResult
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, to_json
from teamgraph.team import Team
from teamgraph.web.addresses import full_link
from teamgraph.web.api import background_tasks
from teamgraph.web.api.bodies import ChatMessage, as_field_error, read_body
from teamgraph.web.api.runs import as_task
from teamgraph.web.problems import described
from teamgraph.web.site import Visitor, team_at
from teamgraph.web.streams import event_stream, frame
from teamgraph.workers.runner import Job


class NamedSchema(BaseModel):
    definition: dict[str, Any] = Field(alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    """Sampling settings and tools are the team's own, so those of the request are ignored."""

    model: str
    messages: Annotated[list[ChatMessage], Field(min_length=1)]
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None
    n: Literal[1] | None = 1

    @property
    def wants_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)

    @property
    def output_schema(self) -> Json | None:
        wanted = self.response_format
        if wanted is None or wanted.type == "text":
            return None
        if wanted.json_schema:
            return wanted.json_schema.definition
        return {"type": "object"}


async def list_models(request: Request) -> Response:
    """List the teams, as OpenAI lists models."""
    models = [_model(listed.name) for listed in await Visitor.of(request).teams()]
    return JSONResponse({"object": "list", "data": models})


async def get_model(request: Request) -> Response:
    """One team, as OpenAI describes a model."""
    return JSONResponse(_model((await team_at(request)).name))


def _model(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "teamgraph"}


async def complete(request: Request) -> Response:
    """Chat with a team as with a model. Closing a stream stops its run."""
    visitor = Visitor.of(request)
    body = await read_body(request, ChatRequest)
    listed = await visitor.team(body.model, field="model")
    if background_tasks.is_background_task(request, body.messages):
        return await _without_the_team(listed.team, body)
    schema = body.output_schema
    with as_field_error("response_format"):
        check_schema(schema or {})
    with as_field_error("messages"):
        job = await visitor.start(listed, as_task(body.messages), None, output_schema=schema)
    head = _head(body, job.thread_id)
    page = full_link(request, "threads", job.thread_id)
    if body.stream:
        chunks = _chunks(job, head, page, body.wants_usage)
        return event_stream(chunks, on_close=lambda: visitor.site.runner.stop(job))
    result = await job.result()
    return _whole(head, _content(result, page), _finish_reason(result), result.usage)


async def _without_the_team(team: Team, body: ChatRequest) -> Response:
    reply = await background_tasks.answer(team, body.messages)
    head = _head(body, uuid.uuid4().hex[:20])
    finish_reason = "length" if reply.truncated else "stop"
    if not body.stream:
        return _whole(head, reply.text, finish_reason, reply.usage)

    async def chunks() -> AsyncGenerator[bytes, None]:
        yield _chunk(head, role="assistant", content="")
        usage = reply.usage if body.wants_usage else None
        for chunk in _last_chunks(head, reply.text, finish_reason, usage):
            yield chunk

    return event_stream(chunks())


def _head(body: ChatRequest, id: str) -> Json:
    kind = "chat.completion.chunk" if body.stream else "chat.completion"
    return {
        "id": f"chatcmpl-{id}",
        "object": kind,
        "created": int(time.time()),
        "model": body.model,
    }


def _whole(head: Json, content: str, finish_reason: str, usage: Usage) -> Response:
    message = {"role": "assistant", "content": content}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return JSONResponse(head | {"choices": [choice], "usage": _usage(usage)})


def _chunk(head: Json, finish_reason: str | None = None, **delta: str) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return frame(to_json(head | {"choices": [choice]}))


def _last_chunks(head: Json, content: str, finish_reason: str, usage: Usage | None) -> list[bytes]:
    chunks = [_chunk(head, content=content), _chunk(head, finish_reason)]
    if usage is not None:
        chunks.append(frame(to_json(head | {"choices": [], "usage": _usage(usage)})))
    return [*chunks, frame("[DONE]")]


async def _chunks(job: Job, head: Json, page: str, with_usage: bool) -> AsyncGenerator[bytes, None]:
    """A chunk cannot be taken back, so the answer waits until it is known to be the answer."""
    yield _chunk(head, role="assistant", content="")
    try:
        async for event in job.events():
            if isinstance(event, events.Handoff):
                yield _chunk(
                    head, reasoning_content=f"{event.sender} → {event.to}: {event.task}\n\n"
                )
            elif isinstance(event, events.ToolStarted):
                yield _chunk(head, reasoning_content=f"{event.path[-1]} runs {event.tool}\n\n")
        result = await job.result()
    except TeamGraphError as error:
        yield frame(to_json({"error": described(error)}))
        return
    usage = result.usage if with_usage else None
    for chunk in _last_chunks(head, _content(result, page), _finish_reason(result), usage):
        yield chunk


def _content(result: RunResult, page: str) -> str:
    """A chat app has no cards, so what is not an answer or a question points to the thread."""
    if result.status == "completed":
        if result.files and result.output is None:
            return f"{result.content}\n\nThe files are here: {page}"
        return result.content
    waiting = [r.message for r in result.requirements if r.kind != "input" or r.tool]
    if waiting:
        note = f"Not done yet. {' '.join(waiting)} It is waiting here: {page}"
    elif result.status == "paused":
        note = ""
    else:
        note = f"Not finished. {result.stop_reason} See {page}"
    return "\n\n".join(filter(None, (result.content, note)))


def _finish_reason(result: RunResult) -> str:
    if any(r.kind == "limit" for r in result.requirements):
        return "length"
    return "stop"


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
