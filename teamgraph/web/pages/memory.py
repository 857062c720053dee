"""A team's shared memory."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.web.addresses import link
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page, redirect
from teamgraph.web.site import Visitor, team_at


async def show(request: Request) -> Response:
    listed = await team_at(request)
    facts = await asyncio.to_thread(listed.team.memories(user_id=Visitor.of(request).user).list)
    remembers = any(part.memory for _, part in listed.team.walk())
    return page(request, "team/memory.html", listed=listed, facts=facts[::-1], remembers=remembers)


async def change(request: Request) -> Response:
    listed, form = await team_at(request), await Form.of(request)
    memories = listed.team.memories(user_id=Visitor.of(request).user)
    action = form.text("action")
    if action not in ("add", "delete", "share", "unshare"):
        raise Problem(400, f"There is no action {action!r}.", field="action")
    await asyncio.to_thread(getattr(memories, action), form.text("fact"))
    return redirect(request, link(request, "teams", listed.name, "memory"))
