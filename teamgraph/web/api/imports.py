"""Importing a thread."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from teamgraph.web.api import responses
from teamgraph.web.api.bodies import Id, Query, as_field_error, read_query
from teamgraph.web.exports import importing_team, store_export
from teamgraph.web.site import Visitor


class ImportQuery(Query):
    thread_id: Id | None = None
    """By default the export's own, or a new one if that is taken."""


async def import_thread(request: Request) -> Response:
    """Store an export as a thread of the caller's. Nothing runs, and no approval comes with it."""
    listed = await importing_team(request)
    thread_id = read_query(request, ImportQuery).thread_id
    data = await request.body()
    with as_field_error("body"):
        row = await store_export(Visitor.of(request), listed, data, "in the body", thread_id)
    return JSONResponse(responses.ThreadSummary.of_row(row).to_dict())
