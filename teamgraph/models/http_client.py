"""The HTTP client that the openai SDK is given. It hands each request straight to aiohttp.

The SDK's own aiohttp client takes a request and its response through httpx's layers too, for
redirects, cookies and decoding, all of which aiohttp does in less time.
"""

import functools
from typing import Any

import aiohttp
import httpx2
import openai

CONNECT_SECONDS = 20
_CONNECTIONS = 1000
_KEEP_ALIVE_SECONDS = 5
_TLS = httpx2.create_ssl_context()

_parse_url = functools.lru_cache(256)(httpx2.URL)


class Body(httpx2.AsyncByteStream):
    """The stream of a successful response. Its receiver reads `source`, and closes it."""

    def __init__(self, source: aiohttp.ClientResponse) -> None:
        self.source = source


class HttpClient(openai.DefaultAioHttpClient):
    """For one event loop."""

    def __init__(self) -> None:
        super().__init__(verify=_TLS)
        connector = aiohttp.TCPConnector(
            limit=_CONNECTIONS, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=_TLS
        )
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS)
        self._session = aiohttp.ClientSession(connector=connector, timeout=timeout)

    def build_request(self, method: str, url: Any, **parts: Any) -> httpx2.Request:
        # The SDK gives a whole address and every header, so there are no defaults to merge in.
        stream = httpx2.ByteStream(parts.get("content") or b"")
        return httpx2.Request(method, _parse_url(url), headers=parts["headers"], stream=stream)

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        assert isinstance(request.stream, httpx2.ByteStream)
        response = await self._session.request(
            request.method,
            str(request.url),
            headers=request.headers.multi_items(),
            data=b"".join(request.stream) or None,
            **self._proxy_options(request.url),
        )
        if response.status < 300:
            return httpx2.Response(response.status, stream=Body(response), request=request)
        async with response:
            content = await response.read()
        headers = httpx2.Headers(response.raw_headers)
        headers.pop("content-encoding", None)  # aiohttp has decoded it
        return httpx2.Response(response.status, headers=headers, content=content, request=request)

    def _proxy_options(self, url: httpx2.URL) -> dict[str, Any]:
        """The proxy that the SDK would use. aiohttp reads the variables in another way."""
        proxy: httpx2.Proxy | None = getattr(self._transport_for_url(url), "proxy", None)
        if proxy is None:
            return {}
        login = aiohttp.BasicAuth(*proxy.auth) if proxy.auth else None
        return {"proxy": str(proxy.url), "proxy_auth": login}

    async def aclose(self) -> None:
        await self._session.close()
        await super().aclose()
