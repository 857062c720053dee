"""The first page: teams, recent threads, and the ways to make a team."""

import asyncio
import functools

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.library.templates import templates
from teamgraph.views.finding import find_threads
from teamgraph.web.needs import scope_of, waiting_for_others
from teamgraph.web.responses import page
from teamgraph.web.site import Visitor

_RECENT = 6
_templates = functools.cache(templates)


async def show(request: Request) -> Response:
    visitor = Visitor.of(request)
    teams = await visitor.teams()
    rows = await find_threads(scope_of(teams), user_id=visitor.user, order="changed", limit=_RECENT)
    return page(
        request,
        "home.html",
        teams=teams,
        rows=rows,
        waiting=await waiting_for_others(visitor, rows),
        templates=await asyncio.to_thread(_templates) if visitor.site.trusts_users else (),
    )
