"""From an error to its response: JSON for the API, and words for people."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from teamgraph import errors
from teamgraph.state.values import Json, storable
from teamgraph.web.addresses import inner_path
from teamgraph.web.responses import page

_STATUSES: dict[type[Exception], int] = {
    errors.InvalidInput: 400,
    errors.DefinitionError: 400,
    errors.ThreadNotFound: 404,
    errors.ThreadBusy: 409,
    errors.ThreadPaused: 409,
    errors.StaleDecision: 409,
    errors.DefinitionChanged: 409,
    errors.RunFailed: 502,
    errors.ModelError: 502,
    errors.StoreError: 503,
}
_FOR_PROGRAMS = ("/api/", "/v1/", "/openapi.json", "/mcp", "/a2a/", "/.well-known/")
_PAUSED = "The thread is paused. Decide its requirements, cancel it, or give if_busy."
"""In place of the core's words, which name Python methods."""


class Problem(errors.TeamGraphError):
    """A request that is refused, with the field at fault if there is one."""

    def __init__(self, status: int, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.status, self.field = status, field


def is_api(request: Request) -> bool:
    return inner_path(request).startswith(_FOR_PROGRAMS)


def status_of(error: Exception) -> int:
    if isinstance(error, Problem):
        return error.status
    if isinstance(error, HTTPException):
        return error.status_code
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


def described(error: Exception) -> Json:
    """`param` repeats `field` under the name that OpenAI's clients read."""
    kind, message = type(error).__name__, str(error)
    if isinstance(error, Problem | HTTPException):
        kind = "RequestRefused"
    if isinstance(error, HTTPException):
        message = error.detail
    elif isinstance(error, errors.ThreadPaused):
        message = _PAUSED
    field = storable(getattr(error, "field", None))
    return {
        "type": kind,
        "message": storable(message),
        "field": field,
        "param": field,
        "thread_id": getattr(error, "thread_id", None),
    }


async def respond(request: Request, error: Exception) -> Response:
    status, about = status_of(error), described(error)
    if not is_api(request):
        template = "alert.html" if "hx-request" in request.headers else "problem.html"
        return page(request, template, status, message=about["message"], code=status)
    # OpenAI's clients would repeat a failed request, and with it all that the team had done.
    headers = {"x-should-retry": "false", **(getattr(error, "headers", None) or {})}
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return JSONResponse({"error": about}, status, headers)
