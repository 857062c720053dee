"""The shapes of the API's responses, for the OpenAPI document. Tests hold real ones to them."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from teamgraph.state.records import MemberStatus
from teamgraph.state.requirements import Kind
from teamgraph.state.results import RunStatus


class Reply(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Usage(Reply):
    requests: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    total_tokens: int
    cost: float | None
    """In US dollars, or null if some model has no known price."""
    estimated: bool
    by_member: dict[str, Usage]


class Requirement(Reply):
    """Something that the run waits for."""

    id: str
    kind: Kind
    member: str
    path: list[str]
    message: str
    tool: str | None
    arguments: dict[str, Any]
    fields: dict[str, Any]
    """The JSON Schema of each value that a tool wants from the user."""
    expires_at: datetime | None


class MemberResponse(Reply):
    member: str
    content: str
    status: MemberStatus
    error: str | None
    output: Any
    usage: Usage
    member_responses: list[MemberResponse]


class Message(Reply):
    role: str
    content: str
    name: str | None = None


class RunResult(Reply):
    status: RunStatus
    content: str
    output: Any
    stop_reason: str | None
    requirements: list[Requirement]
    member_responses: list[MemberResponse]
    messages: list[Message]
    usage: Usage
    duration: float
    state: dict[str, Any]
    thread_id: str
    run_id: str


class Team(Reply):
    name: str
    role: str
    mode: str
    members: list[str]


class ThreadSummary(Reply):
    id: str
    team: str
    user_id: str | None
    title: str
    status: str
    """A result's status, or `running`, `queued`, `interrupted` or `failed`."""
    parent: str | None
    created_at: datetime
    updated_at: datetime


class Thread(ThreadSummary):
    result: RunResult | None
    error: str | None
    requirements: list[Requirement]
    messages: list[Message]
    usage: Usage


class Cancelled(Reply):
    cancelled: bool
    """False if the run had already ended."""


class Fault(Reply):
    type: str
    message: str
    field: str | None
    param: str | None
    """The same as `field`, for OpenAI's clients."""
    thread_id: str | None


class Error(Reply):
    error: Fault
