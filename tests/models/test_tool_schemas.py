"""A tool's schema is sent in a form that providers take, and that allows all that it allowed."""

import copy
import random

import pytest
from jsonschema import Draft202012Validator
from support.model_requests import ask
from support.provider_rules import check_parameters
from support.provider_servers import OpenAIServer

from teamgraph.models.tool_schemas import acceptable_schema

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


def having(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


async def sent(parameters, api="responses"):
    tool = {"type": "function", "function": {"name": "f", "parameters": parameters}}
    original = copy.deepcopy(tool)
    with OpenAIServer() as server:
        await server.model("m", ["Hi"], api=api).complete(ask(tools=[tool]))
    assert tool == original
    return server.requests[0].tools[0]["function"]["parameters"]


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("keyword", ["prefixItems", "items"])
async def test_a_tuple_gets_items(api, keyword):
    pair = {"type": "array", "minItems": 2, "maxItems": 2}
    schema = await sent(having(point=pair | {keyword: [NUMBER, NUMBER]}), api)
    assert schema == having(point=pair | {"items": NUMBER})


async def test_alternatives_at_the_top_become_one_object_that_says_what_they_were():
    page = having("kind", "url", kind={"const": "page"}, url=TEXT)
    note = having("kind", "text", kind={"const": "note"}, text=TEXT)
    schema = await sent({"oneOf": [{"$ref": "#/$defs/page"}, note], "$defs": {"page": page}})

    assert (list(schema["properties"]), schema["required"]) == (["kind", "url", "text"], ["kind"])
    assert '(kind="page", url), (kind="note", text)' in schema["description"]


@pytest.mark.parametrize("pattern", [r"^\p{L}+$", r"^(?!\.)\w+$", r"(?<=a)b", r"(a)\1"])
async def test_a_pattern_that_would_be_refused_moves_to_the_description(pattern):
    name = (await sent(having(name=TEXT | {"pattern": pattern})))["properties"]["name"]
    assert ("pattern" in name, pattern in name["description"]) == (False, True)


async def test_a_reference_into_an_alternative_still_leads_somewhere():
    again = {"$ref": "#/anyOf/0/properties/a"}
    validator = Draft202012Validator(await sent({"anyOf": [having(a=TEXT), having(b=again)]}))
    assert [validator.is_valid({"b": value}) for value in ("x", 1)] == [True, False]


@pytest.mark.parametrize("schema", [{}, {"type": "object", "properties": None, "required": None}])
async def test_a_tool_with_no_parameters(schema):
    assert await sent(schema) == {"type": "object", "properties": {}}


async def test_a_plain_schema_is_left_alone():
    data = {"type": "array", "pattern": "(?=a)"}
    schema = having("pattern", pattern=TEXT | {"pattern": r"^(?:\d+)$"}, items={"default": data})
    assert await sent(schema) == schema


def random_schema(rng, depth=0):
    if depth < 2 and rng.random() < 0.5:
        options = [random_schema(rng, depth + 1) for _ in range(rng.randint(1, 3))]
        return {rng.choice(["allOf", "anyOf", "oneOf"]): options}
    fields = [
        *(TEXT, NUMBER, {"const": 1}, TEXT | {"pattern": "^(?=a)"}, {"type": "array"}),
        {"type": "array", "prefixItems": [TEXT, NUMBER]},
        {"type": "array", "prefixItems": [NUMBER], "items": False},
        {"type": "array", "items": TEXT},
    ]
    properties = {name: rng.choice(fields) for name in rng.sample("abc", rng.randint(0, 3))}
    schema = having(*rng.sample(list(properties), len(properties) // 2), **properties)
    return schema | {"additionalProperties": False}


def test_what_is_sent_allows_every_call_that_the_original_allows():
    rng, allowed = random.Random(0), 0
    for _ in range(200):
        original = random_schema(rng)
        schema = acceptable_schema(original)
        check_parameters(schema)
        assert acceptable_schema(schema) == schema
        for _ in range(20):
            values = ["a", "b", 1, 2, [], [1], ["a", 1], ["a", 1, None]]
            call = {name: rng.choice(values) for name in rng.sample("abc", rng.randint(0, 2))}
            if Draft202012Validator(original).is_valid(call):
                allowed += 1
                Draft202012Validator(schema).validate(call)
    assert allowed > 200
