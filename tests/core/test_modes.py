"""Each way of working, as the table of modes describes it."""

import itertools
import re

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
    ModelError,
    RunFailed,
)
from teamgraph.testing import call


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(MODES, MODES)))
def test_any_mode_nests_in_any_other(stage, outer, inner):
    member = stage.around(inner, stage.agent("a", "The answer."), name="inner")
    events = list(stage.around(outer, member).stream("The question?"))
    result = events[-1].result
    assert "The answer." in result.content and shown(events) == result.content
    assert "The question?" in stage.told("a")
    assert result.member_responses[-1].member_responses[-1].content == "The answer."
    assert result.usage.by_member["team/inner/a"].requests == 1


def test_a_coordinator_uses_tools_and_delegates_as_often_as_it_needs(stage):
    members = [stage.agent("a", "A1", "A2", role="Knows tax"), stage.agent("b", "B1")]
    replies = [call("look"), delegate("a", "Task-1")], delegate("b"), delegate("a"), "Merged."
    result = stage.team("team", members, *replies, tools=[stage.tool("look")]).run("Go")
    assert stage.results("team") == ["look is done", "A1", "B1", "A2"]
    assert [r.content for r in result.member_responses] == ["A1", "B1", "A2"]
    assert "Knows tax" in stage.told("team", 0) and "Task-1" in stage.told("a", 0)
    assert stage.offered("team")["delegate"]["properties"]["member"]["enum"] == ["a", "b"]
    assert stage.offered("a").keys() == {"report"}
    assert [(m.role, m.content) for m in result.messages] == [
        ("user", "Go"),
        ("assistant", "Merged."),
    ]


@pytest.mark.parametrize("mode", ["coordinate", "route", "tasks", "open_table"])
def test_a_lead_may_answer_alone(stage, mode):
    result = stage.team("team", [stage.agent("a")], "Hello.", mode=mode).run("Hi")
    assert (result.content, result.member_responses) == ("Hello.", [])


def test_a_lead_of_ones_own_keeps_its_name(stage):
    boss = stage.agent("boss", delegate("a"), "Done.", instructions="Be firm")
    result = stage.team("team", [stage.agent("a", "A.")], lead=boss).run("Go")
    assert result.usage.by_member.keys() == {"team/boss", "team/a"}
    assert "Be firm" in stage.told("boss") and "Be firm" not in stage.told("a")


def test_a_router_picks_one_member_and_returns_its_answer_unchanged(stage):
    members = [stage.agent("a", "  As *it* is.\n"), stage.agent("b")]
    team = stage.team("team", members, [delegate("a"), delegate("b")], mode="route")
    assert team.run("Go").content == "  As *it* is.\n" and stage.speakers == ["team", "a"]


@pytest.mark.parametrize("mode", LEAD_READS)
def test_members_work_at_once_and_respond_in_the_order_asked(stage, mode):
    gate = stage.gate()
    members = [stage.agent("a", lambda _: gate.hold("A.")), stage.agent("b", "B.")]
    calls = {"coordinate": map(delegate, "ab"), "tasks": map(add_task, "ab", "ab")}
    lead = first(*calls[mode]) if mode in calls else echo
    for event in stage.team("team", members, lead, mode=mode).stream("Go", events="team"):
        if event.type == "member_completed":
            gate.open()
    assert [response.content for response in event.result.member_responses] == ["A.", "B."]
    assert event.result.content.index("A.") < event.result.content.index("B.")
    assert stage.asked("team") == (1 if mode == "broadcast" else 2)


def test_a_pipeline_passes_the_request_and_the_previous_result(stage):
    members = [stage.agent(name, f"Result-{name}") for name in "abc"]
    assert stage.team("team", members, mode="pipeline").run("The request").content == "Result-c"
    assert "The request" in stage.told("c") and "Result-b" in stage.told("c")
    assert "Result-a" not in stage.told("c") and "handoff" not in stage.offered("a")


def test_a_swarms_next_run_goes_to_whoever_spoke_last(stage):
    members = [stage.agent("a", handoff("b"), "From a."), stage.agent("b", "One.", "Two.")]
    team = stage.team("team", members, mode="swarm")
    assert [restarted(team).run("Go", thread_id="t").content for _ in "12"] == ["One.", "Two."]
    assert team.run("Go").content == "From a."
    assert stage.offered("a")["handoff"]["properties"]["to"]["enum"] == ["b", "user"]


def test_a_routers_tool_beside_its_choice_runs_and_is_passed_on(stage):
    look = stage.tool("look", "7Q4", approval=True)
    replies = [delegate("a"), call("look")]
    team = stage.team("team", [stage.agent("a", "A.")], replies, mode="route", tools=[look])
    (wanted,) = team.run("Go", thread_id="t").requirements
    assert team.resume("t", wanted.approve()).content == "A." and "7Q4" in stage.told("a")


def test_the_next_run_of_a_swarm_goes_to_whoever_spoke_not_to_one_who_failed(stage):
    a = stage.agent("a", "One.", handoff("b"), "Back.")
    team = stage.team("team", [a, stage.agent("b", lambda _: ModelError("Down"))], mode="swarm")
    team.run("Go", thread_id="t")
    with pytest.raises(RunFailed):
        team.run("Ask b", thread_id="t")
    assert team.run("Never mind", thread_id="t").content == "Back."


def test_teams_nest_ten_deep(stage):
    team = stage.agent("a", first(call("pay")), tools=[stage.tool("pay", approval=True)])
    for depth, mode in zip(range(10), itertools.cycle(MODES)):
        team = stage.around(mode, team, name=f"t{depth}")
    (wanted,) = team.run("Go", thread_id="t").requirements
    assert len(wanted.path) == 11
    assert "pay is done" in restarted(team).resume("t", wanted.approve()).content


def test_plain_text_ends_a_swarm(stage, way):
    members = [stage.agent("a", handoff("b")), stage.agent("b", "Ask @a or @c."), stage.agent("c")]
    result = way(stage.team("team", members, mode="swarm"), "Go")
    assert (result.status, result.content) == ("completed", "Ask @a or @c.")


@pytest.mark.parametrize("nested", [False, True])
def test_one_member_is_delegated_to_twice_in_one_reply(stage, nested, way):
    def work(request):
        (topic,) = re.findall(r"cats|dogs", str(request.messages[1]))
        return call("look", item=topic) if len(request.messages) == 2 else echo(request)

    member = stage.agent("a", work, tools=[stage.tool("look")])
    member = stage.team("inner", [member], mode="pipeline") if nested else member
    lead = first(delegate(member.name, "cats"), delegate(member.name, "dogs"))
    team = stage.team("team", [member], lead)
    result = way(team, "Go", thread_id="t")
    assert [r.content for r in result.member_responses] == ["look cats done", "look dogs done"]
    assert team.replay(team.thread("t")).matches and len(stage.ran) == 2
