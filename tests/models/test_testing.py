"""The models that users test with, and the strict server that we test with."""

import datetime
import enum
import json
import uuid
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field
from support.model_requests import LOOKUP, Heard, after, ask
from support.model_server import ModelServer

from teamgraph.errors import ContextOverflow, ModelError
from teamgraph.models import Reply, Request
from teamgraph.state.usage import Usage
from teamgraph.testing import AutoModel, InvalidRequest, ScriptedModel, UnscriptedCall, call

SYSTEM = {"role": "system", "content": "Be brief."}
USER = {"role": "user", "content": "Hello"}
RESULT = {"role": "tool", "tool_call_id": "1", "content": "found"}


def calling(*ids, arguments="{}"):
    function = {"name": "lookup", "arguments": arguments}
    return {"role": "assistant", "tool_calls": [{"id": id, "function": function} for id in ids]}


async def test_each_form_of_reply():
    full = Reply("Full", reasoning="Hm, yes", usage=Usage(input_tokens=7, output_tokens=3))
    lookup = call("lookup", name="a")
    model = ScriptedModel(["Two words", lookup, ["See.", lookup], full], price=(1e6, 2e6))
    heard = Heard()

    replies = [await model.complete(ask(), heard) for _ in range(4)]

    assert [(r.text, r.calls) for r in replies[:3]] == [
        ("Two words", []),
        ("", [lookup]),
        ("See.", [lookup]),
    ]
    assert (heard.pieces, heard.thoughts) == (["Two ", "words", "See.", "Full"], ["Hm, ", "yes"])
    assert replies[3].usage == Usage(1, 7, 3, cost=13)
    assert all(reply.usage.input_tokens and reply.usage.output_tokens for reply in replies)
    assert (len(model.requests), model.remaining) == (4, [])


async def test_a_script_may_be_a_function():
    async def shout(request):
        return request.messages[-1]["content"].upper()

    assert (await ScriptedModel(shout).complete(ask())).text == "HELLO"
    assert (await ScriptedModel(lambda r: r.purpose).complete(ask())).text == "model"


async def test_scripted_errors_are_a_models_but_mistakes_fail_the_test():
    model = ScriptedModel([TimeoutError(), ContextOverflow("Long", window=5), None], name="m")

    with pytest.raises(ModelError, match="m: TimeoutError"):
        await model.complete(ask())
    with pytest.raises(ContextOverflow):
        await model.complete(ask())
    with pytest.raises(UnscriptedCall, match="None is not a reply"):
        await model.complete(ask())
    with pytest.raises(UnscriptedCall, match=r"no reply left for team/billing.*Hello"):
        await model.complete(ask(path=("team", "billing")))


@pytest.mark.parametrize(
    "messages",
    [
        [],
        [SYSTEM],
        [SYSTEM, SYSTEM, USER],
        [USER, SYSTEM, USER],
        [USER, {"role": "assistant", "content": "Hi"}],
        [USER, {"role": "assistant", "content": ""}, USER],
        [USER, RESULT],
        [USER, calling("1"), USER, RESULT],
        [USER, calling("1", "2"), RESULT],
        [USER, calling("1"), RESULT, RESULT],
        [USER, calling("1"), RESULT, calling("1"), RESULT],
        [USER, calling("1", arguments='{"cut'), RESULT],
    ],
)
async def test_invalid_requests_fail_the_test(messages):
    with pytest.raises(InvalidRequest):
        await ScriptedModel(["Hi"]).complete(Request(messages))

    with pytest.raises(AssertionError, match="InvalidRequest"), ModelServer() as server:
        with pytest.raises(ModelError, match="HTTP 400"):
            await server.model("m", ["Hi"]).complete(Request(messages))
        assert server.usage == Usage()


async def test_the_server_refuses_another_agents_calls():
    with pytest.raises(AssertionError, match="another agent's"), ModelServer() as server:
        request = after(ask(), await server.model("a", [call("lookup")]).complete(ask()))
        request.messages[0] = {"role": "system", "content": "You are b."}
        with pytest.raises(ModelError):
            await server.model("b", ["Hi"]).complete(request)


class Colour(enum.Enum):
    RED = "red"


class Tree(BaseModel):
    children: list["Tree"]
    parent: "Tree | None"


class Everything(BaseModel):
    tree: Tree
    colour: Colour
    kind: Literal["only"]
    day: datetime.date
    id: uuid.UUID
    pair: tuple[int, str]
    table: dict[str, int]
    flag: bool
    code: Annotated[str, Field(min_length=10, max_length=10)]
    postcode: Annotated[str, Field(pattern=r"^\d{5}$", examples=["12345"])]
    share: Annotated[float, Field(gt=0, lt=1)]
    debt: Annotated[int, Field(lt=-5)]
    dozens: Annotated[int, Field(gt=24, multiple_of=12)]
    several: Annotated[list[int], Field(min_length=3)]


async def test_auto_model_fits_an_output_schema():
    schema = {"name": "Everything", "schema": Everything.model_json_schema()}
    reply = await AutoModel().complete(ask(schema=schema))

    assert Everything.model_validate(json.loads(reply.text)).dozens == 36


async def test_auto_model_calls_each_tool_once_in_each_turn():
    model, request, calls = AutoModel(), ask(tools=[LOOKUP]), []
    for _ in range(4):
        reply = await model.complete(request)
        request = after(request, reply)
        calls.append(reply.calls)

    assert calls == [[call("lookup", key="sample")], []] * 2
