"""The OpenAPI document."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from teamgraph.state.values import Json
from teamgraph.web.addresses import link
from teamgraph.web.api import agui, bodies, chat, replies, runs

_FOREIGN = dict[str, Any]
"""An object whose shape another protocol lays down."""
_ERRORS = {
    "4XX": "Refused, and nothing was changed. 400 names the field at fault; 404 is an unknown "
    "team or thread; 409 is a busy or paused thread, or a stale decision; 413 is too large.",
    "5XX": "502: the run failed, and a null task tries that step again. 503: the store failed.",
}


@dataclass(frozen=True)
class Operation:
    path: str
    handler: Callable[..., Any]
    returns: Any = None
    body: Any = None
    """With one, it is a POST."""
    query: type[bodies.Query] = bodies.Query
    streams: bool = False


_OPERATIONS = [
    Operation("/api/teams", runs.list_teams, list[replies.Team]),
    Operation(
        "/api/teams/{team}/runs",
        runs.start_run,
        replies.RunResult,
        bodies.RunRequest,
        bodies.StreamQuery,
        streams=True,
    ),
    Operation(
        "/api/teams/{team}/threads",
        runs.list_threads,
        list[replies.ThreadSummary],
        query=bodies.ThreadsQuery,
    ),
    Operation("/api/teams/{team}/ag-ui", agui.run_agent, body=_FOREIGN, streams=True),
    Operation("/api/threads/{id}", runs.get_thread, replies.Thread),
    Operation(
        "/api/threads/{id}/events", runs.follow_thread, query=bodies.EventsQuery, streams=True
    ),
    Operation(
        "/api/threads/{id}/decisions",
        runs.decide,
        replies.RunResult,
        bodies.Decisions,
        bodies.StreamQuery,
        streams=True,
    ),
    Operation("/api/threads/{id}/cancel", runs.cancel, replies.Cancelled, bodies.CancelRequest),
    Operation("/v1/models", chat.list_models, _FOREIGN),
    Operation("/v1/models/{team}", chat.get_model, _FOREIGN),
    Operation("/v1/chat/completions", chat.complete, _FOREIGN, chat.ChatRequest, streams=True),
]


async def document(request: Request) -> Response:
    return JSONResponse(_document() | {"servers": [{"url": link(request).rstrip("/") or "/"}]})


@cache
def _document() -> Json:
    schemas: Json = {}

    def content(kind: Any) -> Json:
        schema = TypeAdapter(kind).json_schema(ref_template="#/components/schemas/{model}")
        schemas.update(schema.pop("$defs", {}))
        if name := schema.get("title"):
            schemas[name], schema = schema, {"$ref": f"#/components/schemas/{name}"}
        return {"application/json": {"schema": schema}}

    paths = {operation.path: _path_item(operation, content) for operation in _OPERATIONS}
    token = {"token": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "teamgraph", "version": version("teamgraph")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": token},
    }


def _path_item(operation: Operation, content: Callable[[Any], Json]) -> Json:
    answers = content(operation.returns) if operation.returns else {}
    if operation.streams:
        answers["text/event-stream"] = {"schema": {"type": "string"}}
    errors = {
        status: {"description": why, "content": content(replies.Error)}
        for status, why in _ERRORS.items()
    }
    described: Json = {
        "operationId": operation.handler.__name__,
        "summary": inspect.getdoc(operation.handler),
        "parameters": _parameters(operation),
        "responses": {"200": {"description": "Done.", "content": answers}, **errors},
    }
    if operation.body is None:
        return {"get": described}
    body = {"required": operation.handler is not runs.cancel, "content": content(operation.body)}
    return {"post": described | {"requestBody": body}}


def _parameters(operation: Operation) -> list[Json]:
    text = {"type": "string"}
    query = operation.query.model_json_schema()["properties"]
    parameters: list[Json] = [
        {"in": "path", "name": name, "required": True, "schema": text}
        for name in re.findall(r"{(\w+)}", operation.path)
    ]
    if "{id}" in operation.path:
        query["team"] = text | {"description": "Needed only if several teams have this id."}
    if operation.handler is runs.follow_thread:
        query["after"] = {"type": "integer", "description": "As `Last-Event-ID`."}
        parameters.append({"in": "header", "name": "Last-Event-ID", "schema": text})
    return parameters + [{"in": "query", "name": n, "schema": s} for n, s in query.items()]
