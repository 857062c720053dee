"""Nothing acts without its approval, and a decision covers one call, once."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.teams import add_task, approve_all, delegate, echo, first, restarted

from teamgraph import (
    Limits,
    StaleDecision,
    ThreadPaused,
)
from teamgraph.testing import call


def billing(stage, name="billing"):
    refund = stage.tool("refund", approval=True)
    return stage.agent(name, first(call("refund", item=name)), tools=[refund])


def test_an_approved_call_runs_once_and_nobody_is_asked_again(stage, setting):
    team = setting.around(billing(stage))
    paused = setting.run(team, "Refund it")
    (wanted,) = paused.requirements
    assert (wanted.kind, wanted.member, wanted.tool) == ("approval", "billing", "refund")
    assert wanted.path == (*("team", "inner")[: len(setting.modes)], "billing")
    assert wanted.arguments == {"item": "billing"} and stage.ran == []
    stage.check_usage(paused.usage)
    before = len(stage.server.requests)

    result = setting.run(team, wanted.approve())

    assert result.status == "completed" and "refund billing done" in result.content
    assert stage.ran == ["refund:billing"] and result.run_id == paused.run_id
    readers = sum(mode in ("coordinate", "broadcast", "tasks") for mode in setting.modes)
    assert len(stage.server.requests) == before + 1 + readers
    stage.check_usage(result.usage)


# The nested team of the tests below, as another process builds it.
APPROVER = """
import json
from teamgraph import StaleDecision
@tool(approval=True)
def refund(item: str = "") -> object:
    print("ran", item)
    return "refunded"
billing = Agent("billing", model="openai:billing", tools=[refund])
inner = Team("inner", [billing], mode="route", model="openai:inner")
middle = Team("middle", [inner], mode="tasks", model="openai:middle")
team = Team("team", [middle], model="openai:team", store=store)
team.thread("t").steps()
print("ready", flush=True)
try:
    print(team.resume("t", json.loads(input())).status)
except StaleDecision:
    print("stale")
