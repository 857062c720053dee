"""Schemas that are given as JSON, and those that requirements hand out."""

import enum

import pytest

from teamgraph import Agent, DefinitionError, Team, suggest_team, tool
from teamgraph.cli.demo_team import StandIn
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
