"""The ways in which OpenAI-compatible servers differ from OpenAI."""

import json
import random
from itertools import pairwise

import pytest
from jsonschema import Draft202012Validator
from support.model_requests import LOOKUP, Heard, after, ask
from support.model_server import Raw
from support.model_wire import DONE, Chat, Responses

from teamgraph.errors import ModelError
from teamgraph.models import OpenAIResponses, Reply, ToolCall
from teamgraph.state.usage import Usage
from teamgraph.testing import call


def delta(**fields):
    return {"choices": [{"delta": fields}]}


def piece(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}} | fields])


def whole(usage=None, **message):
    return Raw({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})


STOP = {"choices": [{"finish_reason": "stop"}]}
A, B = '{"key": "a"}', '{"key": "b"}'


async def streamed(server, events, heard=None):
    model = server.model("m", [Raw([*events, STOP, DONE])])
    return await model.complete(ask(tools=[LOOKUP]), heard or Heard())


@pytest.mark.parametrize(
    "events",
    [
        [piece("lookup", A, id="1", index=0), piece("lookup", B, id="2", index=0)],
        [piece("lookup", "", id="1"), piece(None, A), piece("lookup", "", id="2"), piece(None, B)],
        [piece("lookup", A, id="1", index=0), piece("lookup", B, id="1", index=1)],
        [piece("lookup", A, id="1", index=0), piece("lookup", B, id="1", index=0)],
        [piece("lookup", A), piece("lookup", B)],
        [piece("lookup", {"key": "a"}, id=""), piece("lookup", {"key": "b"}, id="")],
        [
            *(piece("lookup", '{"key": ', id=str(n), index=n) for n in (0, 1)),
            *(piece(None, rest, index=n) for n, rest in enumerate(['"a"}', '"b"}'])),
        ],
        [piece("lookup", part, id=id) for id, text in [("1", A), ("2", B)] for part in text],
        [
            piece("lookup", "", id="1", index=0),
            piece("", A, id="new-each-time", index=0),
            piece("lookup", B, id="2", index=1),
        ],
    ],
)
async def test_streamed_calls_are_told_apart(server, events):
    reply = await streamed(server, events)

    assert [(c.name, c.arguments) for c in reply.calls] == [
        ("lookup", {"key": "a"}),
        ("lookup", {"key": "b"}),
    ]


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        *((blank, {}) for blank in ("", " ", None, "null")),
        ({"key": 1}, {"key": 1}),
        ('{"key": "\\ud83d"}', {"key": "\ufffd"}),
        *((broken, None) for broken in ('{"key": "a', "[1]", '{"key": NaN}', "[" * 100_000)),
    ],
    ids=range(10),
)
async def test_arguments(server, sent, read):
    calls = [{"id": "1", "function": {"name": "lookup", "arguments": sent}}]
    reply = await server.model("m", [whole(tool_calls=calls)]).complete(ask())

    assert reply.calls[0].arguments == read


async def test_a_call_cut_before_its_arguments_does_not_run_with_none(server):
    events = [piece("wipe", "", id="1"), {"choices": [{"finish_reason": "length"}]}]
    assert (await streamed(server, events)).calls[0].arguments is None


async def test_reasoning_details_and_signatures_go_back_as_they_came(server):
    signature = {"google": {"thought_signature": "sig"}}
    detail = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "xyz", "index": 0}
    events = [
        delta(reasoning="Hm", reasoning_details=[detail | {"text": "Hm"}]),
        delta(reasoning=", so", reasoning_details=[detail | {"text": ", so"}]),
        delta(reasoning_details=[detail | {"signature": "signed"}, sealed]),
        piece("lookup", A, id="1", extra_content=signature),
        piece("lookup", B, id="2"),
    ]
    reply = await streamed(server, events)
    await server.model("m", ["Done"]).complete(after(ask(), reply))

    returned = server.requests[1].messages[2]
    assert reply.reasoning == returned["reasoning"] == "Hm, so"
    assert returned["reasoning_details"] == [
        detail | {"text": "Hm, so", "signature": "signed"},
        sealed,
    ]
    assert [made.get("extra_content") for made in returned["tool_calls"]] == [signature, None]


