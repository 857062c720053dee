"""The first page: teams, recent threads, and the ways to make a team."""

import asyncio
import functools

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.library.templates import templates
from teamgraph.web.responses import page
from teamgraph.web.site import Visitor

_RECENT = 6
_templates = functools.cache(templates)


async def show(request: Request) -> Response:
    visitor = Visitor.of(request)
    teams = await visitor.teams()
    rows = [row for listed in teams for row in await visitor.rows(listed, limit=_RECENT)]
    return page(
        request,
        "home.html",
        teams=teams,
        rows=sorted(rows, key=lambda row: -row.updated_at)[:_RECENT],
        templates=await asyncio.to_thread(_templates) if visitor.site.trusts_users else (),
    )
