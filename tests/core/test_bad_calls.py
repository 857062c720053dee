"""A call that a model gets wrong goes back to it, with the reason."""

import pytest
from support.teams import add_task, delegate

from teamgraph.models import ToolCall
from teamgraph.testing import call


@pytest.mark.parametrize("mode", ["coordinate", "route", "tasks"])
def test_a_lead_that_names_the_wrong_member_is_told_the_real_ones(stage, mode):
    inner = stage.team("Research", [stage.agent("digger")], mode="pipeline")
    ask = (lambda name: add_task("t", name)) if mode == "tasks" else delegate
    replies = *map(ask, ["stranger", "lead", "digger", " writer "]), "Written."
    team = stage.team("team", [stage.agent("Writer", "Written."), inner], *replies, mode=mode)
    result = team.run("Go")
    assert result.content == "Written."
    assert [response.member for response in result.member_responses] == ["Writer"]
    errors = stage.results("team", 3)
    assert len(errors) == 3 and all("Writer, Research" in error for error in errors)


@pytest.mark.parametrize(
    ("mistake", "hint"),
    [
        (call("loook"), "'look'"),
        (call("look", item={"a": 1}), "item"),
        (call("look", itme="x"), "itme"),
        (ToolCall("look", None), "JSON"),
        (call("report", status="great", result="x"), "partial"),
        (call("report", status="partial", result={"a": 1}), "result"),
    ],
    ids=["made up", "object", "unknown argument", "not JSON", "bad status", "object result"],
)
def test_a_bad_call_goes_back_to_the_model(stage, sample, mistake, hint):
    worker = stage.agent("a", mistake, "Mended.", tools=[stage.tool("look", approval=True)])
    assert "Mended." in sample.run(sample.around(worker), "Go").content
    assert hint in stage.results("a")[0] and stage.ran == []


@pytest.mark.parametrize("mode", ["coordinate", "route"])
@pytest.mark.parametrize(
    "arguments", [{"member": {"n": "a"}, "task": "x"}, {"member": "a", "task": ["x"]}, {}, None]
)
def test_a_bad_delegation_goes_back_to_the_lead(stage, mode, arguments):
    replies = ToolCall("delegate", arguments), "Mended."
    assert (
        stage.team("team", [stage.agent("a")], *replies, mode=mode).run("Go").content == "Mended."
    )
    assert "Error" in stage.results("team")[0]


def test_a_tool_made_up_by_an_agent_that_has_none(stage, sample):
    worker = stage.agent("a", call("search"), "Mended.")
    assert "Mended." in sample.run(sample.around(worker), "Go").content
