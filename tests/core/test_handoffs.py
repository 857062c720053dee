"""The handoff map, and mentions."""

import pytest
from support.teams import (
    LEAD_READS,
    MODES,
    add_task,
    delegate,
    echo,
    first,
    handoff,
    restarted,
    shown,
)

from teamgraph import (
    Coordinate,
    Limits,
    OpenTable,
)
from teamgraph.testing import call


def test_an_open_table_follows_mentions_in_order(stage):
    members = [
        stage.agent("a", "Ask @c", "Last."),
        stage.agent("b", "Fine."),
        stage.agent("c", "@a?"),
    ]
    result = stage.team("team", members, mode="open_table").run("@a, @b: mail me@c.org")
    assert stage.speakers == ["a", "b", "c", "a"] and "[b] Fine." in stage.told("c")
    assert [m.name for m in result.messages] == [None, "a", "b", "c", "a"]


def test_an_open_table_keeps_to_its_map(stage):
    members = [stage.agent("a", "Ask @c and @b"), stage.agent("b", "Fine."), stage.agent("c")]
    stage.team("team", members, mode="open_table", handoffs={"a": ["b"]}).run("@a go")
    assert stage.speakers == ["a", "b"]


@pytest.mark.parametrize("mode", MODES)
def test_a_mention_at_the_start_goes_straight_to_that_member(stage, mode):
    members = [stage.agent("a"), stage.agent("Tax Desk", "Direct."), stage.agent("c")]
    result = stage.team("team", members, mode=mode).run(" @tax-desk, what is due?")
    assert result.content == "Direct." and stage.speakers == ["Tax Desk"]


@pytest.mark.parametrize(
    ("mode", "task"),
    [
        (Coordinate(mentions=False), "@a go"),
        (OpenTable(mentions=False), "@a go"),
        ("route", "Tell @a"),
        ("route", "@ab go"),
    ],
)
def test_other_mentions_go_to_the_lead(stage, mode, task):
    assert stage.team("team", [stage.agent("a")], "Lead.", mode=mode).run(task).content == "Lead."


@pytest.mark.parametrize("mode", ["coordinate", "route", "broadcast", "tasks"])
def test_members_of_a_hub_hand_on_where_the_map_says(stage, mode):
    members = [stage.agent("a", handoff("b", "Check this")), stage.agent("b", "Checked.")]
    lead = {"broadcast": echo, "tasks": first(add_task("1", "a"))}.get(mode, first(delegate("a")))
    team = stage.team("team", members, lead, mode=mode, handoffs={"lead": ["a"], "a": ["b"]})
    assert "Checked." in team.run("Go").content and "Check this" in stage.told("b")
    assert "handoff" in stage.offered("a") and "handoff" not in stage.offered("b")


def test_a_lead_cannot_leave_its_map(stage):
    members, handoffs = [stage.agent("a"), stage.agent("b")], {"lead": ["a"], "a": ["b"]}
    stage.team("team", members, first(delegate("b")), handoffs=handoffs).run("Go")
    assert stage.results("team")[0].startswith("Error") and stage.asked("b") == 0


def test_a_pipeline_member_can_send_work_back(stage):
    a, b = stage.agent("a", "Draft-1", "Draft-2"), stage.agent("b", handoff("a", "Redo"), "Good.")
    members = [a, b, stage.agent("c", "Published.")]
    team = stage.team("team", members, mode="pipeline", handoffs={"b": ["a", "c"]})
    assert team.run("Go").content == "Published." and stage.speakers == list("ababc")
    assert "Redo" in stage.told("a") and "Draft-2" in stage.told("b")


def test_a_member_may_hand_back_to_the_lead(stage):
    a = stage.agent("a", handoff("lead", "Not mine"))
    replies = delegate("a"), delegate("b")
    members = [a, stage.agent("b", "B.")]
    team = stage.team("team", members, *replies, mode="route", handoffs={"a": ["lead"]})
    assert team.run("Go").content == "B." and "Not mine" in stage.told("team")


@pytest.mark.parametrize("mode", LEAD_READS)
def test_a_hub_member_that_hands_to_the_lead_gives_one_answer(stage, mode):
    team = stage.around(
        mode, stage.agent("a", handoff("lead", "Not mine")), handoffs={"a": ["lead"]}
    )
    opening = {"coordinate": [delegate("a")], "tasks": [add_task("1", "a")]}.get(mode, [])
    stage.model("team", *opening, "Sorry.")
    events = list(team.stream("Go"))
    assert shown(events) == events[-1].result.content == "Sorry." and "Not mine" in stage.told(
        "team"
    )


@pytest.mark.parametrize("order", [1, -1], ids=["tool first", "handoff first"])
@pytest.mark.parametrize("guarded", [False, True])
def test_a_tool_call_beside_a_handoff_runs_and_is_passed_on(stage, order, guarded, way):
    look = stage.tool("look", "The code is 7Q4.", approval=guarded)
    a = stage.agent("a", [call("look"), handoff("b")][::order], tools=[look])
    team = stage.team("team", [a, stage.agent("b", "Thanks.")], mode="swarm")
    result = way(team, "Go", thread_id="t")
    if guarded:
        assert stage.asked("b") == 0
        result = way(restarted(team), result.requirements[0].approve(), thread_id="t")
    assert result.content == "Thanks." and stage.ran == ["look"]
    assert "The code is 7Q4." in stage.told("b")


def test_of_two_handoffs_the_first_is_taken_and_counted(stage, way):
    a = stage.agent("a", [handoff("b"), handoff("c")], "Back again.")
    b = stage.agent("b", "From b.")
    team = stage.team("team", [a, b, stage.agent("c")], mode="swarm", limits=Limits(handoffs=1))
    assert way(team, "Go", thread_id="t").content == "From b."
    assert way(team, "@a again", thread_id="t").content == "Back again."
    taken, refused = stage.results("a")
    assert "not taken" in refused.lower() and "not taken" not in taken.lower()
    assert stage.asked("c") == 0


def test_a_refused_handoff_says_where_work_may_go(stage):
    a = stage.agent("a", *map(handoff, ["c", "a", "nobody", "user", " B "]))
    members = [a, stage.agent("b", "Done."), stage.agent("c")]
    team = stage.team("team", members, mode="swarm", handoffs={"a": ["b"]})
    assert team.run("Go").content == "Done."
    assert [result.endswith(": b.") for result in stage.results("a")] == [True] * 4
    assert stage.offered("a")["handoff"]["properties"]["to"]["enum"] == ["b"]
