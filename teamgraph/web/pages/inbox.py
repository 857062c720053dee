"""All that waits for the visitor, in every thread."""

from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.checkpoints.store import Store
from teamgraph.runs.decisions import has_expired
from teamgraph.state.requirements import Requirement
from teamgraph.web.addresses import link
from teamgraph.web.rendering import page
from teamgraph.web.site import Visitor

_THREADS_A_TEAM = 100
_KEPT = 2000
_read: dict[tuple[object, ...], list[Requirement]] = {}
"""Every open page asks every few seconds, so a thread is read again only if it has changed."""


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
    return [
        Waiting(row, requirement)
        for listed in await visitor.teams()
        for status in ("paused", "running")
        for row in await visitor.rows(listed, status=status, limit=_THREADS_A_TEAM)
        for requirement in await _requirements(listed.team.storage, row)
        if not has_expired(requirement, row.now)
    ]


async def _requirements(store: Store, row: ThreadRow) -> list[Requirement]:
    if (found := _read.get(key := (id(store), row.id, row.created_at, row.seq))) is None:
        await (journal := Journal(store, row.id)).refresh()
        if len(_read) > _KEPT:
            _read.clear()
        found = _read[key] = journal.thread.run.requirements if journal.thread.runs else []
    return found
