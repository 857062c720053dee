"""A tool that searches the web through the provider of your choice."""

import asyncio
import functools
import html
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from teamgraph.background import call
from teamgraph.errors import DefinitionError, InvalidInput, RateLimited, TeamGraphError, suggest
from teamgraph.models.redaction import keep_out_of_logs, redact
from teamgraph.spec.tool import Tool, tool
from teamgraph.state.values import Json, clip, from_json
from teamgraph.tools.throttle import Throttle
from teamgraph.tools.toolkit import USER_AGENT, Toolkit, reason, setting

Results = Sequence[Mapping[str, str]]
ProviderName = Literal["brave", "tavily", "searxng"]
OwnSearch = Callable[[str, int], Results | Awaitable[Results]]
"""Each has a `title`, a `url` and a `snippet`."""

_SECONDS = 30
_MAX_REPLY_BYTES = 5_000_000
_SNIPPET_BYTES = 600


@dataclass(frozen=True)
class _Provider:
    variable: str
    """Holds its key or, if it has no `url` of its own, its address."""
    url: str | None
    request: Callable[[str, str, str, int], Json]
    """From the URL, key, query and count to the arguments of an HTTP request."""
    hits: Callable[[Json], list[Json]]
    snippet: str
    """The field of a hit that holds its snippet."""


def _brave_request(url: str, key: str, query: str, count: int) -> Json:
    return {
        "method": "GET",
        "url": f"{url}/res/v1/web/search",
        "params": {"q": query, "count": count, "text_decorations": False},
        "headers": {"X-Subscription-Token": key},
    }


def _brave_hits(reply: Json) -> list[Json]:
    return list((reply.get("web") or {}).get("results", []))  # no `web` when nothing is found


def _tavily_request(url: str, key: str, query: str, count: int) -> Json:
    return {
        "method": "POST",
        "url": f"{url}/search",
        "json": {"query": query, "max_results": count},
        "headers": {"Authorization": f"Bearer {key}"},
    }


def _searxng_request(url: str, key: str, query: str, count: int) -> Json:
    address = f"{url.removesuffix('/search')}/search"
    return {"method": "GET", "url": address, "params": {"q": query, "format": "json"}}


def _hits(reply: Json) -> list[Json]:
    failed = reply.get("unresponsive_engines")
    if failed and not reply["results"]:
        raise TeamGraphError(f"The search engines did not answer: {failed}")
    return list(reply["results"])


PROVIDERS = {
    "brave": _Provider(
        "BRAVE_API_KEY", "https://api.search.brave.com", _brave_request, _brave_hits, "description"
    ),
    "tavily": _Provider(
        "TAVILY_API_KEY", "https://api.tavily.com", _tavily_request, _hits, "content"
    ),
    "searxng": _Provider("SEARXNG_URL", None, _searxng_request, _hits, "content"),
}


