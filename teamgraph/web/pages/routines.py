"""A team's routines."""

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.web.pages.forms import Form
from teamgraph.web.pages.team import back_to_tab
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page
from teamgraph.web.site import Visitor, team_at
from teamgraph.workers.routines import Routines

_ACTIONS = ("update", "pause", "resume", "remove")
"""Each is the name of a button, whose value is a routine's id."""


async def show(request: Request) -> Response:
    listed = await team_at(request)
    routines = await Routines(listed.team).alist(user_id=Visitor.of(request).user)
    return page(request, "team/routines.html", listed=listed, routines=routines)


async def change(request: Request) -> Response:
    listed, form, user = await team_at(request), await Form.of(request), Visitor.of(request).user
    routines = Routines(listed.team)
    action = next((name for name in _ACTIONS if name in form), "add")
    id = form.text(action)
    if action != "add" and id not in (routine.id for routine in await routines.alist(user_id=user)):
        raise Problem(404, "There is no such routine any more.", field=action)
    cron, task, name = form.text("cron"), form.text("task"), form.text("name")
    timezone = form.text("timezone") or "UTC"
    if action in ("add", "update") and not task:
        raise Problem(400, "Give the routine a task.", field="task")
    match action:
        case "add":
            await routines.aadd(cron, task, timezone=timezone, name=name, user_id=user)
        case "update":
            await routines.aupdate(id, cron=cron, task=task, timezone=timezone, name=name)
        case "pause":
            await routines.apause(id)
        case "resume":
            await routines.aresume(id)
        case "remove":
            await routines.aremove(id)
    return back_to_tab(request, listed, "routines")
