"""No text from a model can keep a schema's check busy. A check that blew up would never end."""

import json
import re
from typing import Annotated

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field
from support.tool_calls import told

from teamgraph import Agent, DefinitionError, InvalidInput, Tool, tool

WORDS = r"^(\w+\s?)*$"
NOT_WORDS = "a" * 5000 + "!"


def parse(schema, value):
    return Agent("a", output_schema=schema).output.parse(json.dumps(value))


class Compiled(BaseModel):
    a: str = Field(pattern=re.compile(WORDS))


class PythonEngine(BaseModel):
    model_config = ConfigDict(regex_engine="python-re")
    a: str = Field(pattern=WORDS)


class Outer(BaseModel):
    default: Compiled


DRAFT7 = "http://json-schema.org/draft-07/schema#"
NAMED = {"patternProperties": {WORDS: {"type": "integer"}}}
SHAPES = {
    "pattern": ({"type": "string", "pattern": WORDS}, lambda text: text),
    "names": ({"propertyNames": {"pattern": WORDS}}, lambda text: {text: 1}),
    "additional": (NAMED | {"additionalProperties": False}, lambda text: {text: 1}),
    "unevaluated": ({"allOf": [NAMED], "unevaluatedProperties": False}, lambda text: {text: 1}),
    "draft 7": ({"$schema": DRAFT7, "pattern": WORDS, "items": {"$ref": "#"}}, lambda t: [t]),
    "look-ahead": ({"pattern": r"^(?!x)(\w|\w\w|\s)*$"}, lambda text: text),
    "pydantic": (Annotated[str, Field(pattern=WORDS)], lambda text: text),
    "compiled": (Outer, lambda text: {"default": {"a": text}}),
    "python-re": (PythonEngine, lambda text: {"a": text}),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_pattern_that_backtracks_still_gives_a_verdict(name):
    schema, holding = SHAPES[name]
    assert parse(schema, holding("two words"))
    with pytest.raises(InvalidInput):
        parse(schema, holding(NOT_WORDS))


def test_many_slow_texts_share_one_time_limit():
    schema = {"items": {"not": {"pattern": r"^(?!x)(\w|\w\w)*$"}}}
    with pytest.raises(InvalidInput, match="too long"):
        parse(schema, ["a" * 24 + "!"] * 50_000)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (WORDS, "two words", NOT_WORDS),
        (r"^\p{L}+$", "Zoë", "R2"),
        (r"^(?=.*\d)\p{L}\w+$", "é1", "éa"),
        (r"^(.)\1$", "aa", "ab"),
        (r"^[\w-.]{1,255}$", "a-b.c", "a b"),
        (r"^\<b\>$", "<b>", "b"),
    ],
    ids=lambda text: text[:12],
)
def test_valid_patterns_work_in_tools_and_answers(pattern, good, bad):
    schema = {"type": "object", "properties": {"a": {"type": "string", "pattern": pattern}}}
    echo = Tool.from_schema("echo", "", schema, lambda a: a)
    assert told(echo, a=good) == parse(schema, {"a": good})["a"] == good
    assert "does not match" in told(echo, a=bad)


def test_a_pattern_that_cannot_be_run_is_refused_with_the_cause():
    def save(password: Annotated[str, Field(pattern=r"(?=\d)")]): ...

    def save_compiled(password: Annotated[str, Field(pattern=re.compile(r"(?=\d)a?", re.I))]):
        return "Saved."

    with pytest.raises(DefinitionError, match=r"password.*look-around.*re\.compile"):
        tool(save)
    with pytest.raises(DefinitionError, match="regex"):
        parse({"pattern": "("}, "")
    assert told(save_compiled, password="a1") == "Saved."
    assert "should match" in told(save_compiled, password="a")


def test_a_fence_is_found_or_missed_in_one_pass():
    output = Agent("a", output_schema=list[int]).output
    assert output.parse("Here:\n```JSON\n[1]\n```\nDone.") == output.parse("```[1]```") == [1]
    with pytest.raises(InvalidInput):
        output.parse("```" + "\n" * 2_000_000)


def test_many_unique_objects():
    items = [{"n": n} for n in range(50_000)]
    assert parse({"uniqueItems": True}, items) == items


def test_a_deep_value_of_a_recursive_union():
    kinds = [{"properties": {"child": {"$ref": "#"}, "kind": {"const": kind}}} for kind in "abc"]
    good, bad = {"kind": "c"}, {"kind": "z"}
    for _ in range(40):
        good, bad = {"child": good, "kind": "c"}, {"child": bad, "kind": "c"}
    assert parse({"anyOf": kinds}, good) == good
    with pytest.raises(InvalidInput):
        parse({"anyOf": kinds}, bad)


KEYS = st.sampled_from(["a", "ab", "b"])
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.0, 0, "a", "b"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=5,
)
SCHEMAS = st.recursive(
    st.sampled_from([False, {}, {"pattern": "^a"}, {"uniqueItems": True}, {"type": "integer"}]),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "properties": st.dictionaries(KEYS, inner | st.just({"$ref": "#"}), max_size=1),
            "patternProperties": st.dictionaries(st.sampled_from(["^a", "b$"]), inner),
            "additionalProperties": inner,
            "unevaluatedProperties": inner,
            "anyOf": st.lists(inner, min_size=1, max_size=2),
        },
    ),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, database=None)
@given(SCHEMAS, st.lists(VALUES, min_size=5, max_size=5))
def test_verdicts_are_those_of_jsonschema(part, values):
    schema = {"allOf": [part]}
    output = Agent("a", output_schema=schema).output
    for value in values:
        if jsonschema.Draft202012Validator(schema).is_valid(value):
            assert output.parse(json.dumps(value)) == value
        else:
            with pytest.raises(InvalidInput):
                output.parse(json.dumps(value))
