"""Rules only tighten, and approvals expire."""

import time
from datetime import UTC, datetime, timedelta

import pytest
from support.teams import approve_all, delegate, first, restarted

from teamgraph import (
    Agent,
    Rules,
    RunContext,
    StaleDecision,
    Team,
    ThreadPaused,
)
from teamgraph.testing import AutoModel, call

SOON = timedelta(milliseconds=30)


def payer(stage, rules=None, **guards):
    pay = stage.tool("pay", **guards)
    return stage.agent("a", first(call("pay", item="90")), tools=[pay], rules=rules)


def outlive(requirement):
    time.sleep(max((requirement.expires_at - datetime.now(UTC)).total_seconds(), 0) + 0.02)


@pytest.mark.parametrize("category", ["payment", "password", "send", "delete"])
def test_four_categories_always_ask(stage, category):
    team = stage.around("route", payer(stage, category=category, approval=lambda *_: False))
    assert team.run("Go").status == "paused" and stage.ran == []


@pytest.mark.parametrize("name", ["pay", "money"])
@pytest.mark.parametrize("level", ["agent", "inner", "outer"])
@pytest.mark.parametrize(("verdict", "status"), [("ask", "paused"), ("never", "completed")])
def test_a_rule_at_any_level_holds(stage, name, level, verdict, status):
    rules = dict.fromkeys(["agent", "inner", "outer"], Rules()) | {
        level: Rules(**{verdict: [name]})
    }
    agent = payer(stage, rules["agent"], category="money")
    inner = stage.team("inner", [agent], mode="pipeline", rules=rules["inner"])
    result = stage.team("team", [inner], mode="pipeline", rules=rules["outer"]).run("Go")
    assert result.status == status and stage.ran == []


def test_one_agents_rule_does_not_bind_another(stage):
    free = stage.agent("b", first(call("pay")), tools=[stage.tool("pay")])
    stage.team("team", [payer(stage, Rules(never=["pay"])), free], mode="pipeline").run("Go")
    assert stage.ran == ["pay"]


def test_rules_bind_the_lead(stage):
    options = {"tools": [stage.tool("pay")], "rules": Rules(ask=["pay"])}
    team = stage.team("team", [stage.agent("a")], first(call("pay")), **options)
    (wanted,) = team.run("Go", thread_id="t").requirements
    assert wanted.member == "lead" and team.resume("t", wanted.approve()).content == "pay is done"


def test_todays_never_beats_yesterdays_approval(stage, sample):
    team = sample.around(payer(stage, approval=True))
    decisions = approve_all(sample.run(team, "Go"))
    result = sample.run(team.replace(rules=Rules(never=["pay"])), decisions)
    assert "never" in result.content and stage.ran == []


def test_a_call_that_was_asked_about_still_waits_when_the_rule_is_gone(stage):
    team = stage.around("route", payer(stage), rules=Rules(ask=["pay"]))
    (wanted,) = team.run("Go", thread_id="t").requirements
    relaxed = team.replace(rules=None)
    assert relaxed.run(None, thread_id="t").requirements == [wanted]
    relaxed.resume("t", wanted.reject())
    assert stage.ran == []


async def over_the_limit(ctx, arguments):
    return int(arguments["item"]) > ctx.state["limit"]


@pytest.mark.parametrize(
    ("state", "status"), [({"limit": 100}, "completed"), ({"limit": 50}, "paused"), ({}, "paused")]
)
def test_approval_may_be_a_function_and_asks_if_it_breaks(stage, state, status):
    team = stage.around("route", payer(stage, approval=over_the_limit))
    assert team.run("Go", state=state).status == status
    assert len(stage.ran) == (status == "completed")


@pytest.mark.parametrize(
    ("rules", "minutes"),
    [
        (None, 30),
        (Rules(approval_timeout=timedelta(hours=2)), 120),
        (Rules(approval_timeout=None), None),
    ],
)
def test_how_long_an_approval_waits(stage, rules, minutes):
    (wanted,) = (
        stage.around("route", payer(stage, approval=True), rules=rules).run("Go").requirements
    )
    left = wanted.expires_at and round((wanted.expires_at - datetime.now(UTC)).total_seconds() / 60)
    assert left == minutes


def test_an_inner_timeout_cannot_outlast_the_outer_one(stage):
    agent = payer(stage, Rules(approval_timeout=None), approval=True)
    team = stage.around("route", agent, rules=Rules(approval_timeout=timedelta(minutes=5)))
    assert team.run("Go").requirements[0].expires_at < datetime.now(UTC) + timedelta(minutes=6)


def test_a_late_decision_is_stale_and_the_call_is_skipped(stage, sample):
    team = sample.around(payer(stage, approval=True), rules=Rules(approval_timeout=SOON))
    (wanted,) = sample.run(team, "Go").requirements
    outlive(wanted)
    with pytest.raises(StaleDecision, match="expired"):
        sample.run(team, wanted.approve())
    assert team.thread("t").requirements == []
    assert "expired" in sample.run(team, None).content and stage.ran == []


def test_a_new_task_is_taken_once_the_approval_has_expired(stage):
    team = stage.around("route", payer(stage, approval=True), rules=Rules(approval_timeout=SOON))
    outlive(team.run("Go", thread_id="t").requirements[0])
    stage.model("team", "Hello.")
    assert restarted(team).run("Hi", thread_id="t").content == "Hello." and stage.ran == []


def test_only_approvals_expire(stage):
    team = stage.around(
        "route", payer(stage, external=True), rules=Rules(approval_timeout=timedelta())
    )
    (wanted,) = team.run("Go", thread_id="t").requirements
    with pytest.raises(ThreadPaused):
        team.run("Hi", thread_id="t")
    assert wanted.expires_at is None and team.resume("t", wanted.answer("Paid.")).content == "Paid."


def billing(stage, name="billing"):
    refund = stage.tool("refund", approval=True)
    return stage.agent(name, first(call("refund", item=name)), tools=[refund])


def test_the_outer_never_reaches_every_agent_inside(stage, sample):
    team = sample.around(billing(stage), rules=Rules(never=["refund"]))
    result = sample.run(team, "Refund it")
    assert result.status == "completed" and stage.ran == []
    assert "never" in stage.results("billing")[0]


def test_the_outer_never_reaches_a_guest(stage):
    wipe = stage.tool("wipe")
    replies = "Hello.", delegate("guest"), "Done."
    team = stage.team("team", [stage.agent("a")], *replies, rules=Rules(never=[wipe]))
    team.run("Hello", thread_id="t")
    team.thread("t").invite(stage.agent("guest", first(call("wipe")), tools=[wipe]))
    assert team.run("Wipe it", thread_id="t").status == "completed"
    assert stage.ran == [] and "never" in stage.results("guest")[0]


def put(ctx: RunContext, value: str):
    ctx.state["k"] = value


def test_rules_that_name_no_wait_do_not_shorten_the_teams():
    member = Agent("a", tools=[put], rules=Rules(ask=["put"]))
    team = Team("t", [member], mode="swarm", model=AutoModel(), rules=Rules(approval_timeout=None))
    assert team.run("Go").requirements[0].expires_at is None
