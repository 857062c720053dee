"""Who may ask, from where, and how much. Every request passes through here."""

import hmac
import ipaddress
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from teamgraph import background
from teamgraph.errors import DefinitionError
from teamgraph.views.run_requests import identifier
from teamgraph.web.addresses import inner_path, link, scheme_of
from teamgraph.web.problems import Problem, is_api, respond
from teamgraph.web.responses import page

Identify = Callable[[Request], str | int | Awaitable[str | int | None] | None]

MAX_BODY = 25 * 2**20
_MAX_SIGN_IN = 16_384
_SIGN_IN_FOR = 30 * 24 * 3600
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}


class Access:
    """The settings of `create_app` that say who is let in."""

    def __init__(
        self,
        token: str | Literal[False],
        identify: Identify | None,
        hosts: Sequence[str],
        origins: Sequence[str],
    ) -> None:
        if token is not False and not (token.strip() and token.isascii()):
            raise DefinitionError("A token is ASCII text that is not empty.")
        for option, given in (("hosts", hosts), ("origins", origins)):
            if isinstance(given, str):
                raise DefinitionError(f"`{option}` is a list, such as [{given!r}].")
        self.token: str | Literal[False] = token and token.strip()
        self.identify = identify
        self.hosts = {"localhost", *filter(None, map(_host_name, hosts))}
        self.origins = [origin.lower().rstrip("/") for origin in origins]

    @property
    def cookie(self) -> tuple[str, str]:
        """Its name differs by token, so that servers on two ports do not sign each other out."""
        name, value = (
            hmac.new(str(self.token).encode(), use, "sha256").hexdigest() for use in (b"n", b"v")
        )
        return f"teamgraph-{name[:8]}", value

    def is_token(self, given: str) -> bool:
        return self.token is not False and _same(given.strip(), self.token)

    def admits(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if self.token is False or (scheme.lower() == "bearer" and self.is_token(given)):
            return True
        return self.has_cookie(request)

    def has_cookie(self, request: Request) -> bool:
        name, value = self.cookie
        return self.token is not False and _same(request.cookies.get(name, ""), value)

    def check_host(self, request: Request) -> None:
        """Another site can point its own name at this machine, but cannot do so with a number."""
        try:
            name = urlsplit(f"//{request.headers.get('host', '')}").hostname
            if name not in self.hosts:
                ipaddress.ip_address(name or "")
        except ValueError:
            message = "This server is not known by that Host. Add it with --allow-host, or `hosts`."
            raise Problem(400, message, field="Host") from None

    def check_origin(self, request: Request) -> None:
        origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
        if origin is None:
            is_ours = request.method in ("GET", "HEAD") or site in (None, "same-origin", "none")
        else:
            is_ours = origin in self.origins or origin.partition("://")[2] == request.url.netloc
        if not is_ours:
            message = "Requests from that Origin are refused. Add it to `origins`."
            raise Problem(403, message, field="Origin")


def _host_name(given: str) -> str | None:
    """Of a name as people write it: alone, with a port, or as a whole address."""
    if "//" not in given:
        given = f"//{given}"
    return urlsplit(given).hostname


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _cookie_path(request: Request) -> str:
    return link(request).rstrip("/") or "/"


async def too_large(request: Request, _: Exception | None = None) -> Response:
    message = f"A request, with its files, is at most {MAX_BODY >> 20} MB."
    return await respond(request, Problem(413, message, field="body"))


async def _offered_token(request: Request) -> str:
    """The link has it in the address. One that is typed comes in the body, which no log keeps."""
    size = request.headers.get("content-length", "")
    if request.method == "POST" and size.isdecimal() and int(size) <= _MAX_SIGN_IN:
        return parse_qs((await request.body()).decode("latin-1")).get("token", [""])[0]
    return request.query_params["token"]


class Guard:
    """Lets a request in or answers it, and gives every response the same safe headers."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app = app
        self.limited = RequestBodyLimitMiddleware(app, MAX_BODY)
        self.access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        request = Request(scope, receive)
        is_static = inner_path(request).startswith("/static/")

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "no-cache" if is_static else "no-store"
            await send(message)

        try:
            self.access.check_host(request)
            self.access.check_origin(request)
            answer = None if is_static else await self._let_in(request)
        except Problem as problem:
            answer = await respond(request, problem)
        await (answer or self.limited)(scope, receive, send_safely)

    async def _let_in(self, request: Request) -> Response | None:
        """`None` if the request may go on, with its user noted."""
        access = self.access
        if access.token and not is_api(request) and "token" in request.query_params:
            return self._sign_in(request, await _offered_token(request))
        if access.token and (request.method, inner_path(request)) == ("POST", "/sign-out"):
            response = RedirectResponse(link(request), 303)
            response.delete_cookie(access.cookie[0], path=_cookie_path(request))
            return response
        if not access.admits(request):
            if is_api(request):
                message = "Send the server's token as `Authorization: Bearer TOKEN`."
                raise Problem(401, message, field="Authorization")
            if request.method != "GET" or "hx-request" in request.headers:
                raise Problem(401, "You are signed out. Reload the page to sign in.")
            return page(request, "sign_in.html", 401, is_wrong=False)
        user = access.identify and await background.call(access.identify, request)
        if access.identify and (user is None or user is False or user == ""):
            raise Problem(401, "Sign in to the application first.")
        size = request.headers.get("content-length", "")
        if size.isdecimal() and int(size) > MAX_BODY:
            return await too_large(request)
        request.scope["teamgraph.user"] = identifier("A user's id", user)
        request.scope["teamgraph.has_cookie"] = access.has_cookie(request)
        await request.app.state.site.open()  # a mounted application is told of no start
        return None

    def _sign_in(self, request: Request, token: str) -> Response:
        """Trade the token for a cookie, and take it out of the address."""
        if not self.access.is_token(token):
            return page(request, "sign_in.html", 401, is_wrong=True)
        url = request.url.remove_query_params("token")
        path = "/" + url.path.lstrip("/\\")  # two slashes would name another site
        if url.query:
            path += f"?{url.query}"
        response = RedirectResponse(path, 303)
        response.set_cookie(
            *self.access.cookie,
            max_age=_SIGN_IN_FOR,
            path=_cookie_path(request),
            secure=scheme_of(request) == "https",
            httponly=True,
            samesite="lax",  # so that the bookmarklet arrives signed in
        )
        return response
