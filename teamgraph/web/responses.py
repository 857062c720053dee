"""Templates, and the responses that pages give."""

import json
import time
import zlib
from functools import partial
from typing import Any

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from teamgraph.state.values import clip
from teamgraph.views.terminal_text import counted
from teamgraph.web import labels
from teamgraph.web.addresses import link
from teamgraph.web.markdown import markdown

_COLOURS = 8
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def _readable(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, indent=2, ensure_ascii=False)


def _colour(name: str) -> str:
    return f"c{zlib.crc32(name.encode()) % _COLOURS}"


def _ago(moment: float) -> str:
    passed = time.time() - moment
    for unit, seconds in _UNITS:
        if passed >= seconds:
            return f"{counted(passed // seconds, unit)} ago"
    return "just now"


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("teamgraph.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals["labels"] = labels
_templates.filters.update(
    markdown=markdown,
    readable=_readable,
    colour=_colour,
    ago=_ago,
    clip=clip,
    amount=labels.amount,
    counted=counted,
)


def render(request: Request, template: str, /, **values: Any) -> str:
    shared = {"request": request, "link": partial(link, request), "site": request.app.state.site}
    return _templates.get_template(template).render(shared | values)


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    return HTMLResponse(render(request, template, **values), status)


def redirect(request: Request, address: str) -> Response:
    if "hx-request" in request.headers:
        return Response(status_code=204, headers={"HX-Redirect": address})
    return RedirectResponse(address, 303)
