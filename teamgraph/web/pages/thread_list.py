"""A team's threads, the last changed first."""

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.library.thread_options import ThreadOptions
from teamgraph.views.finding import find_threads
from teamgraph.web.needs import scope_of, waiting_for_others
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page
from teamgraph.web.site import Visitor, team_at
from teamgraph.web.statuses import FILTERS

_PAGE = 50


async def show(request: Request) -> Response:
    visitor, listed, query = Visitor.of(request), await team_at(request), request.query_params
    search, status = query.get("q", "").strip() or None, query.get("status") or None
    if status and status not in FILTERS:
        raise Problem(400, f"No thread can be {status[:40]!r}.", field="status")
    rows = await find_threads(
        scope_of([listed]),
        user_id=visitor.user,
        search=search,
        status=status,
        order="changed",
        after=query.get("after") or None,
        limit=_PAGE + 1,
    )
    shown = rows[:_PAGE]
    return page(
        request,
        "team/threads.html",
        listed=listed,
        teams=await visitor.teams(),
        rows=shown,
        waiting=await waiting_for_others(visitor, shown),
        search=search,
        status=status,
        has_more=len(rows) > _PAGE,
        switches=ThreadOptions().switches(listed.team),
    )
