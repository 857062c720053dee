"""Addresses. A team's name or a thread's id may hold any character, a slash too."""

from typing import Any
from urllib.parse import quote, unquote, urlencode

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send


def link(request: Request, *segments: object, **query: Any) -> str:
    """The path of a page, wherever the application is mounted."""
    path = "/".join(quote(str(segment), safe="") for segment in segments)
    given = urlencode({name: value for name, value in query.items() if value is not None})
    if given:
        path += f"?{given}"
    return f"{request.scope.get('root_path', '')}/{path}"


def scheme_of(request: Request) -> str:
    """Uvicorn believes only a proxy on its own machine. A false `https` would do no harm."""
    if request.headers.get("x-forwarded-proto") == "https":
        return "https"
    return request.url.scheme


def full_link(request: Request, *segments: object) -> str:
    """A link that works from outside the site."""
    return f"{scheme_of(request)}://{request.url.netloc}{link(request, *segments)}"


def inner_path(request: Request) -> str:
    """The path within this application."""
    return str(request.scope["path"].removeprefix(request.scope.get("root_path", "")))


def segment(request: Request, name: str) -> str:
    return unquote(request.path_params[name])


class KeepSlashes:
    """Servers decode `%2F` before routing. This keeps it, and `%25`, for `segment` to decode."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        raw = scope.get("raw_path") or b""
        if b"%" in raw:
            parts = map(unquote, raw.decode("latin-1").partition("?")[0].split("/"))
            path = "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)
            scope = {**scope, "path": path}
        await self.app(scope, receive, send)
