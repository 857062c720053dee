"""A paused thread meets a team that has since been edited."""

import pytest
from support.teams import add_task, approve_all, echo, first, handoff

from teamgraph import DefinitionChanged, tool
from teamgraph.testing import call


def pay(amount: int) -> str:
    return "Paid."


def pay_in(amount: int, currency: str) -> str:
    return "Paid."


@pytest.fixture
def payer(stage):
    return stage.agent("payer", first(call("pay", amount=9)), tools=[tool(pay, approval=True)])


def check_refused(team, changed, word):
    paused = team.run("Go", thread_id="t")
    before = list(team.thread("t").events())
    with pytest.raises(DefinitionChanged, match=word):
        changed.resume("t", *approve_all(paused))
    assert list(team.thread("t").events()) == before
    assert team.resume("t", *approve_all(paused)).status == "completed"


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"name": "cashier"}, "payer"),
        ({"tools": []}, "pay"),
        ({"tools": [tool(pay_in, name="pay", approval=True)]}, "pay"),
    ],
    ids=["member", "tool", "schema"],
)
def test_unfinished_work_needs_what_is_gone(sample, payer, change, word):
    changed = sample.around(payer.replace(**change))
    check_refused(sample.around(payer), changed, word)


def test_unfinished_work_needs_an_edge_that_is_gone(stage, payer):
    members = [stage.agent("a", handoff("payer")), stage.agent("b"), payer]
    team = stage.team("team", members, mode="swarm")
    check_refused(team, team.replace(handoffs={"a": ["b"]}), "payer")


def test_a_waiting_task_needs_a_member_that_is_gone(stage, payer):
    lead = first(add_task("1", "payer"), add_task("2", "filer", "1"))
    team = stage.team("team", [payer, stage.agent("filer", "Filed.")], lead, mode="tasks")
    check_refused(team, team.replace(members=[payer]), "filer")


def test_unfinished_work_needs_its_mode(stage, payer):
    team = stage.around("coordinate", payer)
    check_refused(team, team.replace(mode="pipeline"), "mode|pipeline|lead")


def test_an_agent_that_became_a_team_is_named(stage, payer):
    changed = stage.around("route", stage.team("payer", [payer], mode="pipeline", model=None))
    check_refused(stage.around("route", payer), changed, "payer")


def test_a_member_whose_work_is_finished_may_go(stage, payer):
    team = stage.team("team", [stage.agent("clerk", "Filed."), payer], echo, mode="broadcast")
    decisions = approve_all(team.run("Go", thread_id="t"))
    assert "Filed." in team.replace(members=[payer]).resume("t", *decisions).content


def test_prompts_and_models_are_todays(stage, sample, payer):
    decisions = approve_all(sample.run(sample.around(payer), "Go"))
    reworded = tool(pay, approval=True, description="Pay someone")
    new = payer.replace(model=stage.model("new", "New."), tools=[reworded, stage.tool("look")])
    assert "New." in sample.run(sample.around(new), decisions).content
    assert stage.results("new") == ["Paid."] and "look" in stage.offered("new")


@pytest.mark.parametrize("mode", ["coordinate", "pipeline", "swarm"])
def test_members_may_be_added_and_reordered_during_a_pause(stage, payer, mode):
    team = stage.around(mode, payer)
    decisions = approve_all(team.run("Go", thread_id="t"))
    grown = team.replace(members=[stage.agent("new"), *team.members])
    assert grown.resume("t", *decisions).content == "Paid."


@pytest.mark.parametrize("mode", ["coordinate", "swarm"])
def test_a_finished_thread_goes_on_with_any_team_of_that_name(stage, payer, mode):
    team = stage.around(mode, payer)
    team.resume("t", *approve_all(team.run("Go", thread_id="t")))
    other = stage.team("team", [stage.agent("new", "New.")], mode="swarm")
    assert other.run("Again", thread_id="t").content == "New." and "Paid." in stage.told("new")


def test_a_thread_that_cannot_go_on_can_still_be_cancelled_and_reused(stage, payer):
    stage.around("route", payer).run("Go", thread_id="t")
    changed = stage.around("route", stage.agent("new", "New."))
    assert changed.cancel("t") and changed.run("Again", thread_id="t").content == "New."
