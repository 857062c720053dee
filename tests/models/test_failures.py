"""Errors name the model and the cause, and only what may pass is tried again."""

import socket
import threading
import traceback

import pytest
from support.model_requests import Heard, ask
from support.model_server import Raw
from support.model_wire import DONE

from teamgraph.errors import ContextOverflow, ModelError
from teamgraph.models import Fallback, OpenAIChat, OpenAIResponses, failures, resolve_model
from teamgraph.testing import ScriptedModel

HALF = {"choices": [{"delta": {"content": "Half an"}}]}
USAGE = {"usage": {"prompt_tokens": 10, "completion_tokens": 2}}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(failures, "FIRST_DELAY", 0.001)


def error(message, status=200, headers=None, **fields):
    return Raw({"error": {"message": message} | fields}, status, headers)


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (error("Incorrect API key", 401), "HTTP 401: Incorrect API key. Check the API key"),
        (Raw("Not Found", 404), "HTTP 404.*base URL"),
        (Raw("<!doctype html><h1>Sign in</h1>"), "web page"),
        (Raw(""), "ended before"),
        (Raw({}), "not a reply"),
        (Raw({"choices": [], "output": 5}), "not a reply"),
        (error("Overloaded"), "Overloaded"),
        (error("Provider error", code=400, metadata={"raw": "Bad image"}), "HTTP 400.*Bad image"),
        (Raw("x" * 100_000, 502), "HTTP 502"),
        (Raw('{"choices": [', cut=True), "connection to http://127.0.0.1.* failed"),
    ],
)
async def test_a_response_that_is_no_reply(server, api, listener, response, words):
    with pytest.raises(ModelError, match=f"^openai:m: .*{words}") as caught:
        await server.model("m", [response], api=api).complete(ask(), listener)
    assert len(str(caught.value)) < 1100


@pytest.mark.parametrize(
    "broken",
    [
        Raw([HALF]),
        Raw([HALF], cut=True),
        Raw([HALF, 'data: {"choi']),
        Raw([HALF, {"error": {"message": "Overloaded"}}, DONE]),
        Raw([HALF, {"choices": [{"finish_reason": "error"}]}, DONE]),
        Raw([DONE]),
    ],
)
async def test_a_broken_stream_is_never_a_short_answer(server, broken):
    with pytest.raises(ModelError):
        await server.model("m", [broken]).complete(ask(), Heard())

    heard = Heard()
    reply = await server.model("m", [broken, "A whole one"], max_retries=1).complete(ask(), heard)
    assert reply.text == "".join(heard.pieces) == "A whole one"


@pytest.mark.parametrize(
    "end",
    [
        [],
        [DONE],
        [{"type": "error", "message": "Overloaded"}],
        [{"type": "response.failed", "response": {"error": {"message": "Overloaded"}}}],
    ],
)
async def test_a_broken_stream_of_responses(server, end):
    events = [{"type": "response.output_text.delta", "delta": "Half"}, *end]
    with pytest.raises(ModelError):
        await server.model("m", [Raw(events)], api=OpenAIResponses).complete(ask(), Heard())


async def test_a_failed_attempt_that_was_charged_for_is_counted(server):
    model = server.model("m", [Raw([HALF | USAGE]), "Hi"], max_retries=1, price=(1e6, 1e6))
    reply = await model.complete(ask(), Heard())

    assert reply.usage.total_tokens == reply.usage.cost == server.usage.total_tokens + 12


@pytest.mark.parametrize(
    ("api", "body"),
    [
        (OpenAIChat, {"choices": [{"message": {"content": None, "refusal": "No."}}]}),
        (OpenAIChat, {"choices": [{"message": {}, "finish_reason": "content_filter"}]}),
        (OpenAIResponses, {"output": [{"type": "message", "content": [{"refusal": "No."}]}]}),
        (OpenAIResponses, {"output": [], "incomplete_details": {"reason": "content_filter"}}),
    ],
)
async def test_a_refusal_is_an_error_with_its_usage(server, api, body):
    usage = {"usage": {"prompt_tokens": 10, "input_tokens": 10}}
    with pytest.raises(ModelError, match=r"refused: No\.|content filter") as caught:
        await server.model("m", [Raw(body | usage)], api=api, max_retries=2).complete(ask())
    assert caught.value.usage.input_tokens == 10


