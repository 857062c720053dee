"""HTTP for addresses that a model chose: it reaches the public internet and nothing else."""

import socket
from collections.abc import Collection
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx2

from teamgraph.background import call
from teamgraph.errors import InvalidInput

_DEFAULT_PORTS = {"http": 80, "https": 443}
_NAT64 = ip_network("64:ff9b::/96")
_IPV6_UNICAST = ip_network("2000::/3")
# Some Python versions call the first global. The second is a service of Azure's hosts.
_NOT_PUBLIC = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def is_public(address: str) -> bool:
    """Whether an IP address is on the public internet, however it is wrapped in IPv6."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        wrapped = _wrapped_ipv4(ip)
        if wrapped:
            return is_public(str(wrapped))
        return ip in _IPV6_UNICAST and ip.is_global
    return ip.is_global and not ip.is_multicast and not any(ip in net for net in _NOT_PUBLIC)


def _wrapped_ipv4(ip: IPv6Address) -> IPv4Address | None:
    if ip in _NAT64:
        return IPv4Address(ip.packed[-4:])
    return ip.ipv4_mapped or ip.sixtofour


class PublicTransport(httpx2.AsyncHTTPTransport):
    """Looks a host up once, checks its addresses, and connects to those very addresses."""

    def __init__(self, allow: Collection[str]) -> None:
        # A kept connection is found by its address, so it could serve a name that it did not prove.
        super().__init__(limits=httpx2.Limits(max_keepalive_connections=0))
        self._allow = {host.lower() for host in allow}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        *others, last = await self._addresses(request.url)
        for address in others:
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                return await self._send(request, address)
        return await self._send(request, last)

    async def _addresses(self, url: httpx2.URL) -> list[str]:
        if url.scheme not in _DEFAULT_PORTS or not url.host:
            raise InvalidInput(f"{str(url)!r} is not an http or https address.")
        port = url.port or _DEFAULT_PORTS[url.scheme]
        try:
            found = await call(socket.getaddrinfo, url.raw_host, port, type=socket.SOCK_STREAM)
        except socket.gaierror as error:
            raise InvalidInput(f"The host {url.host!r} was not found.") from error
        found.sort(key=lambda entry: entry[0] != socket.AF_INET)  # IPv6 is more often unreachable
        addresses = [entry[4][0] for entry in found]
        allowed = self._allow & {url.host, f"{url.host}:{port}", url.netloc.decode()}
        if not allowed and not all(map(is_public, addresses)):
            raise InvalidInput(f"{url.host!r} is a private address, which may not be fetched.")
        return addresses

    async def _send(self, request: httpx2.Request, address: str) -> httpx2.Response:
        pinned = httpx2.Request(
            request.method,
            request.url.copy_with(host=address),
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "sni_hostname": request.url.raw_host.decode()},
        )
        return await super().handle_async_request(pinned)


async def read_body(response: httpx2.Response, limit: int) -> bytes:
    """A streamed body, refused as soon as it passes `limit` bytes once unpacked."""
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            raise InvalidInput(f"{response.url.host} sent more than the limit of {limit:,} bytes.")
    return bytes(body)
