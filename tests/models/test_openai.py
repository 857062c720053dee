"""OpenAI: which API a name uses, and what goes back with a message."""

import pytest
from support.model_requests import LOOKUP, Heard, after, ask, with_files
from support.model_server import Raw, error_response
from support.provider_servers import OpenAIServer

from teamgraph.errors import DefinitionError, ModelError
from teamgraph.models import OpenAIChat, OpenAIResponses, Reply, resolve_model
from teamgraph.state.files import File
from teamgraph.testing import call

THOUGHT = Reply(calls=[call("lookup", key="a")], reasoning="I should look.")
SCHEMA = {"name": "Answer", "schema": {"type": "object", "properties": {}}}


@pytest.fixture
def openai():
    with OpenAIServer() as server:
        yield server


@pytest.fixture
def gateway():
    with OpenAIServer(own_address=False) as server:
        yield server


def apis_used(server):
    return ["responses" if "input" in request.body else "chat" for request in server.requests]


def reasoning_sent(request):
    return [item for item in request.body["input"] if item.get("type") == "reasoning"]


@pytest.mark.parametrize(
    ("address", "is_own"),
    [
        (None, True),
        ("https://API.openai.com:443/v1/", True),
        ("https://eu.api.openai.com/v1", True),
        ("https://api.openai.com.example.com/v1", False),
        ("https://example.com/api.openai.com", False),
    ],
)
def test_only_responses_takes_a_pdf_by_url_so_that_shows_the_api(address, is_own):
    model = resolve_model({"model": "openai:m", "base_url": address})
    assert model.accepts("application/pdf", by_url=True) == is_own


async def test_openai_itself_is_asked_through_responses(openai, listener):
    model = openai.model("gpt-6", [THOUGHT], max_tokens=5)
    assert (await model.complete(ask(tools=[LOOKUP]), listener)).calls
    assert apis_used(openai) == ["responses"]


async def test_another_address_moves_over_when_told_to_and_remembers(gateway, listener):
    await gateway.model("gpt-4o", [THOUGHT]).complete(ask(tools=[LOOKUP]), listener)
    for _ in range(2):
        await gateway.model("gpt-6", [THOUGHT]).complete(ask(tools=[LOOKUP]), listener)

    assert apis_used(gateway) == ["chat", "chat", "responses", "responses"]


async def test_a_server_that_points_to_each_api_in_turn_is_given_up(gateway):
    refusals = [error_response(400, f"Use /v1/{api}.") for api in ("responses", "chat/completions")]
    with pytest.raises(ModelError, match="Use /v1/chat"):
        await gateway.model("m", refusals).complete(ask())


async def test_a_chosen_api_is_kept(openai):
    with pytest.raises(ModelError, match=r"use /v1/responses.* Use OpenAIResponses"):
        await openai.model("gpt-6", [], api="chat").complete(ask(tools=[LOOKUP]))
    assert apis_used(openai) == ["chat"]


@pytest.mark.parametrize(("api", "kind"), [("chat", OpenAIChat), ("responses", OpenAIResponses)])
def test_a_name_chooses_an_api_and_settings_keep_it(api, kind):
    for model in resolve_model(f"openai-{api}:m"), kind("m"):
        assert type(resolve_model(model.settings())) is type(model) is kind


def test_a_name_and_a_setting_may_not_disagree():
    with pytest.raises(DefinitionError, match="names its API"):
        resolve_model({"model": "openai-chat:m", "api": "responses"})


@pytest.mark.parametrize(
    ("id", "settings", "asked"),
    [
        ("gpt-audio", {}, with_files(File(b"\0sound", "a.mp3"))),
        ("m", {"media": ["audio"]}, with_files(File(b"\0sound", "a.mp3"))),
        ("gpt-4o-search-preview", {}, ask()),
        ("m", {"extra_body": {"seed": 1}}, ask()),
    ],
)
async def test_what_only_chat_completions_has_still_goes_there(openai, id, settings, asked):
    await openai.model(id, ["Hi"], **settings).complete(asked)
    assert apis_used(openai) == ["chat"]


