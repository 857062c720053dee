"""The OpenAPI document."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any, get_args

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from teamgraph.state.events import Event
from teamgraph.state.results import RunResult
from teamgraph.state.values import Json
from teamgraph.views.erasure import Erased
from teamgraph.web import exports
from teamgraph.web.addresses import link
from teamgraph.web.api import agui, bodies, chat, imports, responses, runs, stored
from teamgraph.web.downloads import download_file

_ANY_OBJECT = dict[str, Any]
"""An object whose shape another protocol defines."""
_CONFIG = ConfigDict(extra="forbid", use_attribute_docstrings=True)
"""For the dataclasses, which have no configuration of their own."""
_ERRORS = {
    "4XX": "Refused, and nothing was changed. 400 names the field at fault; 403 is another's "
    "decision; 404 is an unknown "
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
    deletes: bool = False


_OPERATIONS = [
    Operation("/api/teams", runs.list_teams, list[responses.Team]),
    Operation(
        "/api/teams/{team}/runs",
        runs.start_run,
        RunResult,
        bodies.RunRequest,
        bodies.StreamQuery,
        streams=True,
    ),
    Operation(
        "/api/teams/{team}/threads",
        stored.list_threads,
        list[responses.ThreadSummary],
        query=bodies.ThreadsQuery,
    ),
    Operation(
        "/api/teams/{team}/imports",
        imports.import_thread,
        responses.ThreadSummary,
        _ANY_OBJECT,
        imports.ImportQuery,
    ),
    Operation("/api/threads/{id}/export", exports.export_thread, _ANY_OBJECT),
    Operation("/api/teams/{team}/ag-ui", agui.run_agent, body=_ANY_OBJECT, streams=True),
    Operation("/api/threads/{id}", stored.get_thread, responses.Thread),
    Operation("/api/threads/{id}", stored.delete_thread, responses.Deleted, deletes=True),
    Operation(
        "/api/threads/{id}/events", runs.follow_thread, query=bodies.EventsQuery, streams=True
    ),
    Operation(
        "/api/threads/{id}/decisions",
        runs.decide,
        RunResult | responses.Decided,
        bodies.Decisions,
        bodies.StreamQuery,
        streams=True,
    ),
    Operation(
        "/api/threads/{id}/edit",
        runs.edit,
        RunResult,
        bodies.EditRequest,
        bodies.StreamQuery,
        streams=True,
    ),
    Operation(
        "/api/threads/{id}/regenerate",
        runs.regenerate,
        RunResult,
        bodies.RegenerateRequest,
        bodies.StreamQuery,
        streams=True,
    ),
    Operation("/api/threads/{id}/cancel", runs.cancel, responses.Cancelled, bodies.CancelRequest),
    Operation(
        "/api/requirements",
        stored.list_requirements,
        list[responses.Waiting],
        query=bodies.RequirementsQuery,
    ),
    Operation("/api/threads/{id}/files/{file}", download_file),
    Operation("/api/users/{user}", stored.erase, Erased, deletes=True),
    Operation("/v1/models", chat.list_models, _ANY_OBJECT),
    Operation("/v1/models/{team}", chat.get_model, _ANY_OBJECT),
    Operation("/v1/chat/completions", chat.complete, _ANY_OBJECT, chat.ChatRequest, streams=True),
]


async def document(request: Request) -> Response:
    return JSONResponse(_document() | {"servers": [{"url": link(request).rstrip("/") or "/"}]})


class _Generator(GenerateJsonSchema):
    def field_is_required(self, field: Any, total: bool) -> bool:
        """`to_dict` gives every field of a dataclass, even one that has its default."""
        return field["type"] == "dataclass-field" or super().field_is_required(field, total)

    def dataclass_schema(self, schema: Any) -> Json:
        """A docstring's example is in Python, so it is left out."""
        found = super().dataclass_schema(schema)
        if "description" in found:
            found["description"] = found["description"].partition("\n\nExamples:")[0]
        return found


class _Schemas:
    """Makes the JSON Schemas of types, and collects the named ones that they refer to."""

    def __init__(self) -> None:
        self.named: Json = {}

    def of(self, kind: Any, mode: JsonSchemaMode) -> Json:
        # As an item of a list, a dataclass takes the configuration and is given a name.
        adapter = TypeAdapter(list[kind], config=_CONFIG)
        schema = adapter.json_schema(
            mode=mode, ref_template="#/components/schemas/{model}", schema_generator=_Generator
        )
        self.named.update(schema.get("$defs", {}))
        return dict(schema["items"])

    def request(self, kind: Any) -> Json:
        return {"application/json": {"schema": self.of(kind, "validation")}}

    def response(self, kind: Any) -> Json:
        return {"application/json": {"schema": self.of(kind, "serialization")}}


@cache
def _document() -> Json:
    schemas = _Schemas()
    paths: dict[str, Json] = {}
    for operation in _OPERATIONS:
        paths.setdefault(operation.path, {}).update(_path_item(operation, schemas))
    # One at a time: pydantic loses a serializer's type that two members of a union share.
    events = [schemas.of(kind, "serialization") for kind in get_args(Event)]
    schemas.named["Event"] = {"anyOf": events}
    token = {"token": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "teamgraph", "version": version("teamgraph")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas.named, "securitySchemes": token},
    }


def _path_item(operation: Operation, schemas: _Schemas) -> Json:
    described: Json = {
        "operationId": operation.handler.__name__,
        "summary": inspect.getdoc(operation.handler),
        "parameters": _parameters(operation),
        "responses": _responses(operation, schemas),
    }
    if operation.deletes:
        return {"delete": described}
    if operation.body is None:
        return {"get": described}
    is_required = operation.handler not in (runs.cancel, runs.regenerate)
    described["requestBody"] = {"required": is_required, "content": schemas.request(operation.body)}
    return {"post": described}


def _responses(operation: Operation, schemas: _Schemas) -> Json:
    content: Json = {}
    if operation.returns:
        content |= schemas.response(operation.returns)
    if operation.streams:
        content["text/event-stream"] = {"schema": {"type": "string"}}
    if operation.handler is download_file:
        content["*/*"] = {}
    by_status = {"200": {"description": "Done.", "content": content}}
    if operation.handler is runs.start_run:
        later = schemas.response(responses.ThreadSummary)
        by_status["202"] = {"description": "It starts at the time `at`.", "content": later}
    for status, meaning in _ERRORS.items():
        by_status[status] = {"description": meaning, "content": schemas.response(responses.Error)}
    return by_status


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
    for name, schema in query.items():
        parameters.append({"in": "query", "name": name, "schema": schema})
    return parameters
