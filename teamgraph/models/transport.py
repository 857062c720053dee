"""Requests through the openai SDK, with one pool of connections for each event loop.

Importing this module is slow, so `lazy.TRANSPORT` does it on a thread.
"""

import asyncio
import atexit
import functools
import os
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import aiohttp
import httpx2
import openai
from openai._models import FinalRequestOptions

from teamgraph.background import pace
from teamgraph.errors import ModelError
from teamgraph.models.failures import Failure, failure_from
from teamgraph.models.http_client import Body, HttpClient
from teamgraph.models.providers import Endpoint, public_url

CLIENTS_KEPT = 256
STARTS_AT_ONCE = 16
NETWORK_ERRORS = (openai.APIConnectionError, httpx2.RequestError, aiohttp.ClientError, OSError)


class _Client(openai.AsyncOpenAI):
    """The SDK's client, with its headers settled once and none that describe this machine."""

    def __init__(self, endpoint: Endpoint, http: HttpClient) -> None:
        super().__init__(
            api_key=endpoint.key or "none",
            base_url=endpoint.url,
            http_client=http,
            max_retries=0,
            timeout=None,
        )
        usual = super().default_headers
        headers = {
            name.lower(): value
            for name, value in usual.items()
            if isinstance(value, str)
            and not name.startswith("X-Stainless")
            and (endpoint.is_openai or name in ("Content-Type", "User-Agent"))
        }
        headers["accept-encoding"] = "gzip"
        headers |= {name.lower(): value for name, value in endpoint.headers}
        self._headers = headers
        omitted = {"x-stainless-retry-count": openai.omit}
        if not endpoint.key and "authorization" not in headers:
            omitted["Authorization"] = openai.omit
        # Made once and then copied, since `client.post` takes longer to make them than to send.
        self._options = FinalRequestOptions.construct(
            method="get", url=endpoint.url, headers=omitted, security={"bearer_auth": True}
        )

    @property
    def default_headers(self) -> dict[str, Any]:
        return self._headers

    async def send(self, method: str, body: bytes | None) -> aiohttp.ClientResponse:
        """A successful response, of which only the headers have been read."""
        options = self._options.model_copy(update={"method": method, "content": body})
        response = await self.request(httpx2.Response, options, stream=True)
        assert isinstance(response.stream, Body)
        return response.stream.source


class _Pool:
    """The connections of one event loop, which no other loop may use."""

    def __init__(self) -> None:
        self.http = http = HttpClient()
        self.client = functools.lru_cache(CLIENTS_KEPT)(lambda endpoint: _Client(endpoint, http))
        self.pid = os.getpid()
        self.lifetime = self._open(asyncio.get_running_loop())

    async def _open(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
        # A loop has no hook for its shutdown, but it does close its open generators.
        try:
            yield
        finally:
            _pools.pop(loop, None)
            await self.http.aclose()

    async def close(self) -> None:
        await self.lifetime.aclose()


_pools: dict[asyncio.AbstractEventLoop, _Pool] = {}


async def _client_for(endpoint: Endpoint) -> _Client:
    loop = asyncio.get_running_loop()
    pool = _pools.get(loop)
    if pool is None:
        pool = _pools[loop] = _Pool()
        await anext(pool.lifetime)
        for other in list(_pools):
            if other.is_closed():
                abandoned = _pools.pop(other, None)
                if abandoned:
                    await abandoned.close()
    await pace("requests", STARTS_AT_ONCE)
    return pool.client(endpoint)


@atexit.register
def _close_pools() -> None:
    for loop, pool in list(_pools.items()):
        with suppress(Exception):
            if pool.pid != os.getpid():
                continue
            if loop.is_running():
                asyncio.run_coroutine_threadsafe(pool.close(), loop).result(timeout=1)
            elif loop.is_closed():
                asyncio.run(pool.close())
            else:
                loop.run_until_complete(pool.close())


async def post(endpoint: Endpoint, body: bytes, feed: Callable[[bytes], bool] | None) -> bytes:
    """Send JSON and return the response, or stream it to `feed` until that returns true."""
    client = await _client_for(endpoint)
    with _as_model_errors(endpoint):
        async with await client.send("post", body) as response:
            if feed is None:
                return await response.read()
            async for chunk in response.content.iter_any():
                if feed(chunk):
                    break
    return b""


async def get(endpoint: Endpoint) -> bytes:
    client = await _client_for(endpoint)
    with _as_model_errors(endpoint):
        async with await client.send("get", None) as response:
            return await response.read()


@contextmanager
def _as_model_errors(endpoint: Endpoint) -> Iterator[None]:
    try:
        yield
    except openai.APIStatusError as error:
        headers: Mapping[str, str] = error.response.headers
        raise failure_from(error.body, error.status_code, headers) from None
    except NETWORK_ERRORS as error:
        raise _broken_connection(endpoint, error) from None


def _broken_connection(endpoint: Endpoint, error: BaseException) -> ModelError:
    causes = [error]
    while causes[-1].__cause__:
        causes.append(causes[-1].__cause__)
    refused = any(isinstance(cause, ConnectionRefusedError) for cause in causes)
    reason = next(filter(None, map(str, reversed(causes))), type(error).__name__)
    outcome = f"failed: {reason}"
    if refused:
        outcome = "was refused. Is the server running?"
    return Failure(f"The connection to {public_url(endpoint.url)} {outcome}", transient=True)
