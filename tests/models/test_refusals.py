"""Each way in which a provider turns down a request or ends a reply has its own outcome."""

import pytest
from support.model_requests import LOOKUP, ask, with_files
from support.model_server import Raw, error_response
from support.model_wire import DONE
from support.ollama_server import OllamaServer
from support.provider_servers import GeminiServer, GroqServer, OpenAIServer

from teamgraph import Agent, Team
from teamgraph.errors import ContextOverflow, ModelError, RequestRefused
from teamgraph.models import Fallback, failures, resolve_model
from teamgraph.state.files import File
from teamgraph.testing import call

TOO_LARGE = "Request too large for m on tokens per min (TPM): Limit 30000, Requested 45000."
BLOCKED = [
    *("content_filter", "guardrail_intervened", "content_filtered", "PROHIBITED_CONTENT"),
    *("RECITATION", "SPII", "BLOCKLIST", "SAFETY", "refusal", "content_filter: OTHER"),
]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(failures, "FIRST_DELAY", 0.001)


def ended(reason, streamed):
    usage = {"usage": {"prompt_tokens": 10, "completion_tokens": 2}}
    choice = {"delta" if streamed else "message": {"content": "Half"}, "finish_reason": reason}
    body = {"choices": [choice]}
    return Raw([body, usage, DONE] if streamed else body | usage)


@pytest.mark.parametrize(
    ("reason", "truncated"),
    [
        *((reason, False) for reason in (None, "", "stop", "STOP", "eos", "eos_token", "end_turn")),
        *((reason, True) for reason in ("length", "MAX_TOKENS", "model_length")),
    ],
)
async def test_a_reply_that_is_whole_or_reached_its_cap(server, listener, reason, truncated):
    reply = await server.model("m", [ended(reason, listener)]).complete(ask(), listener)
    assert (reply.text, reply.truncated) == ("Half", truncated)


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        *((reason, RequestRefused) for reason in BLOCKED),
        ("model_context_window_exceeded", ContextOverflow),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", ModelError),
        ("never_heard_of", ModelError),
    ],
)
async def test_any_other_ending_is_an_error_that_names_it(server, listener, reason, kind):
    with pytest.raises(ModelError, match=reason) as caught:
        await server.model("m", [ended(reason, listener)]).complete(ask(), listener)

    assert (type(caught.value), caught.value.usage.total_tokens) == (kind, 12)
    assert not listener or not listener.pieces


@pytest.mark.parametrize(
    ("response", "kind"),
    [
        (error_response(400, "Error while downloading x.png", "invalid_image_url"), RequestRefused),
        (error_response(400, "This model does not support image input"), RequestRefused),
        (error_response(415, "Unsupported media type"), RequestRefused),
        (error_response(422, "Bad content"), RequestRefused),
        (error_response(404, "No endpoints found that support image input"), RequestRefused),
        (error_response(200, "Your prompt was flagged", "invalid_prompt"), RequestRefused),
        (error_response(400, "API key not valid. Please pass a valid API key."), ModelError),
        (error_response(400, "m is not a valid model ID"), ModelError),
        (error_response(400, "Your credit balance is too low"), ModelError),
        (error_response(401, "No"), ModelError),
        (error_response(503, "Down"), ModelError),
    ],
)
async def test_only_refused_content_is_a_refused_request(server, api, response, kind):
    model = Fallback(server.model("m", [response], api=api), server.model("b", [OSError("Down")]))
    with pytest.raises(ModelError) as caught:
        await model.complete(ask())
    assert type(caught.value) is kind


async def test_a_file_that_the_model_cannot_take_is_a_refused_request(server, api):
    with pytest.raises(RequestRefused):
        await server.model("m", [], api=api).complete(with_files(File(b"\0film", "clip.mp4")))


@pytest.mark.parametrize("status", [413, 429])
async def test_a_request_above_the_allowance_is_an_overflow_with_no_window(server, status):
    refusal = error_response(status, TOO_LARGE, "rate_limit_exceeded")
    with pytest.raises(ContextOverflow) as caught:
        await server.model("m", [refusal], max_retries=2).complete(ask())
    assert caught.value.window is None


def test_a_history_above_groqs_allowance_shrinks():
    with GroqServer() as groq:
        groq.tokens_a_minute = 3000
        team = Team("t", [Agent("a")], mode="pipeline", model=groq.model("m", lambda _: "Yes"))
        answers = [team.run("word " * 1000, thread_id="t").content for _ in range(4)]
    assert answers == ["Yes"] * 4


async def test_after_a_call_that_groq_refuses_the_model_is_told_and_asked_again():
    with GroqServer() as groq:
        model = groq.model("m", [call("lookup", key=1), call("lookup", key="a")], max_retries=1)
        reply = await model.complete(ask(tools=[LOOKUP]))

    assert reply.calls[0].arguments == {"key": "a"}
    assert "validation failed" in groq.requests[1].messages[-1]["content"]


@pytest.mark.parametrize("kind", [OpenAIServer, GeminiServer, GroqServer, OllamaServer])
async def test_an_unknown_model_is_answered_with_some_that_exist(kind):
    with kind() as server:
        for id in [*(f"other-{n}" for n in range(30)), "large-embedding", "large-2"]:
            settings = server.model(id, []).settings()
        model = resolve_model(settings | {"model": f"{server.provider}:large-1", "api_key": "k"})
        with pytest.raises(ModelError, match=r"Its models include: large-2, other-0,") as caught:
            await model.complete(ask())

    assert type(caught.value) is ModelError
    assert "embedding" not in str(caught.value)
