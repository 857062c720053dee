"""Exporting and importing threads, for the pages and the API alike."""

import asyncio
import re
import uuid
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.background import wait
from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.debug.export import export_bytes, import_export, parse_export
from teamgraph.library.made_teams import Listed
from teamgraph.state.values import Json
from teamgraph.views.run_requests import identifier
from teamgraph.web.problems import Problem
from teamgraph.web.site import Visitor, team_at, thread_at


async def export_thread(request: Request) -> Response:
    """A thread as one JSON file, with its prompts and files."""
    Visitor.of(request).check_trusted("read a team's prompts")
    stored = (await thread_at(request)).thread
    data = await asyncio.to_thread(lambda: wait(export_bytes(stored.read())))
    name = quote(re.sub(r"[/\\]", "_", stored.id), safe="")
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}.json"}
    return Response(data, headers=headers, media_type="application/json")


async def importing_team(request: Request) -> Listed:
    """An export can hold any reply of a model, so importing is as strong as editing a fork."""
    Visitor.of(request).check_trusted("import threads")
    return await team_at(request)


async def store_export(
    visitor: Visitor, listed: Listed, data: bytes, name: str, thread_id: str | None = None
) -> ThreadRow:
    """It becomes the visitor's. `name` is what errors call it."""
    content = await asyncio.to_thread(parse_export, data, name)
    if thread_id is not None and not await _is_free(listed, thread_id):
        raise Problem(409, f"The id {thread_id!r} cannot be used. Give another.", field="thread_id")
    thread_id = thread_id or _own_id(content)
    if thread_id is None or not await _is_free(listed, thread_id):
        thread_id = uuid.uuid4().hex[:20]
    importing = import_export(
        listed.team.storage, content, listed.name, thread_id, owner=visitor.user, is_trusted=False
    )
    journal = await asyncio.to_thread(wait, importing)
    return journal.row


def _own_id(content: Json) -> str | None:
    match content:
        case {"thread": {"id": str(own)}}:
            return identifier("The export's id", own)
    return None


async def _is_free(listed: Listed, thread_id: str) -> bool:
    """Clients would take `.` and `..` out of every address."""
    return thread_id not in (".", "..") and await listed.team.storage.row(thread_id) is None
