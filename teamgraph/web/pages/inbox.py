"""All that waits for the visitor, in every thread."""

from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.state.requirements import Requirement
from teamgraph.views.thread_reader import requirements_of
from teamgraph.web.addresses import link
from teamgraph.web.responses import page
from teamgraph.web.site import Visitor

_THREADS_A_TEAM = 100


@dataclass(frozen=True)
class Waiting:
    row: ThreadRow
    requirement: Requirement


async def show(request: Request) -> Response:
    return page(request, "inbox.html", waiting=await _waiting(Visitor.of(request)))


async def waiting(request: Request) -> Response:
    """For the count in the bar, and for desktop notifications."""
    return JSONResponse(
        [
            {
                "id": each.requirement.id,
                "team": each.row.team,
                "message": each.requirement.message[:200],
                "address": link(request, "teams", each.row.team, "threads", each.row.id),
            }
            for each in await _waiting(Visitor.of(request))
        ]
    )


async def _waiting(visitor: Visitor) -> list[Waiting]:
    found = []
    for listed in await visitor.teams():
        paused = await visitor.rows(listed, status="paused", limit=_THREADS_A_TEAM)
        running = await visitor.rows(listed, status="running", limit=_THREADS_A_TEAM)
        for row in [*paused, *running]:
            requirements = await requirements_of(listed.team.storage, row)
            found += [Waiting(row, requirement) for requirement in requirements]
    return found