@pytest.mark.parametrize(
    ("response", "attempts"),
    [
        *((error("No", status), 3) for status in (408, 500, 503)),
        *((error("No", status), 1) for status in (400, 401, 403, 404)),
        (error("No", 429, code="insufficient_quota"), 1),
        (error("No", 500, {"x-should-retry": "false"}), 1),
        (error("No", 429, {"Retry-After": "3600"}), 1),
        (error("No", 429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), 1),
        (error("No", 503, {"Retry-After": "soon"}), 3),
        (error("No", 503, {"Retry-After": "3600", "retry-after-ms": "1"}), 3),
    ],
)
async def test_what_is_tried_again(server, response, attempts):
    with pytest.raises(ModelError, match="No"):
        await server.model("m", lambda _: response, max_retries=2).complete(ask())
    assert len(server.requests) == attempts


async def test_the_deadline_ends_a_stream_that_stalls(server):
    over = threading.Event()
    model = server.model("m", [Raw([HALF, over.wait])], timeout=0.2, max_retries=5)
    with pytest.raises(ModelError, match=r"within 0\.2 s"):
        await model.complete(ask(), Heard())
    over.set()


async def test_a_missing_key_names_its_variable():
    with pytest.raises(ModelError, match=r"^groq:m: There is no API key\. Set GROQ_API_KEY"):
        await resolve_model("groq:m").complete(ask())


async def test_a_refused_connection():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}/v1"
        model = OpenAIChat("m", base_url=f"http://me:hunter22@{address}")
        with pytest.raises(ModelError, match=f"openai:m: .* http://{address}.* refused"):
            await model.complete(ask())


@pytest.mark.parametrize("flaw", ["", "\n", "\nmore", "\u2026"])
async def test_no_error_holds_a_credential(server, flaw):
    key, token, signature = (f"secret-{n}-value" for n in range(3))
    model = server.model(
        "m",
        [error(f"Bad {key}, {token}, {signature}", 401)],
        api_key=key + flaw,
        headers={"X-Auth": f"Bearer {token}"},
        base_url=f"{server.url}?sig={signature}",
    )
    with pytest.raises(ModelError) as caught:
        await model.complete(ask())

    shown = [*traceback.format_exception(caught.value), repr(model), model.settings()]
    assert "secret-" not in str(shown)


@pytest.mark.parametrize(
    ("message", "window"),
    [
        ("This model's maximum context length is 8192 tokens. However, you requested 9000", 8192),
        ("Your input exceeds the context window of this model.", None),
        ("prompt is too long: 213462 tokens > 200000 maximum", 200_000),
        ("request (5000 tokens) exceeds the available context size (4096 tokens)", 4096),
        ("The input token count (2000) exceeds the maximum number of tokens allowed (1024)", 1024),
        ("This model's maximum prompt length is 131072 but the request contains 537812", 131_072),
        ("Please reduce the length of the messages or completion.", None),
        ("The input (9000 tokens) is longer than the model's context length (8,192 tokens)", 8192),
        ("Prompt has 40000 tokens, too large for model with 32768 maximum context length", 32_768),
        ("The number of tokens to keep is greater than the context length", None),
        ("prompt too long; exceeded max context length by 12 tokens", None),
    ],
)
async def test_overflow_in_the_words_of_common_servers(server, message, window):
    with pytest.raises(ContextOverflow) as caught:
        await server.model("m", [error(message, 400)], max_retries=2).complete(ask())
    assert caught.value.window == window


async def test_a_rate_limit_on_tokens_is_no_overflow(server):
    limited = error("Rate limit reached. Please reduce the length of the messages.", 429)
    assert (await server.model("m", [limited, "Hi"], max_retries=1).complete(ask())).text == "Hi"


async def test_a_fallback_takes_over_and_both_are_counted(server):
    heard = Heard()
    first = server.model("a", [Raw([HALF | USAGE]), "Back"], context_window=1000)
    model = resolve_model([first, server.model("b", ["Second choice"], local=True)])

    reply = await model.complete(ask(), heard)

    assert reply.text == "".join(heard.pieces) == "Second choice"
    assert (reply.local, model.local, model.context_window) == (True, False, 1000)
    assert reply.usage.total_tokens == server.usage.total_tokens + 12
    assert (await model.complete(ask())).text == "Back"


async def test_when_every_fallback_fails_each_cause_is_named():
    small = ScriptedModel(name="small", context_window=2)
    with pytest.raises(ContextOverflow, match=r"small: .*do not fit.* down: Boom") as caught:
        await Fallback(small, ScriptedModel([OSError("Boom")], name="down")).complete(ask())
    assert caught.value.window == 2


async def test_a_summary_of_reasoning_is_given_up_if_it_is_refused(server):
    refusal = error("Your organization must be verified to generate reasoning summaries.", 400)
    model = server.model("m", [refusal, "Hi", "Hi"], api=OpenAIResponses, reasoning_effort="low")

    assert [(await model.complete(ask())).text for _ in range(2)] == ["Hi", "Hi"]
    assert ["summary" in r.body["reasoning"] for r in server.requests] == [True, False, False]
