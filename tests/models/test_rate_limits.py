"""A rate limit is waited out, together, unless there is something better to do."""

import asyncio
import time
from types import SimpleNamespace

import pytest
from support.model_requests import ask
from support.model_server import Raw

from teamgraph.errors import ModelError, RateLimited
from teamgraph.models import Fallback, failures, rate_limits

RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The clock that waits are measured by. Sleeping moves it on at once."""
    clock = SimpleNamespace(now=0.0, time=time.time)

    async def sleep(seconds):
        clock.now += seconds

    def tick():
        clock.now += 1e-6
        return clock.now

    clock.monotonic = tick
    monkeypatch.setattr(rate_limits, "time", clock)
    monkeypatch.setattr(failures, "time", clock)
    monkeypatch.setattr(rate_limits, "asyncio", SimpleNamespace(sleep=sleep))
    yield clock
    rate_limits.rate_limit_of.cache_clear()


def limited(message="Slow down", headers=None, **fields):
    return Raw({"error": {"message": message} | fields}, 429, headers)


def for_an_hour():
    return limited(headers={"Retry-After": "3600"})


@pytest.mark.parametrize(
    ("refusal", "seconds"),
    [
        (limited(headers={"Retry-After": "20"}), 20),
        (limited(headers={"Retry-After": "20", "retry-after-ms": "1500"}), 1.5),
        (limited("You exceeded your current quota", details=[RETRY_INFO]), 37),
        (limited("Rate limit reached. Please try again in 1m2.5s. Visit"), 62.5),
        (limited("Please try again in 640ms."), 0.64),
        (limited("Please retry after 6 seconds."), 6),
        (Raw({"error": {"code": "rate_limit_exceeded", "message": "Try again in 9s"}}), 9),
    ],
)
async def test_the_providers_word_is_kept(server, clock, refusal, seconds):
    assert (await server.model("m", [refusal, "Hi"], max_retries=1).complete(ask())).text == "Hi"
    assert seconds <= clock.now < seconds * 1.2


@pytest.mark.parametrize("header", [None, "soon", "nan", "inf", "0", "-5"])
async def test_a_minute_of_refusals_uses_up_no_retries(server, clock, header):
    refusal = limited(headers=header and {"Retry-After": header})
    model = server.model("m", lambda _: refusal if clock.now < 60 else "Hi", max_retries=1)

    assert (await model.complete(ask())).text == "Hi"
    assert 3 < len(server.requests) < 40


async def test_the_wait_ends_within_the_timeout(server, clock):
    with pytest.raises(RateLimited, match="openai:m: HTTP 429: Slow down") as caught:
        await server.model("m", lambda _: limited(), max_retries=2, timeout=100).complete(ask())
    assert (caught.value.retry_after, 60 < clock.now < 102) == (None, True)


def test_other_requests_to_that_model_are_held_back_on_any_loop(server, clock):
    with pytest.raises(RateLimited):
        asyncio.run(server.model("m", [limited(headers={"Retry-After": "30"})]).complete(ask()))
    asyncio.run(server.model("other", ["Hi"]).complete(ask()))
    asyncio.run(server.model("m", ["Hi"], api_key="another-account").complete(ask()))
    assert clock.now < 1

    held = asyncio.run(server.model("m", lambda _: str(clock.now)).complete(ask()))
    assert float(held.text) >= 30


async def test_a_wait_that_is_too_long_is_reported_and_later_put_to_the_test(server, clock):
    model = server.model("m", [for_an_hour(), "Hi", "Hi"], max_retries=2)
    for _ in range(2):
        with pytest.raises(RateLimited) as caught:
            await model.complete(ask())
        assert caught.value.retry_after == pytest.approx(3600)
    assert len(server.requests) == 1

    clock.now += 100
    assert [(await model.complete(ask())).text for _ in range(2)] == ["Hi", "Hi"]


@pytest.mark.parametrize(
    "refusal",
    [
        limited(code="insufficient_quota"),
        limited(details=[{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}, RETRY_INFO]),
        limited("Your team has reached its monthly spending limit."),
    ],
)
async def test_spent_quota_fails_at_once(server, refusal):
    with pytest.raises(ModelError) as caught:
        await server.model("m", [refusal], max_retries=2).complete(ask())
    assert (type(caught.value), len(server.requests)) == (ModelError, 1)


async def test_a_fallback_moves_on_at_once_and_only_its_last_model_waits(server, clock):
    first = server.model("a", [limited(headers={"Retry-After": "300"})], max_retries=2)
    second = server.model("b", [limited(headers={"Retry-After": "5"}), "1", "2"], max_retries=2)
    model = Fallback(Fallback(first), second)

    replies = [await model.complete(ask()) for _ in range(2)]

    assert [(reply.text, reply.model) for reply in replies] == [
        ("1", "openai:b"),
        ("2", "openai:b"),
    ]
    assert (len(server.requests_to("a")), 5 <= clock.now < 6) == (1, True)


async def test_a_fallback_whose_models_are_all_limited_gives_the_shortest_wait(server):
    first = server.model("a", [limited(headers={"Retry-After": "900"})], max_retries=2)
    with pytest.raises(RateLimited) as caught:
        await Fallback(first, server.model("b", [for_an_hour()], max_retries=2)).complete(ask())
    assert caught.value.retry_after == pytest.approx(900)
