"""Finding, reading and deleting what is stored: threads, what waits in them, and users."""

import asyncio
import dataclasses

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from teamgraph.views.erasure import Erased, erase_user
from teamgraph.views.finding import Waiting, find_threads, find_waiting
from teamgraph.web.addresses import full_link, segment
from teamgraph.web.api import bodies, responses
from teamgraph.web.api.bodies import as_field_error, read_query
from teamgraph.web.needs import card_address, decidable, scope_of
from teamgraph.web.problems import Problem
from teamgraph.web.site import Visitor, team_at, thread_at


async def list_threads(request: Request) -> Response:
    """Find a team's threads, the newest first."""
    visitor, listed = Visitor.of(request), await team_at(request)
    query = read_query(request, bodies.ThreadsQuery)
    if visitor.user and query.user_id not in (None, visitor.user):
        return JSONResponse([])
    query.user_id = query.user_id or visitor.user
    with as_field_error("search"):
        rows = await find_threads(scope_of([listed]), **query.model_dump())
    return JSONResponse([responses.ThreadSummary.of_row(row).to_dict() for row in rows])


async def get_thread(request: Request) -> Response:
    """A thread's status, latest result, open requirements, messages and usage."""
    conversation = await thread_at(request)
    details = await asyncio.to_thread(responses.Thread.read, conversation.thread)
    return JSONResponse(details.to_dict())


async def delete_thread(request: Request) -> Response:
    """Delete a thread, with its files. A running one must be cancelled first."""
    thread = await thread_at(request)
    await thread.delete()
    return JSONResponse(responses.Deleted(thread.id).to_dict())


async def list_requirements(request: Request) -> Response:
    """What the caller may decide, in every thread, the oldest first."""
    visitor, query = Visitor.of(request), read_query(request, bodies.RequirementsQuery)
    teams = await visitor.teams_to_decide_for()
    teams = [listed for listed in teams if query.team in (None, listed.name)]
    with as_field_error("after"):
        waiting = await find_waiting(
            scope_of(teams),
            user_id=query.user_id or visitor.only_owner_to_decide_for,
            kind=query.kind,
            after=query.after,
        )
    allowed = await decidable(visitor, teams, waiting, limit=query.limit)
    return JSONResponse([_described(request, one).to_dict() for one in allowed])


def _described(request: Request, waiting: Waiting) -> responses.Waiting:
    link = full_link(request, *card_address(waiting))
    return responses.Waiting(waiting.requirement, waiting.row.team, link, waiting.cursor)


async def erase(request: Request) -> Response:
    """Remove all that the server's stores hold of a user. Known users can erase only themselves."""
    visitor, user = Visitor.of(request), segment(request, "user")
    if visitor.user not in (None, user):
        raise Problem(403, "A user can erase only themselves.", field="user")
    registry = visitor.site.registry
    with as_field_error("user"):
        teams = [listed.team for listed in await registry.all(user)]
        counts = [await erase_user(store, teams, user) for store in registry.stores]
    by_kind = zip(*map(dataclasses.astuple, counts), strict=True)
    return JSONResponse(Erased(*map(sum, by_kind)).to_dict())
