"""Each kind of requirement, and the decisions that it takes."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.teams import PATIENCE, approve_all, echo, first, handoff, restarted

from teamgraph import (
    InvalidInput,
    Limits,
    ModelError,
    RunContext,
    StaleDecision,
    TeamGraphError,
    ThreadNotFound,
    ThreadPaused,
    tool,
)
from teamgraph.testing import call


def payer(stage, name="a", **guards):
    return stage.agent(name, first(call("pay", item=name)), tools=[stage.tool("pay", **guards)])


def test_a_rejection_tells_the_model_why(stage, sample):
    team = sample.around(payer(stage, approval=True))
    (wanted,) = sample.run(team, "Go").requirements
    assert "Too dear" in sample.run(team, wanted.reject("Too dear")).content and stage.ran == []


def test_a_decision_is_json_and_who_made_it_is_recorded(stage):
    team = stage.around("route", payer(stage, approval=True))
    (wanted,) = team.run("Go", thread_id="t").requirements
    assert json.loads(json.dumps(wanted.approve())) == {"id": wanted.id, "action": "approve"}
    team.resume("t", {"id": wanted.id, "action": "approve", "value": None, "by": "user-17"})
    (decided,) = team.thread("t").decisions
    assert decided["by"] == "user-17" and decided["at"] > 0 and stage.ran == ["pay:a"]


@pytest.mark.parametrize(
    "mistake",
    [
        {"action": "aprove"},
        {"action": "answer", "value": "Paid"},
        {"action": "approve", "value": "yes"},
        {"action": "approve", "value": {"item": ["not text"]}},
        {"action": "approve", "value": {"itme": "x"}},
        {"action": "approve", "arguments": {"item": "x"}},
        {},
    ],
    ids=str,
)
def test_a_decision_that_cannot_be_used_changes_nothing(stage, mistake):
    team = stage.around("route", payer(stage, approval=True))
    (wanted,) = team.run("Go", thread_id="t").requirements
    with pytest.raises(InvalidInput):
        team.resume("t", {"id": wanted.id} | mistake)
    assert team.thread("t").requirements == [wanted] and stage.ran == []


def test_two_decisions_on_one_requirement_are_refused_together(stage):
    team = stage.around("route", payer(stage, approval=True))
    (wanted,) = team.run("Go", thread_id="t").requirements
    with pytest.raises(TeamGraphError):
        team.resume("t", wanted.approve(), wanted.reject())
    assert team.thread("t").requirements == [wanted] and stage.ran == []


def test_a_decision_holds_only_in_its_own_thread(stage):
    team = stage.around("route", payer(stage, approval=True))
    decisions = approve_all(team.run("Go", thread_id="t"))
    team.run("Go", thread_id="other")
    with pytest.raises(StaleDecision):
        team.resume("other", *decisions)
    with pytest.raises(ThreadNotFound):
        team.resume("nonesuch", *decisions)
    assert stage.ran == []


def test_changing_a_requirements_arguments_changes_nothing(stage):
    team = stage.around("route", payer(stage, approval=True))
    (wanted,) = team.run("Go", thread_id="t").requirements
    wanted.arguments["item"] = "other"
    team.resume("t", wanted.approve())
    assert stage.ran == ["pay:a"]


def test_a_decision_that_comes_while_others_work_is_acted_on_at_once(stage):
    gate = stage.gate()
    members = [
        payer(stage, approval=True, does=gate.open),
        stage.agent("b", lambda _: gate.hold("B.")),
    ]
    team = stage.team("team", members, echo, mode="broadcast")
    with ThreadPoolExecutor() as pool:
        for event in team.stream("Go", thread_id="t", events="team"):
            if event.type == "requirement":
                resumed = pool.submit(restarted(team).resume, "t", event.requirement.approve())
    assert event.type == "run_completed" and stage.ran == ["pay:a"]
    assert resumed.result().content == event.result.content


def login(site: str, name: str, pin: int) -> str:
    return f"{site} {name} {pin + 1}"


def test_a_person_fills_in_what_the_model_does_not_see(stage, sample):
    asking = tool(login, user_input=["name", "pin"])
    team = sample.around(stage.agent("a", first(call("login", site="bank", pin=0)), tools=[asking]))
    (wanted,) = sample.run(team, "Go").requirements
    assert (wanted.kind, wanted.arguments, list(wanted.fields)) == (
        "input",
        {"site": "bank"},
        ["name", "pin"],
    )
    assert stage.offered("a")["login"]["properties"].keys() == {"site"}
    for wrong in (
        "Ann",
        {"name": "Ann"},
        {"name": "Ann", "pin": "x"},
        {"name": "A", "pin": 1, "site": "b"},
    ):
        with pytest.raises(InvalidInput):
            sample.run(team, wanted.answer(wrong))
    assert "bank Ann 4712" in sample.run(team, wanted.answer({"name": "Ann", "pin": 4711})).content
    assert "4711" not in str([request.messages for request in stage.server.requests])


def test_text_answers_a_sole_field_and_approval_follows(stage):
    asking = tool(login, user_input="pin", approval=True)
    worker = stage.agent("a", first(call("login", site="bank", name="Ann")), tools=[asking])
    team = stage.around("route", worker)
    team.run("Go", thread_id="t")
    (wanted,) = team.run("4711", thread_id="t").requirements
    assert (
        wanted.kind == "approval" and team.resume("t", wanted.approve()).content == "bank Ann 4712"
    )


def test_text_does_not_answer_one_of_two_questions(stage):
    inners = [stage.team(n, [stage.agent(f"{n}1", handoff("user"))], mode="swarm") for n in "xy"]
    team = stage.team("team", inners, mode="broadcast")
    assert len(team.run("Go", thread_id="t").requirements) == 2
    with pytest.raises(ThreadPaused):
        team.run("Yes", thread_id="t")


def test_an_answer_aimed_at_a_stranger_is_refused(stage):
    team = stage.team(
        "team", [stage.agent("a", handoff("user")), stage.agent("billing")], mode="swarm"
    )
    (asked,) = team.run("Go", thread_id="t").requirements
    with pytest.raises(InvalidInput, match="billing"):
        team.resume("t", asked.answer("Yes", to="biling"))
    assert team.resume("t", asked.reject()).status == "stopped"


@pytest.mark.parametrize(
    ("value", "text"), [({"paid": True}, '{"paid":true}'), (0, "0"), (False, "false")]
)
def test_the_caller_runs_an_external_tool(stage, value, text):
    team = stage.around("route", payer(stage, external=True))
    (wanted,) = team.run("Go", thread_id="t").requirements
    assert (wanted.kind, wanted.tool, wanted.arguments) == ("external", "pay", {"item": "a"})
    assert restarted(team).resume("t", wanted.answer(value)).content == text and stage.ran == []


def test_an_external_tool_is_approved_before_it_is_handed_out(stage):
    team = stage.around("route", payer(stage, external=True, category="payment"))
    (approval,) = team.run("Go", thread_id="t").requirements
    (wanted,) = team.resume("t", approval.approve({"item": "less"})).requirements
    assert (approval.kind, wanted.kind, wanted.arguments) == (
        "approval",
        "external",
        {"item": "less"},
    )
    assert "edited" in team.resume("t", wanted.answer("Paid.")).content


@pytest.mark.parametrize(
    ("decide", "runs", "told"),
    [
        (lambda doubt: doubt.approve(), 2, "Paid."),
        (lambda doubt: doubt.answer("The bank says paid."), 1, "The bank says paid."),
        (lambda doubt: doubt.reject(), 1, "not run again"),
    ],
    ids=["approve", "answer", "reject"],
)
def test_a_call_that_was_cut_off_is_uncertain(stage, sample, decide, runs, told):
    async def pay(ctx: RunContext) -> str:
        stage.ran.append("pay")
        if len(stage.ran) == 1:
            await team.acancel(ctx.thread_id)
            await asyncio.sleep(PATIENCE)
        return "Paid."

    team = sample.around(stage.agent("a", first(call("pay")), tools=[pay]))
    assert sample.run(team, "Go").status == "cancelled"
    (doubt,) = sample.run(team, None).requirements
    assert (doubt.kind, doubt.tool, doubt.expires_at) == ("uncertain", "pay", None)
    assert told in sample.run(team, decide(doubt)).content and len(stage.ran) == runs


def test_a_cancelled_pause_asks_anew_when_it_goes_on(stage):
    team = stage.around("coordinate", payer(stage, approval=True))
    (old,) = team.run("Go", thread_id="t").requirements
    team.cancel("t")
    (new,) = team.run(None, thread_id="t").requirements
    with pytest.raises(StaleDecision):
        team.resume("t", old.approve())
    assert team.resume("t", new.approve()).status == "completed" and stage.ran == ["pay:a"]


def test_an_approval_and_a_limit_can_wait_together(stage):
    looper = stage.agent("b", call("look"), "B.", tools=[stage.tool("look")])
    members = [payer(stage, approval=True), looper]
    team = stage.team("team", members, echo, mode="broadcast", limits=Limits(steps=2))
    waiting = {r.kind: r for r in team.run("Go", thread_id="t").requirements}
    assert team.resume("t", waiting["approval"].approve()).requirements == [waiting["limit"]]
    assert "pay:a" in stage.ran
    assert team.resume("t", waiting["limit"].extend(steps=3)).status == "completed"


@pytest.mark.parametrize(
    "again", [{"amount": 9}, {"amount": 9.0}, {"amount": 9, "tip": 0}], ids=str
)
def test_a_call_that_was_cut_off_is_uncertain_in_the_next_task_too(stage, again):
    async def pay(ctx: RunContext, amount: float, tip: int = 0) -> str:
        stage.ran.append("pay")
        await team.acancel(ctx.thread_id)
        await asyncio.sleep(PATIENCE)

    worker = stage.agent("a", call("pay", amount=9), call("pay", **again), tools=[pay])
    team = stage.around("route", worker)
    team.run("Go", thread_id="t")
    assert [r.kind for r in team.run("Try again", thread_id="t").requirements] == ["uncertain"]
    assert stage.ran == ["pay"]


def test_an_approval_that_was_given_but_not_used_does_not_outlive_a_cancel(stage):
    team = stage.around("route", payer(stage, approval=True))
    team.submit(approve_all(team.run("Go", thread_id="t")), thread_id="t")
    team.cancel("t")
    assert team.run(None, thread_id="t").status == "paused" and stage.ran == []


def test_a_rejected_call_that_is_made_again_asks_again(stage):
    worker = stage.agent("a", lambda _: call("pay"), tools=[stage.tool("pay", approval=True)])
    team = stage.around("route", worker)
    (one,) = team.run("Go", thread_id="t").requirements
    (two,) = team.resume("t", one.reject()).requirements
    assert one.id != two.id and stage.ran == []


def test_rejecting_a_limit_voids_the_approvals_beside_it(stage):
    looper = stage.agent("b", call("look"), tools=[stage.tool("look")])
    members = [payer(stage, approval=True), looper]
    team = stage.team("team", members, mode="broadcast", limits=Limits(steps=2))
    waiting = {r.kind: r for r in team.run("Go", thread_id="t").requirements}
    result = team.resume("t", waiting["limit"].reject())
    assert (result.status, result.requirements) == ("stopped", [])
    with pytest.raises(StaleDecision):
        team.resume("t", waiting["approval"].approve())


def test_a_failure_beside_a_pause_keeps_the_requirement_usable(stage):
    inner = stage.team("inner", [stage.agent("b")], ModelError("Down"))
    team = stage.team("team", [payer(stage, approval=True), inner], echo, mode="broadcast")
    result = team.resume("t", *approve_all(team.run("Go", thread_id="t")))
    assert [r.status for r in result.member_responses] == ["finished", "failed"]
