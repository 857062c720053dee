"""Reaching an A2A agent, with errors that hold none of its keys. It needs the `a2a` extra."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Mapping
from urllib.parse import urlsplit

import httpx2
from a2a import types as a2a
from a2a.client import Client, ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from google.protobuf.json_format import ParseError

from teamgraph.errors import TeamGraphError
from teamgraph.models.redaction import keep_out_of_logs
from teamgraph.state.values import clip
from teamgraph.tools.server_secrets import ServerSecrets, public_address
from teamgraph.tools.toolkit import USER_AGENT, reason

MOST_BYTES = 100 * 2**20
"""Of one response."""
_TIME_TO_CONNECT = 30
_LONGEST_ERROR = 2000
_URL = re.compile(r"https?://[^\s'\"]+", re.IGNORECASE)
_HTTP_ADVICE = re.compile(r"\nFor more information check: \S+")


@contextlib.asynccontextmanager
async def connected(
    url: str, headers: Mapping[str, str], timeout: float | None
) -> AsyncIterator[tuple[a2a.AgentCard, Client]]:
    """An agent's card and its client. Any error inside becomes one that is safe to store."""
    secrets, address = ServerSecrets(), public_address(url)
    try:
        url = secrets.expanded(url)
        secrets.add_those_of(url)
        keep_out_of_logs(url)
        async with httpx2.AsyncClient(
            headers={"User-Agent": USER_AGENT, **secrets.expanded_values(headers)},
            timeout=httpx2.Timeout(_TIME_TO_CONNECT, read=None),  # the member has its own timeout
            event_hooks={"response": [_limit_size]},
        ) as http:
            card = await _card_at(http, url, min(timeout or _TIME_TO_CONNECT, _TIME_TO_CONNECT))
            if headers or urlsplit(url).password:
                _keep_to_server(card, url)
            bindings = ["JSONRPC", "HTTP+JSON"]
            config = ClientConfig(httpx_client=http, supported_protocol_bindings=bindings)
            yield card, ClientFactory(config).create(card)
    except Exception as error:
        cause = _URL.sub(_without_path, _HTTP_ADVICE.sub("", reason(error)))
        cause = clip(secrets.left_out_of(cause), _LONGEST_ERROR).rstrip(".")
        raise TeamGraphError(f"The agent at {address} gave no result: {cause}.") from None


async def _card_at(http: httpx2.AsyncClient, url: str, timeout: float) -> a2a.AgentCard:
    """The SDK's own reader logs the whole address."""
    parts = urlsplit(url)
    if not parts.path.endswith(".json"):
        parts = parts._replace(path=parts.path.rstrip("/") + AGENT_CARD_WELL_KNOWN_PATH)
    try:
        async with asyncio.timeout(timeout):
            response = await http.get(parts.geturl())
    except TimeoutError:
        raise TeamGraphError(f"it sent no card within {timeout} s") from None
    except httpx2.TransportError as error:
        raise TeamGraphError(f"it cannot be reached ({reason(error)})") from None
    if not response.is_success:
        status = f"{response.status_code} {response.reason_phrase}"
        raise TeamGraphError(f"the request for its card was answered with {status}")
    try:
        return parse_agent_card(response.json())
    except (ValueError, ParseError, RecursionError):
        raise TeamGraphError("what it has in place of a card is no A2A agent card") from None


def _keep_to_server(card: a2a.AgentCard, url: str) -> None:
    """Keys go only to the server that they were given for, whichever one its card names."""
    given = urlsplit(url)
    for interface in card.supported_interfaces:
        named = urlsplit(interface.url)
        interface.url = named._replace(scheme=given.scheme, netloc=given.netloc).geturl()


def _without_path(url: re.Match[str]) -> str:
    scheme, _, rest = url[0].partition("://")
    return f"{scheme}://{re.split('[/?#]', rest)[0].rpartition('@')[2]}"


async def _limit_size(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _LimitedStream(response.stream)


class _LimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > MOST_BYTES:
                raise TeamGraphError(f"it sent more than {MOST_BYTES >> 20} MB")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
