"""Names that clash are refused when the team is built, and odd ones still work."""

import pytest
from support.teams import delegate, first, handoff

from teamgraph import DefinitionError
from teamgraph.testing import call


@pytest.mark.parametrize(
    "names", [("Tax Desk", "tax-desk"), ("a", "a"), ("user",), ("User",), ("lead",)]
)
def test_clashing_names_are_named(stage, names):
    with pytest.raises(DefinitionError) as refusal:
        stage.team("team", [stage.agent(name) for name in names])
    assert all(repr(name) in str(refusal.value) for name in names)


@pytest.mark.parametrize(("mode", "name"), [("swarm", "handoff"), ("coordinate", "report")])
def test_a_members_tool_cannot_hide_one_of_the_teams(stage, mode, name):
    with pytest.raises(DefinitionError, match=name):
        stage.around(mode, stage.agent("a", tools=[stage.tool(name)]))


@pytest.mark.parametrize(("mode", "name"), [("route", "delegate"), ("tasks", "add_task")])
def test_a_leads_tool_cannot_hide_one_of_the_teams(stage, mode, name):
    with pytest.raises(DefinitionError, match=name):
        stage.around(mode, stage.agent("a"), tools=[stage.tool(name)])


def test_a_member_may_have_its_own_tool_named_delegate(stage, sample):
    worker = stage.agent("a", first(call("delegate")), tools=[stage.tool("delegate")])
    assert "delegate is done" in sample.run(sample.around(worker), "Go").content


@pytest.mark.parametrize("mode", ["coordinate", "swarm", "open_table"])
def test_awkward_names_are_all_reachable(stage, mode):
    names = ["approval", "__end__", "a:b|c", "税务 台", 'x["y"]', "a.model", "a", "team", "p/q"]
    passing = {"swarm": handoff, "open_table": lambda name: f"@{name} next"}.get(mode)
    replies = [passing(name) if passing else "Done." for name in names[1:]] + ["Done."]
    members = [
        stage.agent(name, model=stage.model(f"m{n}", reply))
        for n, (name, reply) in enumerate(zip(names, replies, strict=True))
    ]
    lead = passing(names[0]) if passing else list(map(delegate, names))
    result = stage.team("team", members, lead, "Done.", mode=mode).run("Go")
    assert result.status == "completed" and [r.member for r in result.member_responses] == names