"""


def test_two_new_processes_approve_a_deep_call_at_once(stage):
    inner = stage.around("route", billing(stage), name="inner")
    team = stage.around("coordinate", stage.around("tasks", inner, name="middle"))
    (decision,) = approve_all(team.run("Refund it", thread_id="t"))
    with stage.spawn(APPROVER) as one, stage.spawn(APPROVER) as other:
        for process in one, other:
            assert process.stdout.readline() == "ready\n"
        for process in one, other:
            print(json.dumps(decision), file=process.stdin, flush=True)
        outputs = sorted(process.stdout.read() for process in (one, other))
    assert outputs == ["ran billing\ncompleted\n", "stale\n"]
    assert "refunded" in team.thread("t").result.content
    assert [stage.asked(name) for name in ("team", "middle", "inner", "billing")] == [2, 2, 1, 2]


def test_of_many_who_approve_at_once_one_wins(stage, sample):
    team = sample.around(billing(stage))
    decisions = approve_all(sample.run(team, "Refund it"))
    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(sample.run, team, decisions) for _ in range(4)]
    errors = [type(done.exception()).__name__ for done in tries]
    assert sorted(errors) == ["NoneType", *["StaleDecision"] * 3]
    assert stage.ran == ["refund:billing"]


def side_by_side(stage, mode, *members, **options):
    calls = [add_task(m.name, m.name) if mode == "tasks" else delegate(m.name) for m in members]
    lead = echo if mode == "broadcast" else first(*calls)
    return stage.team("team", list(members), lead, mode=mode, **options)


@pytest.mark.parametrize("mode", ["coordinate", "broadcast", "tasks"])
def test_a_finished_member_is_not_called_again(stage, mode, way):
    team = side_by_side(stage, mode, stage.agent("clerk", "Filed."), billing(stage))
    paused = way(team, "Go", thread_id="t")
    assert [(r.member, r.content) for r in paused.member_responses] == [("clerk", "Filed.")]
    result = way(restarted(team), approve_all(paused), thread_id="t")
    assert "Filed." in result.content and "refund billing done" in result.content
    assert stage.asked("clerk") == 1
    assert [response.member for response in result.member_responses] == ["clerk", "billing"]


@pytest.mark.parametrize("ending", ["completed", "cancelled"])
def test_an_old_decision_is_refused(stage, sample, ending):
    team = sample.around(billing(stage))
    decisions = approve_all(sample.run(team, "Refund it"))
    sample.run(team, decisions) if ending == "completed" else team.cancel("t")
    thread = team.thread("t")
    before = list(stage.ran), len(stage.server.requests), list(thread.events())
    with pytest.raises(StaleDecision):
        sample.run(team, decisions)
    assert (stage.ran, len(stage.server.requests), list(thread.events())) == before
    assert thread.status == ending and thread.requirements == []


def test_an_old_decision_does_not_cover_the_same_call_in_a_later_run(stage, sample):
    team = sample.around(billing(stage))
    old = approve_all(sample.run(team, "Refund it"))
    sample.run(team, old)
    assert sample.run(team, "Refund it").status == "paused"
    with pytest.raises(StaleDecision):
        sample.run(team, old)
    assert stage.ran == ["refund:billing"]


def test_calls_of_one_reply_are_decided_one_at_a_time(stage, setting):
    tools = [stage.tool("look"), stage.tool("refund", approval=True)]
    calls = call("look"), call("refund", item="a"), call("refund", item="b")
    team = setting.around(stage.agent("billing", first(*calls), tools=tools))
    one, two = setting.run(team, "Go").requirements
    assert one.id != two.id and stage.ran == ["look"]

    assert setting.run(team, two.approve()).requirements == [one]
    assert stage.ran == ["look", "refund:b"] and stage.asked("billing") == 1

    assert setting.run(team, one.approve()).status == "completed"
    assert stage.ran == ["look", "refund:b", "refund:a"]
    assert stage.results("billing") == ["look is done", "refund a done", "refund b done"]


def test_two_equal_calls_in_one_reply_need_two_decisions(stage):
    refund = stage.tool("refund", approval=True)
    team = stage.around("route", stage.agent("a", first(*[call("refund")] * 2), tools=[refund]))
    one, two = team.run("Go", thread_id="t").requirements
    assert team.resume("t", one.approve()).requirements == [two]
    assert team.resume("t", two.reject()).status == "completed" and stage.ran == ["refund"]


@pytest.mark.parametrize("mode", ["coordinate", "broadcast", "tasks"])
@pytest.mark.parametrize("nested", [False, True])
def test_of_two_paused_members_the_one_answered_goes_on(stage, mode, nested):
    second = stage.around("swarm", billing(stage, "b"), "inner") if nested else billing(stage, "b")
    team = side_by_side(stage, mode, billing(stage, "a"), second)
    waiting = {r.member: r for r in team.run("Go", thread_id="t").requirements}
    half = restarted(team).resume("t", waiting["b"].approve())
    assert half.status == "paused" and half.requirements == [waiting["a"]]
    assert [response.content for response in half.member_responses] == ["refund b done"]
    assert restarted(team).resume("t", waiting["a"].approve()).status == "completed"
    assert stage.ran == ["refund:b", "refund:a"] and stage.asked("a") == stage.asked("b") == 2


def test_an_unknown_id_or_new_text_leaves_the_requirements(stage, sample):
    team = sample.around(billing(stage))
    (wanted,) = sample.run(team, "Refund it").requirements
    unknown = {"id": "nonesuch", "action": "approve"}
    for decisions in [unknown], [wanted.approve(), unknown]:
        with pytest.raises(StaleDecision, match="nonesuch"):
            sample.run(team, decisions)
    with pytest.raises(ThreadPaused):
        sample.run(team, "Yes, approve it")
    assert team.thread("t").requirements == [wanted] and stage.ran == []
    assert sample.run(team, wanted.approve()).status == "completed"


def test_a_fork_from_before_an_approval_asks_again(stage, sample):
    team = sample.around(billing(stage))
    decisions = approve_all(sample.run(team, "Refund it"))
    sample.run(team, decisions)
    thread = team.thread("t")
    before = list(thread.events())
    fork = thread.fork(next(step.index for step in thread.steps() if step.kind == "tool"))

    (again,) = sample.run(team, None, thread_id=fork.id).requirements

    assert again.id != decisions[0]["id"] and stage.ran == ["refund:billing"]
    with pytest.raises(StaleDecision):
        team.resume(fork.id, *decisions)
    assert team.resume(fork.id, again.approve()).status == "completed"
    assert list(team.thread("t").events()) == before and fork.parent == "t"


def test_a_paused_task_holds_only_those_that_depend_on_it(stage, way):
    others = [stage.agent(name, f"{name} finished") for name in ("b", "c", "free")]
    plan = add_task("1", "billing"), add_task("2", "b", "1"), add_task("3", "c", "1", "2")
    lead = first(*plan, add_task("4", "free"))
    members = [billing(stage), *others]
    team = stage.team("team", members, lead, mode="tasks", limits=Limits(parallel=2))
    paused = way(team, "Go", thread_id="t")
    assert [stage.asked(name) for name in ("b", "c", "free")] == [0, 0, 1]
    result = way(restarted(team), approve_all(paused), thread_id="t")
    assert [response.status for response in result.member_responses] == ["finished"] * 4
    assert "refund billing done" in stage.told("c") and "b finished" in stage.told("c")


def test_a_guarded_call_that_timed_out_needs_a_new_decision(stage, sample):
    pay = stage.tool("pay", stage.gate().hold, approval=True, timeout=0.05)
    team = sample.around(stage.agent("a", call("pay"), call("pay"), "Gave up.", tools=[pay]))
    again = sample.run(team, approve_all(sample.run(team, "Pay")))
    assert "timed out" in stage.results("a")[0]
    assert [r.kind for r in again.requirements] == ["uncertain"] and stage.ran == ["pay"]
    assert "Gave up." in sample.run(team, again.requirements[0].reject()).content
    assert stage.ran == ["pay"]


def test_only_the_edited_call_runs_and_the_model_is_told(stage, sample):
    refund = stage.tool("refund", "Sent.", approval=True)
    team = sample.around(stage.agent("a", first(call("refund", item="900")), tools=[refund]))
    (wanted,) = sample.run(team, "Go").requirements
    sample.run(team, wanted.approve({"item": "90"}))
    assert stage.ran == ["refund:90"]
    assert all(word in stage.results("a")[0] for word in ("edited", '"90"', "Sent."))
