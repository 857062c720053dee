"""A team's threads, and what its menu does."""

import asyncio
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.library.made_teams import Listed
from teamgraph.library.thread_options import ThreadOptions
from teamgraph.recall.memory import Memories
from teamgraph.web.addresses import link
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page, redirect
from teamgraph.web.site import Visitor, team_at
from teamgraph.workers.routines import Routines

_PAGE = 50


def check_editable(request: Request, listed: Listed) -> None:
    if not (listed.is_editable and Visitor.of(request).site.trusts_users):
        raise Problem(403, f"{listed.name} is defined outside the browser, so is read-only here.")


async def show_threads(request: Request) -> Response:
    visitor, listed = Visitor.of(request), await team_at(request)
    wanted = request.query_params.get("show", "")
    most = _PAGE
    if wanted.isdecimal() and len(wanted) < 7:
        most = int(wanted)
    rows = await visitor.rows(listed, limit=most + 1)
    return page(
        request,
        "team/threads.html",
        listed=listed,
        teams=await visitor.teams(),
        rows=rows[:most],
        more=most * 4 if len(rows) > most else None,
        switches=ThreadOptions().switches(listed.team),
    )


async def share(request: Request) -> Response:
    visitor, listed = Visitor.of(request), await team_at(request)
    visitor.check_trusted("read a team's prompts")
    text = await asyncio.to_thread(visitor.site.registry.shared, listed)
    disposition = f"attachment; filename*=UTF-8''{quote(listed.name, safe='')}.yaml"
    return Response(text, headers={"Content-Disposition": disposition}, media_type="text/yaml")


async def delete(request: Request) -> Response:
    visitor, listed, form = Visitor.of(request), await team_at(request), await Form.of(request)
    check_editable(request, listed)
    if form.text("memories") not in ("keep", "delete"):
        raise Problem(400, "Say whether to keep or delete its memories.", field="memories")
    if await visitor.rows(listed, status="running", limit=1):
        raise Problem(409, "One of its threads is running. Stop that first.")
    routines = Routines(listed.team)
    for routine in await routines.alist(user_id=visitor.user):
        await routines.aremove(routine.id)
    for row in await visitor.rows(listed):
        await (await visitor.open(listed, row)).delete()
    if form.text("memories") == "delete":
        await asyncio.to_thread(_forget, listed.team.memories(user_id=visitor.user))
    await visitor.site.registry.delete(listed)
    return redirect(request, link(request))


def _forget(memories: Memories) -> None:
    """An agent's own facts go with it into other teams, so they stay."""
    for fact in memories:
        if fact.agent is None:
            memories.delete(fact)
        elif fact.shared:
            memories.unshare(fact)
