"""Chat Completions and Responses behave alike, plain and streamed."""

import base64

import pytest
from support.model_requests import LOOKUP, PNG, after, ask, with_files

from teamgraph.errors import ContextOverflow, ModelError
from teamgraph.models import OpenAIChat, OpenAIResponses, Reply, Request, ToolCall
from teamgraph.state.files import File
from teamgraph.state.usage import Usage
from teamgraph.testing import call


async def test_a_tool_round_trip_with_the_servers_usage(server, api, listener):
    calls = [call("lookup", key="a b"), call("lookup", key="ü")]
    model = server.model("m", [["Let me see.", *calls], "It is 水."], api=api)
    request = ask(tools=[LOOKUP])

    first = await model.complete(request, listener)
    second = await model.complete(after(request, first), listener)

    assert first.text == "Let me see."
    assert [(c.name, c.arguments) for c in first.calls] == [(c.name, c.arguments) for c in calls]
    assert (second.text, second.calls, second.echo) == ("It is 水.", [], None)
    assert first.usage + second.usage == server.usage
    assert server.requests[1].messages == list(after(request, first).messages)
    assert server.requests[0].body.get("stream", False) == bool(listener)
    assert not listener or listener.pieces == ["Let ", "me ", "see.", "It ", "is ", "水."]


async def test_only_what_is_needed_is_sent(server):
    await server.model("m", ["Hi"]).complete(ask())

    assert server.requests[0].body == {"model": "m", "messages": ask().messages}
    assert not [name for name in server.requests[0].headers if name.startswith("x-")]


@pytest.mark.parametrize(
    ("api", "expected"),
    [
        (OpenAIChat, {"max_tokens": 9, "reasoning_effort": "low"}),
        (
            OpenAIResponses,
            {
                "max_output_tokens": 9,
                "store": False,
                "reasoning": {"effort": "low", "summary": "auto"},
            },
        ),
    ],
)
async def test_request_settings(server, api, expected):
    settings = {"temperature": 0, "max_tokens": 9, "reasoning_effort": "low"}
    extras = {"extra_body": {"seed": 1}, "headers": {"X-Title": "app"}}
    await server.model("m", ["Hi"], api=api, **settings, **extras).complete(ask())

    assert (expected | {"temperature": 0, "seed": 1}).items() <= server.requests[0].body.items()
    assert server.requests[0].headers["x-title"] == "app"


async def test_neighbouring_user_messages_are_merged(server, api):
    messages = [{"role": "user", "content": text} for text in ("one", "two", "three")]
    await server.model("m", ["Hi"], api=api).complete(Request(messages))

    assert server.requests[0].messages == [{"role": "user", "content": "one\n\ntwo\n\nthree"}]
    assert messages[0]["content"] == "one"


async def test_reasoning_is_apart_from_text_and_returns_only_to_its_model(server, api, listener):
    thought = Reply(calls=[call("lookup", key="a")], reasoning="I should look.")
    model = server.model("m", [thought, "Done", "Done"], api=api)
    muted = api("m", base_url=server.url, echo_reasoning=False)
    request = ask(tools=[LOOKUP])

    reply = await model.complete(request, listener)
    for receiver in model, muted, server.model("other", ["Done"], api=api):
        await receiver.complete(after(request, reply))

    assert (reply.text, reply.reasoning) == ("", "I should look.")
    assert not listener or "".join(listener.thoughts) == "I should look."
    assert ["I should look." in str(r.body) for r in server.requests[1:]] == [True, False, False]


async def test_a_cut_reply_is_marked_and_its_broken_call_has_no_arguments(server, api, listener):
    cut = Reply("So", [ToolCall("lookup", None)], truncated=True)
    reply = await server.model("m", [cut], api=api).complete(ask(tools=[LOOKUP]), listener)

    assert reply.truncated
    assert reply.calls[0].arguments is None


async def test_cached_tokens_and_a_given_price(server, api, listener):
    usage = Usage(1, input_tokens=3000, output_tokens=100, cached_tokens=1000)
    model = server.model("m", [Reply("Hi", usage=usage)], api=api, price=(2, 10, 0.5))

    reply = await model.complete(ask(), listener)

    assert reply.usage.cached_tokens == 1000
    assert reply.usage.cost == pytest.approx(0.004 + 0.0005 + 0.001)


