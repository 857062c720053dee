"""Teams, runs, threads and decisions, as JSON and as server-sent events."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from datetime import UTC, datetime

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.errors import TeamGraphError
from teamgraph.runs.decisions import open_requirements
from teamgraph.spec.json_schemas import check_schema
from teamgraph.spec.output import parse_output
from teamgraph.state.events import LEVELS, Event, Level
from teamgraph.state.files import File
from teamgraph.state.run_results import messages_of, result_of
from teamgraph.state.values import Json, to_json
from teamgraph.web.api import bodies
from teamgraph.web.api.bodies import blaming, read_body, read_query
from teamgraph.web.problems import described
from teamgraph.web.runner import Job
from teamgraph.web.site import Visitor, team_at, thread_at
from teamgraph.web.streams import event_stream, frame, last_event_id


async def list_teams(request: Request) -> Response:
    """List the teams."""
    return JSONResponse(
        [
            {
                "name": team.name,
                "role": team.role,
                "mode": team.mode.name,
                "members": [member.name for member in team.members],
            }
            for team in (listed.team for listed in await Visitor.of(request).teams())
        ]
    )


async def list_threads(request: Request) -> Response:
    """List a team's threads, the newest first."""
    query = read_query(request, bodies.ThreadsQuery)
    rows = await Visitor.of(request).rows(await team_at(request), **query.model_dump())
    return JSONResponse([_summary(row) for row in rows])


async def start_run(request: Request) -> Response:
    """Give a team a task. The run goes on if the caller leaves."""
    listed = await team_at(request)
    level = read_query(request, bodies.StreamQuery).events
    body = await read_body(request, bodies.RunRequest)
    with blaming("files"):
        files = [File(file.data, file.name, file.media_type) for file in body.files]
    with blaming("output_schema"):
        check_schema(body.output_schema or {})
    task = as_task(body.task) if isinstance(body.task, list) else body.task
    options = body.model_dump(include={"run_id", "state", "output_schema"})
    with blaming("task"):
        job = await Visitor.of(request).start(listed, task, body.thread_id, files=files, **options)
    return await _answer(job, level, streamed=body.stream or _wants_events(request))


def as_task(messages: Iterable[bodies.ChatMessage]) -> list[Json] | str:
    """What was said. The calls of some other agent, and their results, are not the team's."""
    said = (message for message in messages if message.content and message.role != "tool")
    return [message.model_dump(exclude_none=True) for message in said] or ""


async def decide(request: Request) -> Response:
    """Decide some or all of a thread's requirements, and go on."""
    thread = await thread_at(request)
    level = read_query(request, bodies.StreamQuery).events
    decisions = await read_body(request, bodies.Decisions)
    with blaming("decisions"):
        job = await thread.decide(decisions.model_dump())
    return await _answer(job, level, streamed=_wants_events(request))


async def cancel(request: Request) -> Response:
    """Cancel a thread's current run."""
    thread = await thread_at(request)
    body = await read_body(request, bodies.CancelRequest)
    return JSONResponse({"cancelled": await thread.team.acancel(thread.id, graceful=body.graceful)})


async def get_thread(request: Request) -> Response:
    """A thread's status, latest result, open requirements, messages and usage."""
    journal = await (await thread_at(request)).read()
    thread, run = journal.thread, journal.thread.run
    has_ended = run.status not in ("running", "failed") and journal.row.status != "queued"
    return JSONResponse(
        _summary(journal.row)
        | {
            "result": result_of(run, thread.id, parse_output).to_dict() if has_ended else None,
            "error": run.ending["reason"] if run.ending and run.status == "failed" else None,
            "requirements": [ask.requirement.to_dict() for ask in open_requirements(journal)],
            "messages": [message for run in thread.runs for message in messages_of(run)],
            "usage": thread.usage.to_dict(),
        }
    )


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
    frames = (_frames([event], level) async for event in job.events())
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


def _summary(row: ThreadRow) -> Json:
    return {
        "id": row.id,
        "team": row.team,
        "user_id": row.user_id,
        "title": row.title,
        "status": row.true_status,
        "parent": row.parent,
        "created_at": datetime.fromtimestamp(row.created_at, UTC).isoformat(),
        "updated_at": datetime.fromtimestamp(row.updated_at, UTC).isoformat(),
    }
