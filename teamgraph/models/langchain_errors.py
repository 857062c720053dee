"""From the exceptions of LangChain's integrations, and of the SDKs under them, to ours."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from teamgraph.errors import ContextOverflow, ModelError, RequestRefused
from teamgraph.models.failures import Failure, UnknownModel, failure_from, overflow_in

# Anthropic's words, and Bedrock's.
NO_SUCH_MODEL = re.compile(
    r"^HTTP 404: model:|model identifier is invalid|on-demand throughput|end of its life"
)
# Inside a stream, only the code tells what Bedrock's error is.
AWS_STATUSES = {
    "throttlingexception": 429,
    "servicequotaexceededexception": 429,
    "validationexception": 400,
    "modelstreamerrorexception": 500,
    "internalserverexception": 500,
    "serviceunavailableexception": 503,
}


@dataclass(slots=True)
class _Response:
    status: int | None
    body: object
    headers: Mapping[str, str] = field(default_factory=dict)


def error_from(cause: Exception) -> ModelError:
    """Our error for this exception. A `Failure` says whether another attempt may succeed."""
    from langchain_core import exceptions

    if isinstance(cause, ModelError):
        return cause
    text = f"{type(cause).__name__}: {cause}"
    if isinstance(cause, exceptions.ContextOverflowError):
        return overflow_in(text) or ContextOverflow(text)
    if isinstance(cause, exceptions.ModelRefusalError):
        return RequestRefused(text)
    response = next(_responses_in(cause), None)
    if response:
        error = failure_from(response.body, response.status, response.headers)
        if NO_SUCH_MODEL.search(str(error)):
            return UnknownModel(str(error))
        return error
    return overflow_in(text) or Failure(text, transient=_is_network_fault(cause))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _responses_in(cause: Exception) -> Iterator[_Response]:
    """What the provider answered, from the most exact source to the least."""
    from langchain_core import exceptions

    for error in _chain(cause):
        response = _response_of(error)
        if response:
            yield response
    statuses = {
        exceptions.ModelInvalidRequestError: 400,
        exceptions.ModelAuthenticationError: 401,
        exceptions.ModelNotFoundError: 404,
        exceptions.ModelRateLimitError: 429,
        exceptions.ModelAPIError: 500,
    }
    for kind, status in statuses.items():
        if isinstance(cause, kind):
            yield _Response(status, str(cause))


def _response_of(error: BaseException) -> _Response | None:
    http = getattr(error, "response", None)
    if isinstance(http, dict) and "Error" in http:
        return _aws_response(http, str(error))
    statuses = (
        getattr(error, "status_code", None),
        getattr(http, "status_code", None),
        getattr(error, "code", None),  # Google's
    )
    status = next((int(s) for s in statuses if isinstance(s, int) and 200 <= s < 600), None)
    if status is None:
        return None
    bodies = (getattr(error, "body", None), getattr(error, "details", None))
    body = next((body for body in bodies if isinstance(body, dict)), str(error))
    headers = getattr(http, "headers", None) or {}
    return _Response(status if status >= 400 else None, body, headers)


def _aws_response(http: dict[str, Any], text: str) -> _Response:
    metadata = http.get("ResponseMetadata", {})
    status = metadata.get("HTTPStatusCode")
    if status == 400:  # AWS reports bad credentials so too
        status = 403
    status = AWS_STATUSES.get(str(http["Error"].get("Code")).lower(), status)
    return _Response(status, text, metadata.get("HTTPHeaders", {}))


def _is_network_fault(cause: Exception) -> bool:
    # By name, since each SDK has classes of its own, and none of them need be installed.
    names = {kind.__name__ for error in _chain(cause) for kind in type(error).__mro__}
    return not names.isdisjoint(
        {
            *("ModelConnectionError", "ModelTimeoutError", "IncompleteStreamError"),
            *("ConnectionError", "TimeoutError", "TransportError", "HTTPClientError"),
            *("ClientConnectionError", "ProtocolError"),
        }
    )