class WebSearch(Toolkit):
    """`web_search` with a chosen provider.

    Args:
        provider: `brave`, `tavily`, `searxng`, or your own function of `(query, count)` that
            returns dicts with `title`, `url` and `snippet`. Left out, it is the first of those
            three whose environment variable is set. A function may raise `RateLimited` to wait.
        api_key: Replaces `BRAVE_API_KEY` or `TAVILY_API_KEY`.
        url: Replaces the provider's base address, or `SEARXNG_URL`.
    """

    def __init__(
        self,
        provider: ProviderName | OwnSearch | None = None,
        *,
        api_key: str | None = None,
        url: str | None = None,
    ) -> None:
        if isinstance(provider, str) and provider not in PROVIDERS:
            raise DefinitionError(f"Unknown search provider. {suggest(provider, PROVIDERS)}")
        if (api_key or url) and not isinstance(provider, str):
            raise DefinitionError("Name the provider that the key or URL belongs to.")
        self.provider = provider
        self.url = url
        self._api_key = api_key
        self._throttle = Throttle()

    @tool(idempotent=True)
    async def web_search(self, query: str, count: Annotated[int, Field(ge=1, le=20)] = 5) -> str:
        """Search the web."""
        if not query.strip():
            raise InvalidInput("The query is empty.")
        if callable(self.provider):
            own_search = functools.partial(call, self.provider, query, count)
            results: Results = await self._throttle.call(own_search)
        else:
            results = await self._search(query, count)
        return "\n\n".join(map(_format_hit, results[:count])) or "Nothing was found."

    async def _search(self, query: str, count: int) -> Results:
        name = self.provider if isinstance(self.provider, str) else _provider_that_is_set()
        provider = PROVIDERS[name]
        given = self._api_key if provider.url else self.url
        key_or_url = setting(given, provider.variable)
        if not key_or_url:
            raise TeamGraphError(f"Web search through {name} needs {provider.variable}.")
        if not (key_or_url.isascii() and key_or_url.isprintable()):
            raise TeamGraphError(f"{provider.variable} holds a character that does not belong.")
        url = (self.url or provider.url or key_or_url).rstrip("/")
        if "@" in url:
            keep_out_of_logs(url)
        request = provider.request(url, key_or_url, query, count)
        reply = await _throttle_for(url, key_or_url).call(lambda: _send(name, request, key_or_url))
        try:
            hits = provider.hits(from_json(reply))
            return [_result(hit, provider) for hit in hits if hit.get("url")]
        except (ValueError, KeyError, TypeError, AttributeError):
            raise TeamGraphError(f"The reply from {name} does not hold search results.") from None


def _result(hit: Json, provider: _Provider) -> dict[str, str]:
    title, snippet = _one_line(hit.get("title")), _one_line(hit.get(provider.snippet))
    return {"title": title, "url": hit["url"], "snippet": snippet}


@functools.lru_cache(maxsize=256)
def _throttle_for(url: str, key: str) -> Throttle:
    """A limit is on an account, which several tools may share."""
    return Throttle()


def _provider_that_is_set() -> str:
    for name, provider in PROVIDERS.items():
        if os.environ.get(provider.variable):
            return name
    variables = ", ".join(provider.variable for provider in PROVIDERS.values())
    raise TeamGraphError(f"Web search is not set up. It needs one of {variables}.")


async def _send(name: str, request: Json, secret: str) -> bytes:
    import httpx2

    from teamgraph.tools.network import read_body

    headers = {"Accept": "application/json", "User-Agent": USER_AGENT}
    try:
        async with (
            asyncio.timeout(_SECONDS),
            httpx2.AsyncClient(headers=headers, timeout=None) as client,
            client.stream(**request) as response,
        ):
            body = await read_body(response, _MAX_REPLY_BYTES)
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
        detail = redact(reason(error), [secret])
        raise TeamGraphError(f"Cannot reach {name}: {detail}") from None
    if response.is_success:
        return body
    detail = redact(body.decode(errors="replace"), [secret])[:300]
    if name == "searxng" and response.status_code == 403:
        detail = "Add `json` to `search.formats` in its settings.yml."
    message = f"{name} answered {response.status_code}. {detail}"
    if response.status_code == 429:
        raise RateLimited(message, retry_after=_retry_after(response.headers))
    raise TeamGraphError(message)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Brave lists figures for the second and for the month. A limit of 0 means no limit."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        limits = _numbers(headers["x-ratelimit-limit"])
        remaining = _numbers(headers["x-ratelimit-remaining"])
        resets = _numbers(headers["x-ratelimit-reset"])
        windows = zip(limits, remaining, resets, strict=True)
        return max(reset for limit, left, reset in windows if limit and not left)
    return None


def _numbers(header: str) -> list[float]:
    return [float(number) for number in header.split(",")]


def _format_hit(hit: Mapping[str, str]) -> str:
    snippet = clip(hit.get("snippet") or "", _SNIPPET_BYTES)
    return f"{hit['title']}\n{hit['url']}\n{snippet}".strip()


def _one_line(text: Any) -> str:
    return " ".join(html.unescape(text or "").split())


web_search: Tool = WebSearch().web_search
"""A tool that searches the web, with the first provider whose variable is set. See `WebSearch`."""
