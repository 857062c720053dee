"""Templates, and the responses that pages give."""

import json
import time
import zlib
from datetime import UTC, datetime
from functools import partial
from typing import Any

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from teamgraph.state.values import clip
from teamgraph.views.terminal_text import counted, dollars
from teamgraph.web import labels, statuses
from teamgraph.web.addresses import link
from teamgraph.web.markdown import linked, markdown

_COLOURS = 8
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def _readable(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, indent=2, ensure_ascii=False)


def _more(amount: float, measure: str) -> str:
    """So much more of what a limit counts, such as `1 more handoff`."""
    if measure == "cost":
        return f"{dollars(amount)} more"
    return counted(amount, f"more {measure.removesuffix('s')}")


def _colour(name: str) -> str:
    return f"c{zlib.crc32(name.encode()) % _COLOURS}"


def _for_a_page(message: str) -> str:
    """Without the advice to a programmer that ends a `Map`'s. Its card has the same figures."""
    return message.partition(" It needs about Limits(")[0]


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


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
_templates.globals.update(labels=labels, statuses=statuses)
_templates.filters.update(
    markdown=markdown,
    linked=linked,
    more=_more,
    readable=_readable,
    colour=_colour,
    ago=_ago,
    moment=_moment,
    for_a_page=_for_a_page,
    clip=clip,
    amount=labels.amount,
    counted=counted,
)


def render(request: Request, template: str, /, **values: Any) -> str:
    shared = {"request": request, "link": partial(link, request), "site": request.app.state.site}
    return _templates.get_template(template).render(shared | values)


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    return HTMLResponse(render(request, template, **values), status)


def region(id: str, content: Markup) -> Markup:
    """Tells a live page to show this in the element that has this id."""
    wrapper = Markup('<hx-partial hx-target="#{}" hx-swap="innerMorph">{}</hx-partial>')
    return wrapper.format(id, content)


def changes_since(html: Markup, position: object) -> Response:
    """For a page that asked what is new. It gives `position` back when it next asks."""
    return HTMLResponse(html, headers={"X-Position": str(position)})


def redirect(request: Request, address: str) -> Response:
    if "hx-request" in request.headers:
        return Response(status_code=204, headers={"HX-Redirect": address})
    return RedirectResponse(address, 303)
