"""Claude through the real langchain-anthropic, against a strict imitation of its API."""

import asyncio
import json
import sys
import traceback
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.callbacks import UsageMetadataCallbackHandler
from support.anthropic_server import KEY, AnthropicServer, error, message
from support.model_requests import LOOKUP, PNG, Heard, after, ask, tool, with_files
from support.model_server import Raw

from teamgraph.errors import ContextOverflow, ModelError, RateLimited, RequestRefused
from teamgraph.models import LangChainModel, Reply, ToolCall, resolve_model
from teamgraph.state.files import File
from teamgraph.testing import call

SONNET = "claude-sonnet-5-5"
LONG = "Some words that fill a page. " * 200
SCHEMA = {"name": "Key", "schema": LOOKUP["function"]["parameters"]}


@pytest.fixture
def server(monkeypatch):
    with AnthropicServer() as running:
        for name, value in running.environment.items():
            monkeypatch.setenv(name, value)
        yield running


@pytest.fixture
def claude(server):
    """Scripts a model, and gives it as a user would name it."""

    def named(replies, id=SONNET, **options):
        server.model(id, replies)
        return LangChainModel(f"anthropic:{id}", **options)

    return named


def thoughts_in(request):
    """The text of each thinking block that was sent."""
    contents = [m["content"] for m in request.body["messages"] if isinstance(m["content"], list)]
    return [b["thinking"] for blocks in contents for b in blocks if b["type"] == "thinking"]


def thinking(text):
    return Reply("Yes.", reasoning=text)


def with_system(request, text):
    return replace(request, messages=[{"role": "system", "content": text}, *request.messages[1:]])


def marks_in(request):
    return json.dumps(request.body).count('"cache_control": {')


async def test_a_round_trip_keeps_thinking_in_its_place(server, claude, listener):
    calls = [call("lookup", key="a"), call("lookup", key="b")]
    model, request = claude([Reply("Looking.", calls, "Hm"), "Done."]), ask(tools=[LOOKUP])

    first = await model.complete(request, listener)
    second = await model.complete(after(request, first), listener)

    assert (first.reasoning, first.text, second.text) == ("Hm", "Looking.", "Done.")
    assert [c.arguments for c in first.calls] == [{"key": "a"}, {"key": "b"}]
    assert not listener or (listener.thoughts, listener.pieces) == (["Hm"], ["Looking.", "Done."])
    kinds = [block["type"] for block in server.requests[1].body["messages"][1]["content"]]
    assert kinds == ["thinking", "text", "tool_use", "thinking", "tool_use"]


@pytest.mark.parametrize("change", [{"arguments": None}, {"arguments": {"key": "z"}}, {"id": "z"}])
@pytest.mark.parametrize("changed", [0, 1, 2])
async def test_thinking_after_a_call_that_was_changed_stays_out(server, claude, change, changed):
    calls = [call("lookup", key=key) for key in "abc"]
    model = claude([Reply("Looking.", calls, "Hm"), thinking("Next"), "Done."])
    request = ask(tools=[LOOKUP])
    first = await model.complete(request)
    first.calls[changed] = replace(first.calls[changed], **change)

    request = after(request, first)
    await model.complete(after(request, await model.complete(request)))

    _, second, third = server.requests
    assert len(thoughts_in(second)) == changed + 1
    assert thoughts_in(third) == [*thoughts_in(second), "Next"]


async def test_thinking_after_a_call_with_broken_json_stays_out(server, claude):
    calls = [ToolCall("lookup", None), call("lookup", key="b")]
    model, request = claude([Reply("Looking.", calls, "Hm"), "Done."]), ask(tools=[LOOKUP])

    await model.complete(after(request, await model.complete(request, Heard())))

    kinds = [block["type"] for block in server.requests[1].body["messages"][1]["content"]]
    assert kinds == ["thinking", "text", "tool_use", "tool_use"]


async def test_text_goes_back_beside_thinking_when_there_are_no_tools(server, claude, listener):
    model = claude([Reply("Two words.", reasoning="Hm"), "Done."])
    await model.complete(after(ask(), await model.complete(ask(), listener)), listener)

    assert server.requests[1].messages[2]["content"] == "Two words."
    assert thoughts_in(server.requests[1]) == ["Hm"]


async def test_thinking_from_before_a_change_stays_out_and_later_thinking_goes_back(server, claude):
    model, request = claude([thinking(text) for text in "abcd"]), ask()
    for system in ("One", "One", "Two", "Two"):
        request = with_system(request, system)
        request = after(request, await model.complete(request))

    assert [thoughts_in(sent) for sent in server.requests] == [[], ["a"], [], ["c"]]


