"""A user's mistake is named when the team is built. A model's goes back to the model."""

import datetime

import pytest
from support.teams import add_task, delegate, echo, first, handoff

from teamgraph import DefinitionError, ModelError, RunFailed, Tasks
from teamgraph.models import ToolCall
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


def test_a_refused_handoff_says_where_work_may_go(stage):
    a = stage.agent("a", *map(handoff, ["c", "a", "nobody", "user", " B "]))
    members = [a, stage.agent("b", "Done."), stage.agent("c")]
    team = stage.team("team", members, mode="swarm", handoffs={"a": ["b"]})
    assert team.run("Go").content == "Done."
    assert [result.endswith(": b.") for result in stage.results("a")] == [True] * 4
    assert stage.offered("a")["handoff"]["properties"]["to"]["enum"] == ["b"]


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


def test_empty_replies_are_retried_and_then_fail(stage, sample):
    team = sample.around(stage.agent("a", lambda _: " \n"))
    if sample.lead_reads:
        assert "empty" in sample.run(team, "Go").content
    else:
        with pytest.raises(RunFailed, match="empty"):
            sample.run(team, "Go")
    assert 1 < stage.asked("a") <= 4


def test_one_empty_reply_is_forgiven(stage, way):
    result = way(stage.around("route", stage.agent("a", "", "Here.")), "Go")
    assert result.content == "Here."
    stage.check_usage(result.usage)


def test_one_failure_in_a_broadcast_keeps_the_others_work(stage, way):
    members = [
        stage.agent("a", "A's."),
        stage.agent("b", ModelError("Overheated")),
        stage.agent("c", "C's."),
    ]
    result = way(stage.team("team", members, "Merged.", mode="broadcast"), "Go")
    assert [r.status for r in result.member_responses] == ["finished", "failed", "finished"]
    assert "Overheated" in result.member_responses[1].error
    assert all(text in stage.told("team") for text in ("A's.", "C's.", "Overheated", "failed"))


@pytest.mark.parametrize(
    ("plan", "reason"),
    [
        ([add_task("1", "a", "2"), add_task("2", "a", "1"), add_task("3", "a")], "cycle"),
        ([add_task("1", "a", "1")], "cycle"),
        ([add_task("1", "a"), add_task("2", "a", "ghost")], "ghost"),
        ([add_task("1", "a"), add_task("1", "a")], "already"),
    ],
)
def test_a_bad_plan_is_refused_with_the_reason(stage, plan, reason):
    result = stage.team("team", [stage.agent("a")], first(*plan), mode="tasks").run("Go")
    assert reason in result.content and stage.asked("a") == 0


def test_a_lead_that_only_makes_bad_plans_comes_to_an_end(stage):
    mode = Tasks(max_iterations=2)
    team = stage.team("team", [stage.agent("a")], lambda _: add_task("1", "a", "1"), mode=mode)
    assert team.run("Go").status in ("paused", "stopped") and stage.asked("team") <= 60


def test_the_dependants_of_a_failed_task_do_not_run(stage, way):
    members = [stage.agent("a", ModelError("Down")), stage.agent("b"), stage.agent("c", "Free.")]
    plan = add_task("1", "a"), add_task("2", "b", "1"), add_task("3", "b", "2"), add_task("4", "c")
    result = way(stage.team("team", members, first(*plan), mode="tasks"), "Go")
    statuses = [response.status for response in result.member_responses]
    assert statuses == ["failed", "skipped", "skipped", "finished"] and stage.asked("b") == 0
    assert "'1'" in result.member_responses[1].error and "Down" in result.content


def circular():
    (loop := []).append(loop)
    return loop


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (lambda: {"on": datetime.date(2030, 1, 2), 3: {4}}, "2030-01-02"),
        (object, "object"),
        (lambda: b"\xff\x00bytes", "bytes"),
        (lambda: "nul\x00 lone\ud800", "lone"),
        (lambda: [float("nan"), 10**30], str(10**30)),
        (circular, "["),
        (lambda: None, ""),
        (lambda: "0123456789" * 1_000_000, "cut"),
    ],
    ids=["date", "object", "bytes", "bad text", "numbers", "circular", "none", "10 MB"],
)
def test_whatever_a_tool_returns_is_converted_or_cut(stage, value, text):
    model = stage.model("a", call("get"), "Got it.", window=128_000)
    team = stage.around("route", stage.agent("a", model=model, tools=[stage.tool("get", value)]))
    assert team.run("Go", thread_id="t").content == "Got it." and stage.asked("a") == 2
    assert text in stage.results("a")[0] and not stage.results("a")[0].startswith("Error")
    stage.model("a", echo)
    assert team.replace().run("Again", thread_id="t").status == "completed"
    assert "tool" in [step.kind for step in team.thread("t").steps()]
