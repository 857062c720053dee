"""Teams, runs and decisions, as JSON and as server-sent events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import datetime

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from teamgraph.errors import TeamGraphError
from teamgraph.spec.json_schemas import check_schema
from teamgraph.state.events import LEVELS, Event, Level
from teamgraph.state.files import File
from teamgraph.state.values import Json, to_json
from teamgraph.views.run_requests import PreparedRun
from teamgraph.web.api import bodies, responses
from teamgraph.web.api.bodies import as_field_error, read_body, read_query
from teamgraph.web.conversation import Conversation
from teamgraph.web.problems import Problem, described
from teamgraph.web.site import Visitor, team_at, thread_at, thread_to_decide_at
from teamgraph.web.streams import event_stream, frame, last_event_id
from teamgraph.workers.runner import Job


async def list_teams(request: Request) -> Response:
    """List the teams."""
    teams = await Visitor.of(request).teams()
    return JSONResponse([responses.Team.of(listed.team).to_dict() for listed in teams])


async def start_run(request: Request) -> Response:
    """Give a team a task. The run goes on if the caller leaves."""
    visitor, listed = Visitor.of(request), await team_at(request)
    level = read_query(request, bodies.StreamQuery).events
    body = await read_body(request, bodies.RunRequest)
    with as_field_error("files"):
        files = [File(file.data, file.name, file.media_type) for file in body.files]
    with as_field_error("output_schema"):
        check_schema(body.output_schema or {})
    task = as_task(body.task)
    options = body.model_dump(include={"run_id", "state", "output_schema", "metadata", "if_busy"})
    with as_field_error("task"):
        run = await visitor.prepare(listed, task, body.thread_id, files=files, **options)
        if body.at:
            return await _leave_for_later(visitor, run, body.at)
        job = await visitor.site.runner.start_prepared(run)
    return await _answer(job, level, streamed=body.stream or _wants_events(request))


async def _leave_for_later(visitor: Visitor, run: PreparedRun, at: datetime) -> Response:
    await run.submit(at)
    thread = await visitor.thread(run.thread_id, run.team.name)
    return JSONResponse(responses.ThreadSummary.of_row(thread.row).to_dict(), 202)


def as_task(given: list[bodies.ChatMessage] | str | None) -> list[Json] | str | None:
    """A request's task. Another agent's calls and their results are left out of its messages."""
    if not isinstance(given, list):
        return given
    messages = [message for message in given if message.content and message.role != "tool"]
    return [message.model_dump(exclude_none=True) for message in messages] or ""


async def decide(request: Request) -> Response:
    """Decide some or all of a thread's requirements, and go on. Only its owner gets the result."""
    thread, decisions = await _thread_and_decisions(request)
    level = read_query(request, bodies.StreamQuery).events
    with as_field_error("decisions"):
        job = await thread.decide(decisions.model_dump())
    if thread.is_visible:
        return await _answer(job, level, streamed=_wants_events(request))
    decided = responses.Decided(thread.id, decisions.ids, await job.status())
    return JSONResponse(decided.to_dict())


async def _thread_and_decisions(request: Request) -> tuple[Conversation, bodies.Decisions]:
    try:
        decisions = await read_body(request, bodies.Decisions)
    except Problem:
        await thread_at(request)  # an unknown thread is the first fault
        raise
    return await thread_to_decide_at(request, decisions.ids), decisions


async def edit(request: Request) -> Response:
    """Put new text in place of one of the user's messages, drop all after it, and run again."""
    thread = await thread_at(request)
    level = read_query(request, bodies.StreamQuery).events
    body = await read_body(request, bodies.EditRequest)
    with as_field_error("index" if body.text.strip() else "text"):
        job = await thread.edit(body.index, body.text, run_id=body.run_id)
    return await _answer(job, level, streamed=body.stream or _wants_events(request))


async def regenerate(request: Request) -> Response:
    """Drop the last answer, and run the user's last message again."""
    thread = await thread_at(request)
    level = read_query(request, bodies.StreamQuery).events
    body = await read_body(request, bodies.RegenerateRequest)
    job = await thread.regenerate(run_id=body.run_id)
    return await _answer(job, level, streamed=body.stream or _wants_events(request))


async def cancel(request: Request) -> Response:
    """Cancel a thread's current run."""
    thread = await thread_at(request)
    body = await read_body(request, bodies.CancelRequest)
    cancelled = await thread.team.acancel(thread.id, graceful=body.graceful)
    return JSONResponse(responses.Cancelled(cancelled).to_dict())


async def follow_thread(request: Request) -> Response:
    """A thread's events: those after `Last-Event-ID`, and then new ones until the run ends."""
    thread = await thread_at(request)
    query = read_query(request, bodies.EventsQuery)
    batches = thread.thread.events(last_event_id(request), query.follow).batches()

    async def frames() -> AsyncGenerator[bytes, None]:
        async with aclosing(batches):
            async for batch in batches:
                yield _frames(batch, query.events)

    return event_stream(_or_error(frames()))


def _wants_events(request: Request) -> bool:
    return "text/event-stream" in request.headers.get("accept", "")


async def _answer(job: Job, level: Level, *, streamed: bool) -> Response:
    if not streamed:
        return JSONResponse((await job.result()).to_dict())
    frames = (_frames(batch, level) async for batch in job.batches())
    return event_stream(_or_error(frames), on_close=job.leave)


def _frames(events: list[Event], level: Level) -> bytes:
    wanted = LEVELS[: LEVELS.index(level) + 1]
    return b"".join(
        frame(to_json(event.to_dict()), event=event.type, id=event.seq)
        for event in events
        if event.level in wanted
    )


async def _or_error(frames: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """A stream has sent its status already, so a later error is its last event."""
    try:
        async with aclosing(frames):
            async for chunk in frames:
                yield chunk
    except TeamGraphError as error:
        yield frame(to_json({"type": "error", "error": described(error)}), event="error")