async def test_an_overflow_states_the_window(server, api, listener):
    with pytest.raises(ContextOverflow, match="openai:m") as caught:
        await server.model("m", [], api=api, window=50).complete(ask("word " * 100), listener)
    assert caught.value.window == 50


@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        ({"properties": {"a": {"type": "string"}}, "required": ["a"]}, True),
        ({"properties": {"a": {"type": "string"}}}, False),
        ({"properties": {"a": {"type": "object"}}, "required": ["a"]}, False),
        ({"properties": {"a": {"title": "Anything"}}, "required": ["a"]}, False),
    ],
)
async def test_an_output_schema_is_strict_only_where_that_loses_nothing(
    server, api, schema, strict
):
    schema = {"type": "object"} | schema
    request = ask(schema={"name": "Page[Item]", "schema": schema})
    await server.model("m", ["{}"], api=api).complete(request)

    sent = server.requests[0].schema
    assert (sent["name"], sent.get("strict", False)) == ("Page_Item_", strict)
    assert sent["schema"] == schema | ({"additionalProperties": False} if strict else {})


async def test_files_in_chat_completions(server):
    files = [
        File(PNG, "a.png"),
        File(url="https://example.com/b.jpg", name="b.jpg"),
        File(b"%PDF-1.4", "c.pdf"),
        File(b"\0sound", "d.mp3"),
    ]
    await server.model("m", ["Hi"]).complete(with_files(*files))

    png = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    pdf = {"filename": "c.pdf", "file_data": "data:application/pdf;base64,JVBERi0xLjQ="}
    assert server.requests[0].messages[1]["content"] == [
        {"type": "text", "text": "Look."},
        {"type": "image_url", "image_url": {"url": png}},
        {"type": "image_url", "image_url": {"url": "https://example.com/b.jpg"}},
        {"type": "file", "file": pdf},
        {"type": "input_audio", "input_audio": {"data": "AHNvdW5k", "format": "mp3"}},
    ]


async def test_files_in_responses(server):
    files = File(PNG, "a.png"), File(url="https://example.com/c.pdf", name="c.pdf")
    await server.model("m", ["Hi"], api=OpenAIResponses).complete(with_files(*files))

    text, image, pdf = server.requests[0].messages[1]["content"]
    assert text == {"type": "input_text", "text": "Look."}
    assert image["image_url"].startswith("data:image/png;base64,iVBOR")
    assert pdf == {"type": "input_file", "file_url": "https://example.com/c.pdf"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
async def test_a_text_file_goes_in_the_message(server, api, encoding):
    text = "name,note\nRenée,Le café était déjà fermé à côté de l'hôtel\n"
    await server.model("m", ["Hi"], api=api).complete(
        with_files(File(text.encode(encoding), "a.csv"))
    )

    assert server.requests[0].messages[1]["content"] == f"Look.\n\nFile a.csv:\n{text}"


@pytest.mark.parametrize("data", [bytes(range(256)), "Price: £5".encode("cp1252")])
async def test_a_text_file_that_is_not_unicode_is_refused_and_never_guessed_at(server, data):
    with pytest.raises(ModelError, match=r"a\.csv.*not text.*Save it as UTF-8"):
        await server.model("m", []).complete(with_files(File(data, "a.csv")))


async def test_a_file_that_the_model_cannot_take_is_refused_before_any_request(server, api):
    model = server.model("m", [], api=api)
    assert not model.accepts("video/mp4")
    assert not model.accepts("text/plain", by_url=True)
    with pytest.raises(ModelError, match=r"openai:m.*clip\.mp4"):
        await model.complete(with_files(File(b"\0film", "clip.mp4")))
    assert not server.requests


def test_what_a_model_accepts():
    assert OpenAIChat("m", provider="openrouter").accepts("video/mp4", by_url=True)
    assert not OpenAIChat("m", provider="ollama").accepts("image/png", by_url=True)
    assert not OpenAIChat("m", media=[]).accepts("image/png")
    assert not OpenAIChat("gpt-5-mini").accepts("audio/wav")
    assert OpenAIChat("gpt-audio").accepts("audio/wav")
