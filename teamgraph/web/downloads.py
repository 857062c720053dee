"""A thread's files, for the pages and the API. None is ever served as a page of this site."""

import asyncio
import re
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.web.addresses import segment
from teamgraph.web.problems import Problem
from teamgraph.web.site import thread_at

_PLAIN_TYPE = re.compile(r"[a-z0-9.-]+/[a-z0-9.+-]+")
_RUN_BY_BROWSERS = re.compile(r"html|[/+]xml|xsl|script|css|wasm|multipart")
_UNFIT_FOR_A_NAME = re.compile(r"[/\\\x00-\x1f\x7f\u202a-\u202e\u2066-\u2069]")


async def download_file(request: Request) -> Response:
    """A file that was sent to a thread, or that its tools made, as an attachment."""
    thread = await thread_at(request)
    wanted = segment(request, "file")
    file = next((one for one in (await thread.refresh()).files() if one.id == wanted), None)
    data = await asyncio.to_thread(lambda: file.data) if file else None
    if file is None or data is None:
        raise Problem(404, "This thread holds no such file.", field="file")
    name = quote(_UNFIT_FOR_A_NAME.sub("_", file.name)[-200:], safe="")
    headers = {
        "Content-Type": _harmless(file.media_type),
        "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
    }
    return Response(data, headers=headers)


def _harmless(media_type: str) -> str:
    bare = media_type.partition(";")[0].strip().lower()
    if _PLAIN_TYPE.fullmatch(bare) and not _RUN_BY_BROWSERS.search(bare):
        return bare
    return "application/octet-stream"