@pytest.mark.parametrize(
    ("content", "reasoning", "text"),
    [
        ("<think>STOP @bob</think>\n\nYes", "STOP @bob", "Yes"),
        ("\n<think>\n\n</think>\n\nYes", "", "Yes"),
        ("<thought>a < b</thought><think>!</think>Yes", "a < b!", "Yes"),
        ("<think>never closed </th", "never closed </th", ""),
        ("opened in the prompt\n</think>\n\nYes", "opened in the prompt", "Yes"),
        ("<thinking>Hm</thinking>Yes", "Hm", "Yes"),
        ("<Reasoning>Hm</Reasoning>\nYes", "Hm", "Yes"),
        ("[THINK]a [b][/THINK]Yes", "a [b]", "Yes"),
        ("◁think▷Hm◁/think▷Yes", "Hm", "Yes"),
        ("<seed:think>Hm</seed:think>Yes", "Hm", "Yes"),
        ("<|channel>thought\nHm<channel|>Yes", "Hm", "Yes"),
        (
            "<|channel|>analysis<|message|>Hm<|end|>"
            "<|start|>assistant<|channel|>final<|message|>a < b<|return|>",
            "Hm",
            "a < b",
        ),
        ("It is so.</think>Yes", "It is so.", "Yes"),
        ("Hm\n</thinking>\nYes", "Hm", "Yes"),
        ("<reasoning> is not an HTML tag.", "", "<reasoning> is not an HTML tag."),
        ("[Think] big", "", "[Think] big"),
        ("Close it with </think>", "", "Close it with </think>"),
        ('{"text": "So.</think>Yes"}', "", '{"text": "So.</think>Yes"}'),
        ('<reasoning id="1">\nx\n</reasoning>\ny', "", '<reasoning id="1">\nx\n</reasoning>\ny'),
        ("Use:\n```\n</think>\n```", "", "Use:\n```\n</think>\n```"),
        ("<thin ice>", "", "<thin ice>"),
        ("<", "", "<"),
        ("    indented", "", "    indented"),
        ("End it with `</think>` there.", "", "End it with `</think>` there."),
        ("Like:\n<think>\nx\n</think>\n", "", "Like:\n<think>\nx\n</think>\n"),
    ],
)
async def test_think_tags_wherever_the_stream_is_split(server, content, reasoning, text):
    replies = [await server.model("m", [whole(content=content)]).complete(ask())]
    for size in (1, 2, 3, 5, 8):
        events = [delta(content=content[n : n + size]) for n in range(0, len(content), size)]
        replies.append(await streamed(server, events, heard := Heard()))
        assert ("".join(heard.thoughts).strip(), "".join(heard.pieces)) == (reasoning, text)

    assert {(reply.reasoning, reply.text) for reply in replies} == {(reasoning, text)}


async def test_content_in_parts(server):
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]},
        {"type": "text", "text": "Yes"},
    ]
    reply = await server.model("m", [whole(content=parts)]).complete(ask())

    assert (reply.reasoning, reply.text) == ("Hm", "Yes")


async def test_odd_chunks_and_running_totals(server):
    events = [
        ": keep-alive\n\n",
        {"choices": [], "prompt_filter_results": []},
        {"choices": [{"index": 0}], "error": None},
        {"choices": [{"delta": None}]},
        delta(content="a") | {"usage": {"prompt_tokens": 7, "completion_tokens": 1}},
        delta(content=None, tool_calls=None),
        delta(content="b") | {"usage": {"prompt_tokens": 7, "completion_tokens": 2}},
        {"usage": None},
    ]
    reply = await streamed(server, events)

    assert (reply.text, reply.usage.total_tokens, reply.usage.estimated) == ("ab", 9, False)


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0}, {"prompt_tokens": 9}])
async def test_missing_usage_is_estimated_and_marked(server, usage):
    reply = await server.model("m", [whole(usage, content="word " * 40)]).complete(ask())

    assert reply.usage.estimated
    assert reply.usage.input_tokens > 0
    assert 40 <= reply.usage.output_tokens <= 60


async def test_reasoning_that_is_only_in_the_total_counts_as_output(server):
    usage = {"prompt_tokens": 15, "completion_tokens": 6, "total_tokens": 100}
    reply = await server.model("m", [whole(usage, content="Hi")]).complete(ask())

    assert (reply.usage.output_tokens, reply.usage.total_tokens) == (85, 100)


@pytest.mark.parametrize("seed", range(10))
async def test_a_stream_may_be_split_at_any_byte(server, seed):
    chance = random.Random(seed)
    words = chance.choices(["水", "é ", "\u2028", "data: ", "\n", "[DONE]", "🙂"], k=20)
    end, space = chance.choice(["\n\n", "\r\n\r\n", "\n"]), chance.choice(["", " "])
    events = [json.dumps(delta(content=word), ensure_ascii=False) for word in ["x", *words]]
    data = end.join(f"data:{space}{event}" for event in [*events, "[DONE]"]).encode()
    cuts = [0, *sorted(chance.sample(range(len(data)), 30)), len(data)]
    chunks = [data[a:b] for a, b in pairwise(cuts)]

    reply = await server.model("m", [Raw(chunks)]).complete(ask(), Heard())

    assert reply.text == "x" + "".join(words)


def mangled(value, chance):
    """The JSON with some of its parts left out, or replaced by values of another kind."""
    if chance.random() < 0.06:
        return chance.choice([None, 0, -1, 1.5, True, "", "x", [], [None], {}, {"a": []}])
    if isinstance(value, dict):
        return {k: mangled(v, chance) for k, v in value.items() if chance.random() > 0.03}
    return [mangled(item, chance) for item in value] if isinstance(value, list) else value