@settings(
    max_examples=15,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.sampled_from(["same", "system", "tools", "edit", "cut", "schema"]), max_size=7))
async def test_no_series_of_changes_is_refused(server, claude, changes):
    def reply(request):
        calls = [call("lookup", key="a")] if request.tools and len(request.messages) % 3 else []
        return Reply("Yes.", calls, f"Thought {len(request.messages)}")

    model, request = claude(reply), with_system(ask(tools=[LOOKUP]), "A")
    for change in ["same", *changes, "same"]:
        system, first, *rest = request.messages
        if change == "system":
            request = with_system(request, "B" if system["content"] == "A" else "A")
        elif change == "tools":
            request.tools = [LOOKUP, tool("other")][: 3 - len(request.tools)]
        elif change == "edit":
            request.messages = [system, first | {"content": first["content"][::-1]}, *rest]
        elif change == "cut":
            request.messages = [system, first, *rest[2:]]
        sent = request
        if change == "schema":
            sent = replace(request, tools=(), idle_tools=request.tools, schema=SCHEMA)
        request = after(request, await model.complete(sent))

    await model.complete(request)
    assert thoughts_in(server.requests[-1]) and not server.violations


async def test_thinking_that_was_stored_without_its_prefix_is_left_out(server, claude):
    block = {"type": "thinking", "thinking": "Old", "signature": "of an unknown prefix"}
    echo = {"by": [f"anthropic:{SONNET}", "langchain"], "fields": {"content": [block]}}

    await claude(["Done."]).complete(after(ask(), Reply("Hi", echo=echo)))

    assert server.requests[0].body["messages"][1]["content"] == "Hi"


async def test_thinking_that_is_refused_all_the_same_costs_one_request(server, claude, listener):
    model = claude([thinking(text) for text in "abc"], max_retries=0)
    first = await model.complete(ask())
    first.echo["fields"]["content"][0]["signature"] = "of another account"
    request = after(ask(), first)

    await model.complete(after(request, await model.complete(request, listener)))

    assert [thoughts_in(sent) for sent in server.requests] == [[], ["a"], [], ["b"]]
    assert "Invalid `signature`" in server.violations.pop()


async def test_the_server_refuses_thinking_after_a_change(server):
    server.model(SONNET, ["Hi"])
    chat = server.chat(SONNET)
    said = await chat.ainvoke([("system", "One"), ("user", "Go")])

    with pytest.raises(Exception, match="bound to a different conversation"):
        await chat.ainvoke([("system", "Two"), ("user", "Go"), said, ("user", "More")])
    server.violations.pop()


async def test_a_schema_keeps_the_tools_and_the_thinking(server, claude, listener):
    model, request = claude([thinking("a"), '{"key": "a"}']), ask(tools=[LOOKUP])
    request = after(request, await model.complete(request))

    typed = replace(request, tools=(), idle_tools=[LOOKUP], schema=SCHEMA)
    reply = await model.complete(typed, listener)

    before, sent = server.requests
    assert (reply.text, thoughts_in(sent)) == ('{"key": "a"}', ["a"])
    assert (sent.body["tools"], sent.body["tool_choice"]) == (
        before.body["tools"],
        {"type": "none"},
    )
    assert "key" in sent.schema["schema"]["properties"]


@pytest.mark.parametrize("field", [{"type": "object", "additionalProperties": True}, {}])
async def test_a_schema_that_the_api_cannot_enforce_is_left_to_the_prompt(server, claude, field):
    schema = {"name": "Open", "schema": tool("t", anything=field)["function"]["parameters"]}
    await claude(["{}"]).complete(ask(schema=schema))

    assert server.requests[0].schema is None


async def test_a_refused_schema_is_left_to_the_prompt(server, claude):
    model = claude([error(400, "Schema is too complex for compilation."), "{}"], max_retries=0)

    assert (await model.complete(ask(schema=SCHEMA))).text == "{}"
    assert [bool(sent.schema) for sent in server.requests] == [True, False]


async def test_each_request_reads_the_one_before_from_the_cache(server, claude, listener):
    many = [call("lookup", key=str(n)) for n in range(30)]  # beyond the API's own look-back
    model, request = claude([many, "Done."], id="claude-sonnet-4-6"), ask(LONG, tools=[LOOKUP])

    first = await model.complete(request, listener)
    written = server.cache_writes
    second = await model.complete(after(request, first), listener)

    assert (first.usage.cached_tokens, written) == (0, first.usage.input_tokens)
    assert first.usage.cost == pytest.approx(
        (written * 3.75 + first.usage.output_tokens * 15) / 1e6
    )
    read, new = second.usage.cached_tokens, server.cache_writes - written
    assert read > 1000 and read + new == second.usage.input_tokens
    cost = read * 0.3 + new * 3.75 + second.usage.output_tokens * 15
    assert second.usage.cost == pytest.approx(cost / 1e6)