async def test_reasoning_goes_back_encrypted_and_without_its_id(openai, listener):
    model, request = openai.model("m", [THOUGHT, "Done"]), ask(tools=[LOOKUP])
    await model.complete(after(request, await model.complete(request, listener)))

    (item,) = reasoning_sent(openai.requests[1])
    assert item.keys() == {"type", "summary", "encrypted_content"}


async def test_refused_reasoning_is_left_out_from_then_on_and_new_reasoning_is_not(openai):
    model, request = openai.model("m", [THOUGHT, THOUGHT, "Done"]), ask(tools=[LOOKUP])
    request = after(request, await model.complete(request))
    openai.change_key()
    request = after(request, await model.complete(request))

    assert (await model.complete(request)).text == "Done"
    sent = [[item["encrypted_content"] for item in reasoning_sent(r)] for r in openai.requests]
    assert sent == [[], ["gAAA0"], [], ["gAAA1"]]


async def test_a_model_with_no_reasoning_to_encrypt_is_asked_without(gateway):
    refusal = error_response(400, "Encrypted content is not supported with this model.")
    await gateway.model("m", [refusal, "Hi"], api="responses").complete(ask())

    assert ["include" in request.body for request in gateway.requests] == [True, False]


@pytest.mark.parametrize("stream", ["none", "phase first", "phase last"])
async def test_commentary_is_not_the_answer_and_goes_back_with_its_phase(openai, stream):
    said = {"commentary": "I will add them.", "final_answer": "4"}
    items = [{"type": "message", "phase": p, "content": [{"text": t}]} for p, t in said.items()]
    events = []
    for item in items:
        announced = item if stream == "phase first" else {"type": "message"}
        events.append({"type": "response.output_item.added", "item": announced})
        events.append({"type": "response.output_text.delta", "delta": item["content"][0]["text"]})
    events.append({"type": "response.completed", "response": {"output": items}})
    heard = None if stream == "none" else Heard()
    model = openai.model("m", [Raw(events if heard else {"output": items}), "Bye"])

    reply = await model.complete(ask(), heard)
    await model.complete(after(ask(), reply))

    assert (reply.text, reply.reasoning) == ("4", "I will add them.")
    assert not heard or heard.pieces == ["4"]
    sent = openai.requests[1].body["input"]
    assert {item["phase"]: item["content"] for item in sent if "phase" in item} == said


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_only_openai_is_sent_idle_tools_beside_a_schema(openai, gateway, api):
    for server in openai, gateway:
        await server.model("m", ["{}"], api=api).complete(ask(schema=SCHEMA, idle_tools=[LOOKUP]))
    await openai.model("m", ["Hi"], api=api).complete(ask(tools=[LOOKUP]))

    typed, usual = (request.body for request in openai.requests)
    assert (typed["tools"], typed["tool_choice"]) == (usual["tools"], "none")
    assert "tools" not in gateway.requests[0].body


@pytest.mark.parametrize(("price", "cost"), [((4, 0, 1), 4 + 1 + 5), ((4, 0, 1, 8), 4 + 1 + 8)])
async def test_cache_writes_are_charged_at_a_given_price(server, api, price, cost):
    model = server.model("m", [written_to_cache(10**6)], api=api, price=price)
    assert (await model.complete(ask())).usage.cost == pytest.approx(cost)


async def test_cache_writes_are_charged_at_the_catalogs_price(server, api):
    model = server.model(
        "gpt-6.1-terra", [written_to_cache(1000), written_to_cache(1000, 0)], api=api
    )
    with_writes, without = [(await model.complete(ask())).usage.cost for _ in range(2)]
    assert with_writes > without


def written_to_cache(third, written=None):
    """A reply in both APIs' forms. A third of its input was read from the cache."""
    details = {"cached_tokens": third, "cache_write_tokens": third if written is None else written}
    usage = {}
    for name in "prompt_tokens", "input_tokens":
        usage |= {name: 3 * third, f"{name}_details": details}
    return Raw({"choices": [{"message": {}}], "output": [], "usage": usage})
