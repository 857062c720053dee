import asyncio
import json
import threading
import traceback
from urllib.parse import parse_qsl, urlsplit

import pytest

from teamgraph.errors import DefinitionError, RateLimited, TeamGraphError
from teamgraph.tools import WebSearch, web_search

KEY = "key-0123456789"
HIT = {"title": "Tea &amp; cake", "url": "https://tea.example/"}
SHOWN = "Tea & cake\nhttps://tea.example/\nHow to steep."


def query_of(request):
    return dict(parse_qsl(urlsplit(request.path).query))


async def test_brave(site, monkeypatch):
    monkeypatch.setenv("BRAVE_API_KEY", f"{KEY}\n")
    reply = {"web": {"results": [HIT | {"description": "How to\nsteep."}]}}
    site.page("/res/v1/web/search", json.dumps(reply))
    search = WebSearch("brave", url=site.url).web_search
    assert await search("tea & count=9", 3) == SHOWN
    [request] = site.requests
    assert query_of(request) == {"q": "tea & count=9", "count": "3", "text_decorations": "false"}
    assert request.headers["X-Subscription-Token"] == KEY
    site.page("/res/v1/web/search", '{"type": "search"}')
    assert await search("tea") == "Nothing was found."


async def test_tavily(site):
    site.page("/search", json.dumps({"results": [HIT | {"content": "How to steep."}]}))
    assert await WebSearch("tavily", api_key=KEY, url=site.url).web_search("tea") == SHOWN
    [request] = site.requests
    assert json.loads(request.body) == {"query": "tea", "max_results": 5}
    assert (request.command, request.headers["Authorization"]) == ("POST", f"Bearer {KEY}")


async def test_the_environment_picks_the_provider_when_it_is_used(site, monkeypatch):
    with pytest.raises(TeamGraphError, match="BRAVE_API_KEY, TAVILY_API_KEY, SEARXNG_URL"):
        await web_search("tea")
    monkeypatch.setenv("SEARXNG_URL", site.url + "/")
    site.page("/search", json.dumps({"results": [HIT | {"content": "How to steep."}] * 9}))
    assert await web_search("tea", 2) == f"{SHOWN}\n\n{SHOWN}"
    assert query_of(site.requests[0]) == {"q": "tea", "format": "json"}


async def test_a_function_is_a_provider():
    search = WebSearch(lambda query, count: [{"title": query, "url": "u", "snippet": str(count)}])
    assert await search.web_search("tea", 2) == "tea\nu\n2"
    bare = WebSearch(lambda query, count: [{"title": query, "url": "u", "snippet": None}])
    assert await bare.web_search("tea") == "tea\nu"


async def test_a_password_in_the_address_is_in_no_log(site, caplog):
    caplog.set_level("DEBUG")
    site.page("/search", '{"results": []}')
    await WebSearch("searxng", url=f"http://me:hunter22@{site.host}").web_search("tea")
    assert "200 OK" in caplog.text and "hunter22" not in caplog.text


@pytest.mark.parametrize(
    ("provider", "body", "status", "problem"),
    [
        ("tavily", f"{KEY} is wrong", 401, r"401\. \[secret\] is wrong"),
        ("tavily", "<html>", 200, "does not hold search results"),
        ("tavily", '{"detail": "down"}', 200, "does not hold search results"),
        ("searxng", "Forbidden", 403, "search.formats"),
        ("searxng", '{"results": [], "unresponsive_engines": [["a", "timeout"]]}', 200, "timeout"),
    ],
)
async def test_a_failure_is_never_passed_off_as_no_results(site, provider, body, status, problem):
    site.page("/search", body, status)
    with pytest.raises(TeamGraphError, match=problem) as raised:
        await WebSearch(provider, api_key=KEY, url=site.url).web_search("tea")
    assert KEY not in "".join(traceback.format_exception(raised.value))


async def test_a_key_does_not_follow_a_redirect(site, new_site):
    other = new_site()
    site.page("/res/v1/web/search", "", 302, Location=other.url)
    with pytest.raises(TeamGraphError, match="302"):
        await WebSearch("brave", api_key=KEY, url=site.url).web_search("tea")
    assert other.requests == []


async def test_mistakes_are_named(site):
    with pytest.raises(DefinitionError, match="Did you mean 'tavily'"):
        WebSearch("tavly")
    with pytest.raises(DefinitionError, match="Name the provider"):
        WebSearch(api_key=KEY)
    with pytest.raises(TeamGraphError, match="needs BRAVE_API_KEY"):
        await WebSearch("brave", url=site.url).web_search("tea")


@pytest.fixture
def brisk(monkeypatch):
    monkeypatch.setattr("teamgraph.tools.throttle.GAP", 0.06)


def limit_headers(limit, remaining, reset):
    figures = {"Limit": limit, "Remaining": remaining, "Reset": reset}
    return {f"X_RateLimit_{name}": value for name, value in figures.items()}


@pytest.mark.parametrize(
    ("provider", "path", "headers"),
    [
        ("brave", "/res/v1/web/search", limit_headers("1, 2000", "0, 1985", "0.05, 1419704")),
        ("brave", "/res/v1/web/search", limit_headers("50, 0", "0, 0", "0.05, 1419704")),
        ("tavily", "/search", {"Retry_After": "0.05"}),
        ("searxng", "/search", {}),
    ],
)
async def test_parallel_searches_take_turns_under_a_rate_limit(
    site, brisk, provider, path, headers
):
    hits, allowed = {"results": [HIT]}, threading.Lock()

    def one_at_a_time(handler):
        if allowed.acquire(blocking=False):
            threading.Timer(0.05, allowed.release).start()
            handler.reply(json.dumps(hits | {"web": hits}))
        else:
            handler.reply("Too many.", 429, **headers)

    site.pages[path] = one_at_a_time
    tools = [WebSearch(provider, api_key=KEY, url=site.url).web_search for _ in range(12)]
    assert all("Tea" in found for found in await asyncio.gather(*(t("tea") for t in tools)))


async def test_a_quota_that_is_used_up_is_not_waited_for(site):
    headers = limit_headers("1, 2000", "1, 0", "1, 1419704")
    site.page("/res/v1/web/search", "Quota exceeded.", 429, **headers)
    with pytest.raises(TeamGraphError, match=r"429\. Quota"):
        await WebSearch("brave", api_key=KEY, url=site.url).web_search("tea")
    assert len(site.requests) == 1


async def test_a_function_may_ask_to_wait_but_not_for_ever(brisk):
    queries = []

    def refusing(query, count):
        queries.append(query)
        raise RateLimited("Too many.", retry_after=0.01)

    with pytest.raises(TeamGraphError, match="Too many") as raised:
        await WebSearch(refusing).web_search("tea")
    assert len(queries) == 7 and not isinstance(raised.value, RateLimited)