async def test_another_thread_reads_the_system_prompt_from_the_cache(claude):
    model = claude(["One", "Two"])
    await model.complete(with_system(ask("First"), LONG))

    assert (await model.complete(with_system(ask("Second"), LONG))).usage.cached_tokens > 1000


async def test_a_users_own_object_is_cached_unless_it_says_otherwise(server):
    server.model(SONNET, lambda _: "Hi")
    hour = {"type": "ephemeral", "ttl": "1h"}
    for chat in (
        server.chat(SONNET),
        server.chat(SONNET, model_kwargs={"cache_control": hour}),
        server.chat(SONNET).bind(cache_control=None),
    ):
        await resolve_model(chat).complete(ask(tools=[LOOKUP]))

    assert [marks_in(sent) for sent in server.requests] == [2, 1, 0]
    assert server.requests[1].body["cache_control"] == hour


async def test_writing_to_the_cache_for_an_hour_costs_double(server, listener):
    server.model("claude-sonnet-4-6", ["Hi"])
    chat = server.chat("claude-sonnet-4-6").bind(cache_control={"type": "ephemeral", "ttl": "1h"})
    usage = (await resolve_model(chat).complete(ask(LONG), listener)).usage

    assert usage.cost == pytest.approx((usage.input_tokens * 6 + usage.output_tokens * 15) / 1e6)


async def test_a_gateway_that_refuses_caching_is_not_asked_again(server, claude):
    model = claude([error(400, "cache_control: Extra inputs are not permitted"), "One", "Two"])
    await model.complete(ask())
    await model.complete(ask())

    assert [marks_in(sent) for sent in server.requests] == [2, 0, 0]


async def test_tools_that_the_api_would_refuse_are_offered_and_called(server, claude, listener):
    odd = tool("odd", **{"$filter": {"type": "string", "pattern": r"^\p{L}+$"}, "filter": {}})
    either = tool("either")
    either["function"]["parameters"] = {"oneOf": [LOOKUP["function"]["parameters"]]}
    model = claude([call("odd", filter_2="a", filter="b"), "Done."])
    request = ask(tools=[odd, either])

    reply = await model.complete(request, listener)
    await model.complete(after(request, reply), listener)

    assert reply.calls[0].arguments == {"$filter": "a", "filter": "b"}
    assert [t["function"]["name"] for t in server.requests[0].tools] == ["odd", "either"]
    sent_back = server.requests[1].body["messages"][1]["content"][-1]
    assert sent_back["input"] == {"filter_2": "a", "filter": "b"}


async def test_blank_text_and_another_providers_ids_are_accepted(claude):
    request = after(ask(" ", tools=[LOOKUP]), Reply("\n", [ToolCall("lookup", {}, "lookup:0")]))
    request.messages[-1]["content"] = ""

    assert (await claude(["Done."]).complete(request)).text == "Done."


async def test_arguments_that_were_cut_off_are_not_completed(claude, listener):
    model = claude([Reply(calls=[ToolCall("lookup", None)], truncated=True)])
    reply = await model.complete(ask(tools=[LOOKUP]), listener)

    assert (reply.truncated, reply.calls[0].arguments) == (True, None)


async def test_an_image_is_sent_and_audio_is_not(server, claude):
    model = claude(["A square."])
    await model.complete(with_files(File(PNG, "a.png")), Heard())

    assert server.requests[0].messages[1]["content"][1]["source"]["media_type"] == "image/png"
    assert not resolve_model("anthropic:claude-new").accepts("audio/wav")


@pytest.mark.parametrize(
    ("id", "options", "expected"),
    [(SONNET, {}, 128_000), ("claude-new", {}, 32_000), (SONNET, {"max_tokens": 50}, 50)],
)
async def test_max_tokens_leaves_room_to_think(server, claude, id, options, expected):
    await claude(["Hi"], id, **options).complete(ask())
    assert server.requests[0].body["max_tokens"] == expected


