"""Schemas that are given as JSON, and those that requirements hand out."""

import enum
import sys

import pytest

from teamgraph import Agent, DefinitionError, InvalidInput, Team, suggest_team, tool
from teamgraph.cli.demo_team import StandIn
from teamgraph.spec.tool import Tool
from teamgraph.testing import AutoModel

BROKEN = [{"type": "text"}, {"$ref": "#"}, {"properties": {"a": {"$ref": "#/$defs/nope"}}}]


@pytest.mark.parametrize("schema", BROKEN, ids=str)
def test_a_broken_output_schema_is_refused_before_any_request(schema):
    team = Team("t", [Agent("a")], model=AutoModel())
    with pytest.raises(DefinitionError, match="JSON Schema"):
        Agent("a", output_schema=schema)
    with pytest.raises(DefinitionError, match="JSON Schema"):
        team.run("Go", output_schema=schema)
    assert not team.model.requests


def test_a_field_for_a_person_lists_its_own_choices():
    Size = enum.StrEnum("Size", ["small", "large"])

    @tool(user_input=["size", "spare"])
    def order(size: Size, spare: Size | None = None):
        return size

    team = Team("t", [Agent("a", tools=[order])], mode="swarm", model=AutoModel())
    fields = team.run("Go").requirements[0].fields
    assert fields["size"]["enum"] == fields["spare"]["anyOf"][0]["enum"] == ["small", "large"]


def test_the_demos_stand_in_suggests_a_team_that_it_can_run():
    assert suggest_team("Anything", model=StandIn()).run("Go").content == "Done by writer."


def nested(levels, key):
    value = {}
    for _ in range(levels):
        value = {key: value}
    return value


def chain(length, **root):
    links = {f"n{n}": {"$ref": f"#/$defs/n{n + 1}"} for n in range(length)}
    return root | {"$ref": "#/$defs/n0", "$defs": links | {f"n{length}": {}}}


def from_deeper(frames, function):
    return from_deeper(frames - 1, function) if frames else function()


@pytest.fixture
def recursion_errors():
    """Each one that is raised, also if it is caught."""
    seen = []

    def trace(frame, event, argument):
        frame.f_trace_lines = False
        if event == "exception" and issubclass(argument[0], RecursionError):
            seen.append(frame.f_code.co_name)
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    yield seen
    assert sys.gettrace() is trace  # Python drops it if the limit is met inside it
    sys.settrace(before)


ENDLESS = {
    "itself": {"$ref": "#"},
    "dynamic": {"$dynamicAnchor": "a", "$dynamicRef": "#a"},
    "negated": {"not": {"$ref": "#"}},
    "condition": {"if": {"$ref": "#"}},
    "unevaluated": {"unevaluatedProperties": False, "$ref": "#"},
    "chain": chain(400),
    "nested": nested(200, "not"),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_schema_is_refused_short_of_pythons_limit(name, recursion_errors):
    schema = ENDLESS[name]
    parse = Tool.from_schema("t", "", schema, print).signature.parse
    for frames in (0, 1, 2, 203):
        with pytest.raises(DefinitionError, match="too deep"):
            from_deeper(frames, lambda: Agent("a", output_schema=schema))
        with pytest.raises(InvalidInput, match="too deep"):
            from_deeper(frames, lambda: parse({"a": 1}))
    assert not recursion_errors


def test_a_tree_is_checked_unless_it_is_too_deep(recursion_errors):
    tree = {"type": "object", "properties": {"a": {"anyOf": [{"type": "null"}, {"$ref": "#"}]}}}
    parse = Tool.from_schema("t", "", tree, print).signature.parse
    assert parse(nested(60, "a")) == nested(60, "a")
    for levels in (64, 190):
        with pytest.raises(InvalidInput, match="too deep"):
            parse(nested(levels, "a"))
    assert not recursion_errors


def test_the_deepest_schema_that_is_allowed_can_be_read(recursion_errors):
    Agent("a", output_schema=nested(63, "items"))
    assert not recursion_errors