async def test_a_mangled_response_is_a_sound_reply_or_a_model_error(server, api, listener):
    chance, usage = random.Random(0), Usage(1, 20, 10, 5)
    good = Reply("Two words", [ToolCall("lookup", {"key": "a"}, "1")], "Hm", usage)
    wire = Chat if api.api == "chat" else Responses
    body = wire.write(good, {"model": "m", "stream": bool(listener)})
    outcomes = set()
    for _ in range(60):
        sent = [mangled(e, chance) for e in body] if listener else mangled(body, chance)
        events = (
            [e if e == DONE else f"data: {json.dumps(e)}\n\n" for e in sent or ()]
            if listener
            else json.dumps(sent)
        )
        try:
            reply = await server.model("m", [Raw(events)], api=api, price=(1, 1)).complete(
                ask(), listener
            )
        except ModelError:
            outcomes.add("error")
        else:
            outcomes.add("reply")
            assert 0 <= reply.usage.cached_tokens <= reply.usage.input_tokens
            assert reply.usage.output_tokens >= 0
            assert all(isinstance(c.name, str) and isinstance(c.id, str) for c in reply.calls)
    assert outcomes == {"error", "reply"}


async def test_a_server_that_will_not_stream(server):
    heard = Heard()
    reply = await server.model("m", [whole(content="Hi")]).complete(ask(), heard)

    assert [reply.text] == heard.pieces == ["Hi"]


async def test_responses_whose_last_event_has_no_output(server):
    item = {"type": "function_call", "call_id": "1", "name": "lookup", "arguments": A}
    events = [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r"}},
    ]
    reply = await server.model("m", [Raw(events)], api=OpenAIResponses).complete(ask(), Heard())

    assert reply.calls[0].arguments == {"key": "a"}


def refusing(field, message):
    def reply(request):
        if f'"{field}"' in json.dumps(request.body):
            return Raw({"error": {"message": message}}, 400)
        return whole(content="Hi", reasoning_content="Hm")

    return reply


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("stream_options", "Extra inputs are not permitted, field: 'stream_options'"),
        ("reasoning_content", "property 'messages.1.assistant.reasoning_content' is unsupported"),
        ("max_tokens", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
    ],
)
async def test_an_optional_field_is_refused_only_once(server, field, message):
    model = server.model("m", refusing(field, message), max_tokens=5)
    request = ask()
    for _ in range(3):
        request = after(request, await model.complete(request, Heard()))

    assert len(server.requests) == 4
    assert 5 in server.requests[-1].body.values()


async def test_a_refused_schema_is_left_to_the_prompt(server):
    model = server.model(
        "m", refusing("response_format", "This response_format type is unavailable")
    )
    await model.complete(ask(schema={"name": "n", "schema": {"type": "integer"}}))

    assert [bool(request.schema) for request in server.requests] == [True, False]


async def test_a_refusal_that_going_without_does_not_mend_ends(server):
    model = server.model("m", lambda _: Raw({"error": "stream_options is unsupported"}, 400))
    with pytest.raises(ModelError, match="unsupported"):
        await model.complete(ask(), Heard())
    assert len(server.requests) == 2


async def test_tool_calls_through_a_schema(server, listener):
    place = {"$defs": {"P": {"enum": ["a"]}}, "properties": {"p": {"$ref": "#/$defs/P"}}}
    go = {"type": "function", "function": {"name": "go", "parameters": place}}
    replies = ['{"tool": "lookup", "arguments": {"key": "a"}}', '{"answer": "It is \\"a\\" now."}']
    model = server.model("m", replies, tool_calls="schema")
    request = ask(tools=[LOOKUP, go])

    first = await model.complete(request, listener)
    second = await model.complete(after(request, first), listener)

    assert (first.text, first.calls) == ("", [call("lookup", key="a")])
    assert (second.text, second.calls) == ('It is "a" now.', [])
    assert not listener or listener.pieces == ["It ", "is ", '"a" ', "now."]
    sent = server.requests[1]
    assert [message["role"] for message in sent.messages] == ["system", "user", "assistant", "user"]
    assert not sent.tools

    fits = Draft202012Validator(sent.schema["schema"]).is_valid
    assert all(fits(json.loads(reply)) for reply in replies)
    assert fits({"tool": "go", "arguments": {"p": "a"}})
    assert not fits({"tool": "go", "arguments": {"p": "b"}})


async def test_a_schema_call_that_was_cut_off_has_no_arguments(server):
    model = server.model("m", ['{"tool": "lookup", "arguments": {"key": "a'], tool_calls="schema")
    reply = await model.complete(ask(tools=[LOOKUP]))

    assert (reply.text, reply.calls[0].arguments) == ("", None)
