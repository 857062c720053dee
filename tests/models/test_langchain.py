"""LangChain's chat models: its fakes, and the real Anthropic integration on loopback."""

import json
import sys
import traceback

import pytest
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.language_models import FakeListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage
from pydantic import BaseModel
from support.model_requests import LOOKUP, PNG, Heard, after, ask, tool, with_files
from support.model_server import Raw

from teamgraph import Agent, Team
from teamgraph.errors import ContextOverflow, ModelError
from teamgraph.models import LangChainModel, resolve_model
from teamgraph.state.files import File
from teamgraph.testing import call

CLAUDE = "anthropic:claude-sonnet-4-6"
THINKING = {"type": "thinking", "thinking": "Hm", "signature": "signed"}
USE = {"type": "tool_use", "id": "t1", "name": "lookup", "input": {"key": "a"}}


def text(words):
    return {"type": "text", "text": words}


def message(*blocks, stop="end_turn", cut=0):
    """Anthropic's reply with these blocks, in the form that a request asks for."""
    usage = {"input_tokens": 100, "output_tokens": 20, "cache_read_input_tokens": 1000}
    head = {"id": "1", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    events = [{"type": "message_start", "message": head | {"content": []}}]
    for index, block in enumerate(blocks):
        fields = [name for name in ("text", "thinking", "signature") if name in block]
        empty = block | dict.fromkeys(fields, "") | ({"input": {}} if "input" in block else {})
        deltas = [{"type": f"{name}_delta", name: block[name]} for name in fields]
        if "input" in block:
            partial = json.dumps(block["input"])[: -cut or None]
            deltas = [{"type": "input_json_delta", "partial_json": part} for part in partial]
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage})
    events.append({"type": "message_stop"})
    whole = head | {"content": blocks, "stop_reason": stop}
    return lambda body: Raw(events if body.get("stream") else whole)


@pytest.fixture
def anthropic(server, monkeypatch):
    """Answers with `replies` in order, and keeps each request's body in `requests`."""
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "secret-key")
    server.replies = []

    def respond(path, body, headers):
        server.requests.append(body)
        return server.replies.pop(0)(body)

    monkeypatch.setattr(server._http, "respond", respond)
    return server


async def test_a_round_trip_keeps_signed_thinking(anthropic, listener):
    anthropic.replies += [message(THINKING, text("Looking."), USE), message(text("Done."))]
    model, request = resolve_model(CLAUDE), ask(tools=[LOOKUP])

    first = await model.complete(request, listener)
    second = await model.complete(after(request, first), listener)

    assert (first.reasoning, first.text, second.text) == ("Hm", "Looking.", "Done.")
    assert [(c.id, c.name, c.arguments) for c in first.calls] == [("t1", "lookup", {"key": "a"})]
    assert (first.usage.total_tokens, first.usage.cached_tokens) == (1120, 1000)
    assert first.usage.cost == pytest.approx((100 * 3 + 1000 * 0.3 + 20 * 15) / 1e6)
    assert not listener or (listener.thoughts, listener.pieces) == (["Hm"], ["Looking.", "Done."])
    assert anthropic.requests[0]["tools"][0]["name"] == "lookup"
    assert anthropic.requests[1]["messages"][1]["content"] == [THINKING, text("Looking."), USE]
    assert second.echo is None


async def test_arguments_that_were_cut_off_are_not_completed(anthropic, listener):
    anthropic.replies.append(message(USE, stop="max_tokens", cut=2))
    reply = await resolve_model(CLAUDE).complete(ask(tools=[LOOKUP]), listener)

    assert (reply.truncated, reply.calls[0].arguments) == (True, None)


async def test_an_image_and_a_native_output_schema(anthropic):
    anthropic.replies.append(message(text('{"key": "a"}')))
    request = with_files(File(PNG, "a.png"))
    request.schema = {"name": "Key", "schema": LOOKUP["function"]["parameters"]}

    reply = await LangChainModel(CLAUDE, max_tokens=50).complete(request, Heard())

    sent = anthropic.requests[0]
    assert (reply.text, sent["max_tokens"]) == ('{"key": "a"}', 50)
    assert sent["messages"][0]["content"][1]["source"]["media_type"] == "image/png"
    assert "key" in sent["output_config"]["format"]["schema"]["properties"]


async def test_failures(anthropic, listener):
    def error(status, words):
        return lambda _: Raw({"type": "error", "error": {"type": "e", "message": words}}, status)

    anthropic.replies += [
        error(401, "invalid x-api-key secret" + "-key"),
        error(400, "prompt is too long: 213462 tokens > 200000 maximum"),
        message(stop="refusal"),
    ]
    model = resolve_model(CLAUDE)

    with pytest.raises(ModelError, match=f"^{CLAUDE}: .*401") as caught:
        await model.complete(ask(), listener)
    assert "secret-key" not in "".join(traceback.format_exception(caught.value))
    with pytest.raises(ContextOverflow) as caught:
        await model.complete(ask(), listener)
    assert caught.value.window == 200_000
    with pytest.raises(ModelError, match="refus"):
        await model.complete(ask(), listener)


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


async def test_what_is_bound_to_a_model_is_kept_beside_the_agents_tools(anthropic, listener):
    from langchain_anthropic import ChatAnthropic

    anthropic.replies.append(message(text("Hi")))
    counter = UsageMetadataCallbackHandler()
    chat = ChatAnthropic(model="claude-sonnet-4-6").bind_tools([tool("stale")])
    chat = chat.bind(max_tokens=7).with_config(callbacks=[counter])

    await resolve_model(chat).complete(ask(tools=[LOOKUP]), listener)

    [sent] = anthropic.requests
    assert (sent["max_tokens"], [t["name"] for t in sent["tools"]]) == (7, ["lookup"])
    assert counter.usage_metadata["m"]["output_tokens"] == 20


def test_a_dict_in_an_output_is_not_held_to_being_empty(anthropic):
    class Scores(BaseModel):
        by_name: dict[str, int]

    anthropic.replies.append(message(text('{"by_name": {"a": 1}}')))
    result = Team("t", [Agent("a")], mode="pipeline", model=CLAUDE).run("Go", output_schema=Scores)

    assert result.output.by_name == {"a": 1}
    assert "output_config" not in anthropic.requests[0]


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
