"""What a team and its members remember."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.recall.memory import Memories
from teamgraph.web.pages.forms import Form
from teamgraph.web.pages.team import back_to_tab
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page
from teamgraph.web.site import Visitor, team_at


async def show(request: Request) -> Response:
    listed = await team_at(request)
    facts = await asyncio.to_thread(listed.team.memories(user_id=Visitor.of(request).user).list)
    remembering = [part for _, part in listed.team.walk() if part.memory]
    return page(
        request,
        "team/memory.html",
        listed=listed,
        facts=facts[::-1],
        remembers=bool(remembering),
        agents=list(dict.fromkeys(part.name for part in remembering if part.as_agent)),
    )


async def change(request: Request) -> Response:
    listed, form = await team_at(request), await Form.of(request)
    await asyncio.to_thread(_change, listed.team.memories(user_id=Visitor.of(request).user), form)
    return back_to_tab(request, listed, "memory")


def _change(memories: Memories, form: Form) -> None:
    action, fact = form.text("action"), form.text("fact")
    if action == "add":
        memories.add(fact, agent=form.text("agent") or None)
    elif action == "delete":
        memories.delete(fact)
    elif action not in ("update", "share", "unshare"):
        raise Problem(400, f"There is no action {action!r}.", field="action")
    elif fact not in (kept.id for kept in memories):
        raise Problem(404, "That fact has been forgotten meanwhile.", field="fact")
    elif action == "update":
        memories.update(fact, form.text("text"))
    elif action == "share":
        memories.share(fact)
    else:
        memories.unshare(fact)
