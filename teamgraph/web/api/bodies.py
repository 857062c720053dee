"""What requests may hold. The OpenAPI document is made from these same models."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    AwareDatetime,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    Json,
    RootModel,
    ValidationError,
)
from starlette.requests import Request

from teamgraph.errors import DefinitionError, InvalidInput
from teamgraph.state.events import Level
from teamgraph.state.requirements import Kind
from teamgraph.views.finding import STATUSES
from teamgraph.views.run_requests import MAX_FILES, MAX_ID, IfBusy, identifier
from teamgraph.web.problems import Problem

M = TypeVar("M", bound=BaseModel)
Id = Annotated[
    str, Field(min_length=1, max_length=MAX_ID), AfterValidator(partial(identifier, "An id"))
]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class ImageUrl(BaseModel):
    url: str


class FileData(BaseModel):
    file_data: str
    filename: str | None = None


class InputAudio(BaseModel):
    data: str
    format: str


class ContentPart(BaseModel):
    type: str
    text: str | None = None
    image_url: ImageUrl | None = None
    file: FileData | None = None
    input_audio: InputAudio | None = None


class ChatMessage(BaseModel):
    """A message, in the form of OpenAI's Chat Completions."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[ContentPart] | None = None
    name: str | None = None


class Attachment(Body):
    name: str
    data: Base64Bytes
    media_type: str = ""
    """Taken from the first bytes, or else from the name, if left out."""


class RunRequest(Body):
    task: str | Annotated[list[ChatMessage], Field(min_length=1)] | None
    """Text, messages, or null to go on with the thread's unfinished run."""
    thread_id: Id | None = None
    """The conversation to add to, or start. Without one, a new thread is made."""
    run_id: Id | None = None
    """A repeated one returns or continues that run, so a retried request pays once."""
    state: dict[str, Any] | None = None
    files: Annotated[list[Attachment], Field(max_length=MAX_FILES)] = []
    output_schema: dict[str, Any] | None = None
    """A JSON Schema that the answer must fit."""
    metadata: dict[str, Any] | None = None
    """Labels, by which the thread can be found. No model sees them."""
    if_busy: IfBusy = "refuse"
    """What the message does if the thread is running or paused."""
    at: AwareDatetime | None = None
    """Start at this time, and answer at once with the thread. It needs a time zone."""
    stream: bool = False
    """Answer with server-sent events, as `Accept: text/event-stream` does."""


class RegenerateRequest(Body):
    run_id: Id | None = None
    """A repeated one returns or continues that run."""
    stream: bool = False


class EditRequest(RegenerateRequest):
    index: int
    """Of one of the user's own, among the thread's `messages`."""
    text: str


class Decision(Body):
    id: str
    """Of the requirement."""
    action: Literal["approve", "reject", "answer", "extend"]
    value: Any = None
    """Edited arguments, a reason, the answer, or amounts such as `{"steps": 30}`."""
    by: str | None = None
    """Who decided. Where the server knows the user, it is always that user."""
    to: str | None = None
    """The member that gets the answer to a question."""


class Decisions(RootModel[Annotated[list[Decision], Field(min_length=1)]]):
    """All are checked before any is recorded."""

    @property
    def ids(self) -> list[str]:
        return [decision.id for decision in self.root]


class CancelRequest(Body):
    graceful: bool = False
    """Let the calls that have started finish."""


class Query(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class StreamQuery(Query):
    events: Level = "all"
    """`content` is the answer's text; `team` adds what the team does; `all`, what members do."""


class EventsQuery(StreamQuery):
    follow: bool = True
    """Keep sending until the run ends."""


class PageQuery(Query):
    user_id: Id | None = None
    """The owner of the threads."""
    after: str | None = None
    """The `cursor` of the last item of the page before."""
    limit: Annotated[int, Field(ge=1, le=1000)] = 100


class ThreadsQuery(PageQuery):
    status: Literal[STATUSES] | None = None  # type: ignore[valid-type]
    search: str | None = None
    """Words, all of which must be in the thread's messages."""
    metadata: Json[dict[str, Any]] | None = None
    """A JSON object of labels, each of which one of the thread's runs must have."""
    order: Literal["created", "changed"] = "created"


class RequirementsQuery(PageQuery):
    team: str | None = None
    kind: Kind | None = None


async def read_body(request: Request, model: type[M]) -> M:
    try:
        return model.model_validate_json(await request.body() or b"{}")
    except ValidationError as error:
        raise _problem(error) from None


def read_query(request: Request, model: type[M]) -> M:
    try:
        return model.model_validate(dict(request.query_params))
    except ValidationError as error:
        raise _problem(error) from None


def _problem(error: ValidationError) -> Problem:
    """The fault that lies deepest, which is in the branch of a union that was meant."""
    fault = max(error.errors(), key=lambda fault: len(fault["loc"]))
    field = _field_at(fault["loc"])
    return Problem(400, f"{field}: {fault['msg'].removeprefix('Value error, ')}.", field=field)


def _field_at(location: tuple[int | str, ...]) -> str:
    """A name such as `files[0].data`, without the steps that name a branch of a union."""
    field = ""
    for step in location:
        if isinstance(step, int):
            field += f"[{step}]"
        elif step != "str" and "[" not in step:
            field += f".{step}"
    return field.lstrip(".") or "body"


@contextmanager
def as_field_error(field: str) -> Iterator[None]:
    """Turn a refusal of bad input into a 400 that names the request's field."""
    try:
        yield
    except (InvalidInput, DefinitionError) as error:
        named = re.match(r"`(\w+)`", str(error))  # where the core says which option it means
        if named:
            field = named[1]
        raise Problem(400, f"{field}: {error}", field=field) from error
