"""What a team's menu does, and what its tabs share."""

import asyncio
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.library.made_teams import Listed
from teamgraph.recall.memory import key_by_name
from teamgraph.spec.member import TeamOnlyMemory
from teamgraph.web.addresses import link
from teamgraph.web.conversation import Conversation, delete_conversations
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem
from teamgraph.web.responses import redirect
from teamgraph.web.site import Visitor, team_at
from teamgraph.workers.routines import Routines


def check_editable(request: Request, listed: Listed) -> None:
    if not (listed.is_editable and Visitor.of(request).site.trusts_users):
        raise Problem(403, f"{listed.name} is defined outside the browser, so is read-only here.")


def back_to_tab(request: Request, listed: Listed, tab: str) -> Response:
    """A script follows it too, and puts the tab in place without losing what is typed there."""
    return RedirectResponse(link(request, "teams", listed.name, tab), 303)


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
    running = await visitor.rows(listed, status="running")
    if await threads_among(visitor, listed, running):
        raise Problem(409, "One of its threads is running. Stop that first.")
    registry, routines = visitor.site.registry, Routines(listed.team)
    for routine in await routines.alist(user_id=visitor.user):
        if (await registry.of_user(listed, routine.user_id)).owner == listed.owner:
            await routines.aremove(routine.id)
    threads = await threads_among(visitor, listed, await visitor.rows(listed))
    await delete_conversations(listed, threads)
    for user_id in {visitor.user, listed.owner}:
        if form.text("memories") == "delete":
            await asyncio.to_thread(listed.team.memories(user_id=user_id).clear)
        else:
            await _keep_memories(listed, user_id)
    await listed.uploads(visitor.user).clear()
    await registry.delete(listed)
    return redirect(request, link(request))


async def _keep_memories(listed: Listed, user_id: str | None) -> None:
    agents = [TeamOnlyMemory(part["name"], part["key"]) for part in listed.setup.parts]
    await key_by_name(listed.team.storage.db, team=listed.name, agents=agents, user_id=user_id)


async def threads_among(
    visitor: Visitor, listed: Listed, rows: list[ThreadRow]
) -> list[Conversation]:
    """Without those of another user's team of the same name."""
    threads = []
    for row in rows:
        if (await visitor.site.registry.of_thread(listed, row)).owner == listed.owner:
            threads.append(await visitor.open(listed, row))
    return threads
