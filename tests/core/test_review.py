"""A lead that checks the result."""

import pytest
from support.teams import (
    add_task,
    delegate,
    restarted,
    shown,
)

from teamgraph import (
    Broadcast,
    Coordinate,
    Hooks,
    Limits,
    OpenTable,
    Pipeline,
    Route,
    Tasks,
)
from teamgraph.testing import call

REVIEWED = {
    "pipeline": (Pipeline, []),
    "route": (Route, [delegate("a")]),
    "open_table": (OpenTable, ["@a please"]),
}


@pytest.mark.parametrize("mode", REVIEWED)
def test_a_review_sends_the_result_back_and_then_passes_it(stage, mode):
    kind, opening = REVIEWED[mode]
    replies = *opening, delegate("a", "Too short"), "OK"
    team = stage.team(
        "team", [stage.agent("a", "Draft-1", "Draft-2")], *replies, mode=kind(review=True)
    )
    events = list(team.stream("Write it"))
    assert events[-1].result.content == shown(events) == "Draft-2"
    assert "Too short" in stage.told("a") and "Draft-1" in stage.told("a")
    assert "Draft-2" in stage.told("team") and "Write it" in stage.told("team")


@pytest.mark.parametrize(
    ("kind", "opening"),
    [(Coordinate, [delegate("a")]), (Broadcast, []), (Tasks, [add_task("1", "a")])],
)
def test_a_hubs_own_answer_is_reviewed(stage, kind, opening):
    replies = *opening, "Merged-1", delegate("a", "Wrong sum"), "Merged-2", "OK"
    team = stage.team("team", [stage.agent("a", "A1", "A2")], *replies, mode=kind(review=True))
    assert team.run("Go").content == "Merged-2" and "Wrong sum" in stage.told("a")


def test_a_review_that_objects_in_words_does_not_pass_the_result(stage):
    replies = "No, the total must be 90.", delegate("a", "Make it 90"), "OK"
    member = stage.agent("a", "Total: 900", "Total: 90")
    team = stage.team("team", [member], *replies, mode=Pipeline(review=True))
    assert team.run("Add it up").content == "Total: 90"


def test_an_endless_review_meets_the_limit(stage):
    member, mode = stage.agent("a", lambda _: "Draft."), Pipeline(review=True)
    team = stage.team(
        "team", [member], lambda _: delegate("a"), mode=mode, limits=Limits(handoffs=2)
    )
    assert team.run("Go").status == "paused" and stage.asked("a") == 3


def test_a_review_survives_a_pause_and_the_next_run(stage):
    pay = stage.tool("pay", approval=True)
    a = stage.agent("a", "Draft-1", call("pay"), "Draft-2", "Draft-3", tools=[pay])
    team = stage.team(
        "team", [a], delegate("a", "Pay first"), "OK", "OK.", mode=Pipeline(review=True)
    )
    (wanted,) = team.run("Go", thread_id="t").requirements
    assert restarted(team).resume("t", wanted.approve()).content == "Draft-2"
    assert team.run("Again", thread_id="t").content == "Draft-3"
    assert [m.content for m in team.thread("t").messages] == ["Go", "Draft-2", "Again", "Draft-3"]


def test_a_review_sent_back_to_the_start_of_a_pipeline_runs_the_rest_again(stage):
    members = [stage.agent("a", "A1", "A2"), stage.agent("b", "B1", "B2")]
    team = stage.team("team", members, delegate("a", "Redo"), "OK", mode=Pipeline(review=True))
    assert team.run("Go").content == "B2" and "A2" in stage.told("b")


def test_a_nested_teams_pre_hooks_pass_what_its_reviewer_is_shown(stage):
    hooks = Hooks(pre=[lambda ctx, text: text.replace("4111", "[card]")])
    members = [stage.agent("a", "Done.")]
    inner = stage.team("inner", members, "OK", mode=Pipeline(review=True), hooks=hooks)
    team = stage.team("team", [inner], "Noted.", delegate("inner"), "Done.")
    team.run("My card is 4111.", thread_id="t")
    team.run("Charge 4111.", thread_id="t")

    assert "[card]" in stage.told("inner") and "4111" not in stage.told("inner")
    assert team.replay("t").matches
