"""Requests through the openai SDK, with one pool of connections for each event loop.

Importing this module is slow, so `lazy.TRANSPORT` does it on a thread.
"""

import asyncio
import atexit
import functools
import os
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from typing import Any

import aiohttp
import httpx2
import openai

from teamgraph.background import pace
from teamgraph.errors import ModelError
from teamgraph.models.failures import Failure, failure_from
from teamgraph.models.providers import Endpoint, public_url

CONNECT_SECONDS = 20
CLIENTS_KEPT = 256
STARTS_AT_ONCE = 16
TLS = httpx2.create_ssl_context()
NETWORK_ERRORS = (openai.APIConnectionError, httpx2.RequestError, aiohttp.ClientError, OSError)

_parse_url = functools.lru_cache(CLIENTS_KEPT)(httpx2.URL)


class _Http(openai.DefaultAioHttpClient):
    """The SDK's aiohttp client. httpx's own pool costs more with each request in flight."""

    def build_request(self, method: str, url: Any, **parts: Any) -> httpx2.Request:
        # The SDK gives a whole address and every header, so there are no defaults to merge in.
        return httpx2.Request(
            method,
            _parse_url(url),
            content=parts.get("content"),
            headers=parts["headers"],
            extensions={"timeout": {"connect": CONNECT_SECONDS}},
        )


class _Client(openai.AsyncOpenAI):
    """The SDK's client, with its headers settled once and none that describe this machine."""

    def __init__(self, endpoint: Endpoint, http: _Http) -> None:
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
        # The SDK deep-copies the default of each option that is left out, on every request.
        self.options: openai.RequestOptions = {
            "headers": omitted,
            "params": {},
            "max_retries": 0,
            "timeout": None,
            "security": {"bearer_auth": True},
        }

    @property
    def default_headers(self) -> dict[str, Any]:
        return self._headers


class _Pool:
    """The connections of one event loop, which no other loop may use."""

    def __init__(self) -> None:
        self.http = http = _Http(verify=TLS)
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
        response = await client.post(
            endpoint.url,
            cast_to=httpx2.Response,
            content=body,
            options=client.options,
            stream=feed is not None,
        )
        if feed is None:
            return response.content
        async with aclosing(response), aclosing(response.aiter_bytes()) as chunks:
            async for chunk in chunks:
                if feed(chunk):
                    break
        return b""


async def get(endpoint: Endpoint) -> bytes:
    client = await _client_for(endpoint)
    with _as_model_errors(endpoint):
        response = await client.get(endpoint.url, cast_to=httpx2.Response, options=client.options)
        return response.content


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
