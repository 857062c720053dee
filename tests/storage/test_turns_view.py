"""The SQL view `turns`."""

import asyncio

import pytest

from teamgraph import Agent, RunFailed, Team, tool
from teamgraph.testing import ScriptedModel, call

DOWN = RuntimeError("Down.")


def turns(team, columns="member, status", thread="t"):
    sql = f"select {columns} from turns where thread_id = ? order by turn"
    return asyncio.run(team.storage.db.rows(sql, thread))


def test_each_member_has_its_path_and_status(any_store):
    @tool(approval=True)
    def pay() -> str:
        return "Paid."

    def giving(*members):
        return [call("delegate", member=member, task=f"Go, {member}.") for member in members]

    inner = Team(
        "inner",
        [Agent("deep", model=ScriptedModel([DOWN]))],
        model=ScriptedModel([giving("deep"), "No luck."]),
    )
    half = Agent("half", model=ScriptedModel([call("report", status="partial", result="Some.")]))
    payer = Agent("payer", tools=[pay], model=ScriptedModel([call("pay"), "Paid."]))
    lead = ScriptedModel([giving("inner"), giving("half"), giving("payer"), "Done.", "Hello."])
    team = Team("shop", [inner, half, payer], model=lead, store=any_store)
    paused = team.run("Go.", thread_id="t")
    assert turns(team, "member, status, lead, is_team, sender") == [
        ("shop/lead", "paused", 1, 0, None),
        ("shop/inner", "finished", 0, 1, "lead"),
        ("shop/inner/lead", "finished", 1, 0, None),
        ("shop/inner/deep", "failed", 0, 0, "lead"),
        ("shop/half", "partial", 0, 0, "lead"),
        ("shop/payer", "paused", 0, 0, "lead"),
    ]
    assert turns(team, "task, error")[3] == ("Go, deep.", "scripted: Down.")

    team.resume("t", paused.requirements[0].approve())
    team.run("Again.", thread_id="t")
    assert turns(team, "run, member, status")[-2:] == [
        (1, "shop/payer", "finished"),
        (2, "shop/lead", "finished"),
    ]
    assert all(seconds > 0 for (seconds,) in turns(team, "seconds"))
    team.thread("t").fork(1, thread_id="fork")
    assert turns(team, "status, copied", "fork") == [("running", 1)] * 3


def test_the_member_that_fails_a_run_has_failed_until_it_is_tried_again(any_store):
    inner = Team("inner", [Agent("a"), Agent("b")], mode="pipeline")
    model = ScriptedModel(["A.", DOWN, "B."])
    team = Team("line", [inner], mode="pipeline", model=model, store=any_store)
    with pytest.raises(RunFailed):
        team.run("Go.", thread_id="t")
    assert turns(team) == [
        ("line/inner", "failed"),
        ("line/inner/a", "finished"),
        ("line/inner/b", "failed"),
    ]
    team.run(None, thread_id="t")
    assert turns(team, "status, error") == [("finished", None)] * 3