def stopping(reason):
    return lambda request: message(request, {"type": "text", "text": "Half"}, stop=reason)


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (error(400, "messages.0.content.1.image.source: Could not process image"), RequestRefused),
        (error(400, "Your credit balance is too low to access the Anthropic API."), ModelError),
        (error(400, "prompt is too long: 213462 tokens > 200000 maximum"), ContextOverflow),
        (error(413, "Request exceeds the maximum allowed number of bytes."), ContextOverflow),
        (error(401, f"invalid x-api-key {KEY}"), ModelError),
        (error(429, "Slow down"), RateLimited),
        (error(529, "Overloaded"), ModelError),
        (stopping("refusal"), RequestRefused),
        (stopping("model_context_window_exceeded"), ContextOverflow),
        (stopping("schema_enforcement_failed"), ModelError),
        (stopping("never_seen_before"), ModelError),
    ],
)
async def test_each_failure_has_its_kind(server, claude, listener, reply, kind):
    model = claude(reply if callable(reply) else [reply], max_retries=0)

    with pytest.raises(ModelError, match=f"^anthropic:{SONNET}: ") as caught:
        await model.complete(ask(), listener)

    assert (type(caught.value), len(server.requests)) == (kind, 1)
    assert (caught.value.usage is not None) == callable(reply)
    assert KEY not in "".join(traceback.format_exception(caught.value))
    assert not listener or listener.pieces == []


async def test_an_overflow_gives_the_window(server):
    with pytest.raises(ContextOverflow) as caught:
        await server.model(SONNET, [], window=100).complete(ask(LONG))
    assert caught.value.window == 100


@pytest.mark.parametrize("ending", [[], [error(529, "Overloaded").body]])
async def test_a_stream_that_breaks_off_is_tried_again(server, claude, ending):
    def reply(request):
        whole = message(request, {"type": "text", "text": "All of it"})
        return Raw(whole.body[:4] + ending) if len(server.requests) == 1 else whole

    heard = Heard()
    assert (await claude(reply).complete(ask(), heard)).text == "All of it"
    assert ("".join(heard.pieces), heard.restarts) == ("All of it", 1)


async def test_a_rate_limit_uses_up_no_retries(claude):
    limits = [error(429, "Slow down", {"retry-after": "0.01"}) for _ in range(3)]
    assert (await claude([*limits, "Hi"], max_retries=1).complete(ask())).text == "Hi"


async def test_a_rate_limit_holds_back_other_requests_and_a_fallback_moves_on(server, claude):
    claude([error(429, "Slow down", {"retry-after": "30"})])
    spare = claude(["One", "Two"], id="claude-spare")
    for answer in ("One", "Two"):
        assert (await resolve_model([server.chat(SONNET), spare]).complete(ask())).text == answer

    with pytest.raises(RateLimited) as caught:
        await LangChainModel(f"anthropic:{SONNET}", timeout=5).complete(ask())
    assert 5 < caught.value.retry_after <= 30
    assert len(server.requests_to(SONNET)) == 1


async def test_an_objects_own_max_retries_of_zero_means_none(server):
    server.model(SONNET, [error(429, "Slow down", {"retry-after": "0"})])
    with pytest.raises(RateLimited):
        await resolve_model(server.chat(SONNET, max_retries=0)).complete(ask())


async def test_an_unknown_model_lists_the_known_ones(claude):
    claude([])
    with pytest.raises(ModelError, match=f"claude-2.*{SONNET}") as caught:
        await resolve_model("anthropic:claude-2").complete(ask())
    assert not isinstance(caught.value, RequestRefused)


async def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_anthropic", None)
    with pytest.raises(ModelError, match=r"pip install .*\[anthropic\]"):
        await resolve_model(f"anthropic:{SONNET}").complete(ask())


async def test_the_extra_is_all_that_is_needed(claude, monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain.chat_models", None)
    assert (await claude(["Hi"]).complete(ask())).text == "Hi"


def test_one_model_serves_one_event_loop_after_another(claude):
    model = claude(["One", "Two"], max_retries=0)
    assert [asyncio.run(model.complete(ask())).text for _ in range(2)] == ["One", "Two"]


async def test_what_is_bound_to_a_model_is_kept(server, listener):
    server.model(SONNET, ["Hi", "{}"])
    counter = UsageMetadataCallbackHandler()
    chat = server.chat(SONNET).bind_tools([tool("stale")])
    chat = chat.bind(max_tokens=7, output_config={"effort": "low"}).with_config(callbacks=[counter])

    await resolve_model(chat).complete(ask(tools=[LOOKUP]), listener)
    await resolve_model(chat).complete(ask(idle_tools=[LOOKUP], schema=SCHEMA), listener)

    plain, typed = (request.body for request in server.requests)
    assert (plain["max_tokens"], [t["name"] for t in plain["tools"]]) == (7, ["lookup"])
    assert typed["output_config"].keys() == {"effort", "format"}
    assert counter.usage_metadata[SONNET]["output_tokens"] == server.usage.output_tokens
