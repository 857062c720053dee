"""The task board."""

import itertools

import pytest
from support.teams import (
    add_task,
    echo,
    first,
    report,
)

from teamgraph import (
    ModelError,
    Tasks,
)
from teamgraph.testing import call


def test_a_task_starts_as_soon_as_its_own_dependencies_are_done(stage):
    gate = stage.gate()
    members = [
        stage.agent("slow", lambda _: gate.hold("Slow.")),
        stage.agent("quick", "Quick."),
        stage.agent("next", lambda _: gate.open() or "Next."),
    ]
    plan = add_task("3", "next", "2"), add_task("1", "slow"), add_task("2", "quick")
    events = list(
        stage.team("team", members, first(*plan), mode="tasks").stream("Go", events="team")
    )
    assert "Quick." in stage.told("next") and "Slow." not in stage.told("next")
    board = [event.tasks for event in events if event.type == "plan_updated"]
    assert {task["status"] for task in board[0]} == {"waiting"}
    assert {task["status"] for task in board[-1]} == {"finished"}


def test_a_lead_mends_its_plan(stage):
    members = [
        stage.agent("a", ModelError("Down")),
        stage.agent("b", "B1", "B2"),
        stage.agent("c", "C."),
    ]
    plan = [
        add_task("1", "a"),
        add_task("2", "c", "1"),
        add_task("3", "a", "1"),
        add_task("4", "b"),
    ]
    mended = [call("change_task", id="1", member="b"), call("drop_task", id="3")]
    result = stage.team("team", members, plan, mended, "Done.", mode="tasks").run("Go")
    assert result.content == "Done." and "B2" in stage.told("c")
    assert [stage.asked(name) for name in "abc"] == [1, 2, 1]


def test_a_later_round_may_depend_on_an_earlier_one(stage):
    members = [stage.agent("a", "Early."), stage.agent("b", "Late.")]
    replies = add_task("1", "a"), add_task("2", "b", "1"), "Done."
    stage.team("team", members, *replies, mode="tasks").run("Go")
    assert "Early." in stage.told("b") and stage.asked("a") == 1


def test_the_board_runs_at_most_max_iterations_times(stage):
    ids, member = map(str, itertools.count()), stage.agent("a", lambda _: "A.")
    team = stage.team(
        "team", [member], lambda _: add_task(next(ids), "a"), mode=Tasks(max_iterations=2)
    )
    result = team.run("Go")
    assert result.status == "stopped" and "max_iterations" in result.stop_reason
    assert stage.asked("a") == 2


@pytest.mark.parametrize(("status", "runs"), [("partial", 1), ("blocked", 0), ("needs_user", 0)])
def test_a_task_runs_only_on_a_usable_result(stage, status, runs):
    members = [stage.agent("a", report(status, "Half")), stage.agent("b", echo)]
    plan = first(add_task("1", "a"), add_task("2", "b", "1"))
    assert status in stage.team("team", members, plan, mode="tasks").run("Go").content
    assert stage.asked("b") == runs


def test_a_changed_task_runs_again(stage):
    members = [stage.agent("a", "Old figure", "New figure"), stage.agent("b", echo)]
    plan = [add_task("1", "a"), add_task("2", "b", "1")]
    replies = plan, call("change_task", id="1", task="Redo it"), "Done."
    stage.team("team", members, *replies, mode="tasks").run("Go")
    assert "Redo it" in stage.told("a") and "New figure" in stage.results("team")[-1]


def test_a_task_that_others_need_cannot_be_dropped_alone(stage):
    plan = [add_task("1", "a"), add_task("2", "a", "1")]
    replies = plan, call("drop_task", id="1"), "Done."
    stage.team("team", [stage.agent("a", "A1", "A2")], *replies, mode="tasks").run("Go")
    assert "refused" in stage.results("team")[-1]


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
