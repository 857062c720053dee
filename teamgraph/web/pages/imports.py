"""Importing a thread."""

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.web.addresses import link
from teamgraph.web.exports import importing_team, store_export
from teamgraph.web.pages.forms import Form
from teamgraph.web.problems import Problem
from teamgraph.web.responses import redirect
from teamgraph.web.site import Visitor


async def upload(request: Request) -> Response:
    listed, form = await importing_team(request), await Form.of(request)
    if len(form.uploads) != 1:
        raise Problem(400, "Choose one exported thread.", field="file")
    [(file, data)] = form.uploads
    row = await store_export(Visitor.of(request), listed, data, file.filename or "file")
    return redirect(request, link(request, "teams", row.team, "threads", row.id))
