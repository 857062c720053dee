"""A team's routines."""

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.web.addresses import link
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page, redirect
from teamgraph.web.site import Visitor, team_at
from teamgraph.workers.routines import Routines


async def show(request: Request) -> Response:
    listed = await team_at(request)
    routines = await Routines(listed.team).alist(user_id=Visitor.of(request).user)
    return page(request, "team/routines.html", listed=listed, routines=routines)


async def change(request: Request) -> Response:
    listed, form, user = await team_at(request), await Form.of(request), Visitor.of(request).user
    routines = Routines(listed.team)
    if "remove" not in form:
        timezone = form.text("timezone") or "UTC"
        await routines.aadd(form.text("cron"), form.text("task"), timezone=timezone, user_id=user)
    elif form.text("remove") in (routine.id for routine in await routines.alist(user_id=user)):
        await routines.aremove(form.text("remove"))
    else:
        raise Problem(404, "There is no such routine.", field="remove")
    return redirect(request, link(request, "teams", listed.name, "routines"))
