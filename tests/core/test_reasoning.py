"""Planning before acting, and a model's own reasoning."""

import itertools

import pytest
from support.teams import approve_all, shown

from teamgraph import Limits
from teamgraph.models import Reply
from teamgraph.testing import call

PLAN = "1. Look it up\n2. Answer"
EVENTS = ["reasoning_started", "reasoning_step", "reasoning_completed"]


def test_an_agent_plans_once_and_keeps_its_plan_across_a_pause(stage, sample):
    pay = stage.tool("pay", approval=True)
    team = sample.around(stage.agent("a", PLAN, call("pay"), "Done.", tools=[pay], reasoning=True))
    assert "Done." in sample.run(team, approve_all(sample.run(team, "Go"))).content
    assert PLAN in stage.told("a", 1) and PLAN in stage.told("a", 2)
    assert team.replay("t").matches


def test_another_model_may_plan_for_the_lead_and_it_counts_as_a_step(stage):
    options = {"reasoning": stage.model("planner", PLAN), "limits": Limits(steps=1)}
    team = stage.team("team", [stage.agent("a", role="Knows tax")], "Done.", **options)
    paused = team.run("Go", thread_id="t")
    assert paused.usage.by_member["team/lead"].requests == 1 and "Knows tax" in stage.told(
        "planner"
    )
    assert team.resume("t", paused.requirements[0].extend()).content == "Done."


def test_a_planner_that_calls_a_tool_runs_nothing(stage):
    replies = [PLAN, call("pay")], "Done."
    worker = stage.agent("a", *replies, tools=[stage.tool("pay")], reasoning=True)
    assert stage.around("route", worker).run("Go").content == "Done." and stage.ran == []


@pytest.mark.parametrize("native", [False, True])
def test_a_plan_and_native_reasoning_give_the_same_events(stage, native):
    replies = [Reply("Done.", reasoning=PLAN)] if native else [PLAN, "Done."]
    team = stage.team("team", [stage.agent("a")], *replies, reasoning=not native)
    events = list(team.stream("Go", events="team"))
    thoughts = [event for event in events if event.type.startswith("reasoning")]
    assert [kind for kind, _ in itertools.groupby(event.type for event in thoughts)] == EVENTS
    assert " ".join(step.text for step in thoughts[1:-1]).split() == PLAN.split()
    assert thoughts[-1].text == PLAN
    assert "".join(event.content for event in events) == shown(events) == "Done."
    assert events.index(thoughts[0]) < [event.type for event in events].index("content")
