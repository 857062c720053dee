"""LangChain's chat models in general, through its fakes."""

import sys

import pytest
from langchain_core import exceptions
from langchain_core.language_models import FakeListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from support.model_requests import Heard, after, ask, tool

from teamgraph.errors import ContextOverflow, ModelError, RateLimited, RequestRefused
from teamgraph.models import LangChainModel, resolve_model
from teamgraph.testing import call


async def test_a_missing_integration_names_its_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_cohere", None)
    with pytest.raises(ModelError, match="pip install langchain langchain-cohere"):
        await resolve_model("cohere:m").complete(ask())


async def test_a_fake_without_bind_tools_can_be_a_member(listener):
    model = resolve_model(FakeListChatModel(responses=["Hello"]))
    reply = await model.complete(ask(tools=[tool("report")]), listener)

    assert (reply.text, reply.usage.estimated, reply.usage.cost) == ("Hello", True, None)
    assert not listener or listener.pieces == list("Hello")


@pytest.mark.parametrize(
    "delegation",
    [
        AIMessage("", tool_calls=[{"id": "", "name": "delegate", "args": {"member": "a"}}]),
        '{"tool": "delegate", "arguments": {"member": "a"}}',
    ],
)
async def test_a_fake_without_bind_tools_can_lead(listener, delegation):
    model = resolve_model(GenericFakeChatModel(messages=iter([delegation, "Done"])))
    request = ask(tools=[tool("delegate")])

    first = await model.complete(request, listener)
    second = await model.complete(after(request, first), listener)

    assert (first.calls, second.text) == ([call("delegate", member="a")], "Done")
    assert not listener or listener.pieces == ["Done"]


async def test_a_key_in_a_plain_field_or_a_header_is_in_no_error():
    class Careless(FakeListChatModel):
        api_key: str
        default_headers: dict

        def _call(self, *_, **__):
            raise OSError(f"Refused {self.api_key} and {self.default_headers}")

    headers = {"Authorization": "Bearer sesame-2"}
    chat = Careless(responses=[], api_key="sesame-1", default_headers=headers)
    with pytest.raises(ModelError, match="Refused") as caught:
        await resolve_model(chat).complete(ask())
    assert "sesame" not in str(caught.value)


def ending_with(**metadata):
    reply = AIMessage("Half an ans", response_metadata=metadata)
    return LangChainModel(GenericFakeChatModel(messages=iter([reply])), max_retries=0)


@pytest.mark.parametrize(
    ("metadata", "kind"),
    [
        ({"stop_reason": "model_context_window_exceeded"}, ContextOverflow),
        ({"stopReason": "guardrail_intervened"}, RequestRefused),
        ({"stopReason": "content_filtered"}, RequestRefused),
        ({"finish_reason": "PROHIBITED_CONTENT"}, RequestRefused),
        ({"finish_reason": "RECITATION"}, RequestRefused),
        ({"finish_reason": "SPII"}, RequestRefused),
        ({"finish_reason": "BLOCKLIST"}, RequestRefused),
        ({"incomplete_details": {"reason": "content_filter"}}, RequestRefused),
        ({"finish_reason": "MALFORMED_FUNCTION_CALL"}, ModelError),
        ({"done_reason": "never_seen_before"}, ModelError),
    ],
)
async def test_a_blocked_or_unexplained_ending_is_no_answer(metadata, kind):
    with pytest.raises(ModelError) as caught:
        await ending_with(**metadata).complete(ask())
    assert type(caught.value) is kind


@pytest.mark.parametrize(("reason", "is_cut"), [("MAX_TOKENS", True), ("STOP", False)])
async def test_a_cut_reply_says_so(reason, is_cut):
    assert (await ending_with(finish_reason=reason).complete(ask())).truncated == is_cut


async def test_a_prompt_that_google_blocks_is_refused():
    blocked = AIMessage("", response_metadata={"prompt_feedback": {"block_reason": "SAFETY"}})
    with pytest.raises(RequestRefused, match="SAFETY"):
        await resolve_model(GenericFakeChatModel(messages=iter([blocked]))).complete(ask())


async def test_a_finish_reason_that_a_stream_repeats_is_one_reason():
    class Repeating(FakeListChatModel):
        async def _astream(self, *_, **__):
            for text in ("Hi", ""):
                chunk = AIMessageChunk(text, response_metadata={"stopReason": "end_turn"})
                yield ChatGenerationChunk(message=chunk)

    assert (await resolve_model(Repeating(responses=[])).complete(ask(), Heard())).text == "Hi"


class Failing(FakeListChatModel):
    """Raises each of `errors` in turn, and then answers."""

    errors: list
    base_url: str

    def _call(self, *_, **__):
        if self.errors:
            raise self.errors.pop(0)
        return "Hi"


class GoogleError(Exception):
    """Has the fields of google-genai's `APIError`."""

    def __init__(self, code, **fields):
        super().__init__(code)
        self.code, self.details = code, {"error": {"code": code} | fields}


def caused_by(cause):
    error = RuntimeError("Error calling the model")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (exceptions.ModelInvalidRequestError("Bad image"), RequestRefused),
        (exceptions.ModelRefusalError("No"), RequestRefused),
        (exceptions.ModelAuthenticationError("Who?"), ModelError),
        (exceptions.ModelNotFoundError("What?"), ModelError),
        (exceptions.ModelAPIError("Down"), ModelError),
        (exceptions.ModelRateLimitError("Slow down"), RateLimited),
        (exceptions.ContextOverflowError("Too much"), ContextOverflow),
        (caused_by(GoogleError(400, message="Unable to process input image")), RequestRefused),
        (caused_by(GoogleError(400, message="API key not valid")), ModelError),
        (caused_by(GoogleError(413, message="Too big")), ContextOverflow),
        (ValueError("A bug"), ModelError),
    ],
)
async def test_each_failure_has_its_kind(error, kind, tmp_path):
    chat = Failing(responses=[], errors=[error], base_url=str(tmp_path))
    with pytest.raises(ModelError) as caught:
        await LangChainModel(chat, max_retries=0).complete(ask())
    assert type(caught.value) is kind


async def test_a_rate_limit_is_waited_out_but_an_outage_is_left_to_the_integration(tmp_path):
    def limit(delay):
        return caused_by(GoogleError(429, message="Quota", details=[{"retryDelay": delay}]))

    errors = [limit("0.01s"), exceptions.ModelAPIError("Down"), limit("900s")]
    model = resolve_model(Failing(responses=[], errors=errors, base_url=str(tmp_path)))

    with pytest.raises(ModelError, match="Down"):
        await model.complete(ask())
    with pytest.raises(RateLimited) as caught:
        await model.complete(ask())
    assert 600 < caught.value.retry_after <= 900


async def test_claudes_thinking_through_any_integration_is_dropped_after_a_change():
    sent = []

    class Gateway(GenericFakeChatModel):
        model: str = "anthropic/claude-sonnet-5-6"

        def _generate(self, messages, *args, **kwargs):
            assert "cache_control" not in kwargs
            sent.append("signed" in repr(messages))
            return super()._generate(messages)

    replies = [AIMessage("Hi", additional_kwargs={"thinking_blocks": ["signed"]}), "Yes", "No"]
    model = resolve_model(Gateway(messages=iter(replies)))
    request = after(ask(), await model.complete(ask()))
    await model.complete(request)
    request.messages[0] = {"role": "system", "content": "Be thorough."}
    await model.complete(request)

    assert sent == [False, True, False]


def test_max_retries_is_saved():
    settings = {"model": "cohere:m", "max_retries": 0}
    assert resolve_model(settings).settings() == settings
