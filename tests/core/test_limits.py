"""One budget covers every member and nested team."""

import asyncio
import itertools

import pytest
from support.teams import (
    MODES,
    PATIENCE,
    add_task,
    approve_all,
    costing,
    delegate,
    echo,
    first,
    handoff,
)

from teamgraph import DefinitionError, InvalidInput, Limits, ModelError, RunFailed, Usage
from teamgraph.testing import call


def looper(stage, name="a", line=None, **settings):
    model = stage.model(name, lambda _: line or call("look"), **settings)
    return stage.agent(name, model=model, tools=[stage.tool("look", itertools.count().__next__)])


def measure_of(result):
    (limit,) = result.requirements
    assert limit.kind == "limit"
    return limit.arguments["measure"]


def test_the_defaults_are_those_of_the_contract():
    assert Limits() == Limits(60, 12, 200_000, 2, None, "run", "pause")


def test_steps_are_exact_across_extensions(stage, sample):
    team = sample.around(looper(stage), limits=Limits(steps=4))
    result = sample.run(team, "Go")
    for amounts, total in ({}, 6), ({"steps": 1}, 7), ({"handoffs": 5}, 7), ({}, 9):
        result = sample.run(team, result.requirements[0].extend(**amounts))
        assert measure_of(result) == "steps" and len(stage.server.requests) == total


def test_a_run_that_needs_exactly_its_limits_completes(stage):
    limits = Limits(steps=3, handoffs=1)
    assert (
        stage.around("coordinate", stage.agent("a", "A."), limits=limits).run("Go").content == "A."
    )


def test_a_limit_of_zero_starts_nothing_and_can_be_extended(stage):
    team = stage.team("team", [stage.agent("a")], "Hi.", limits=Limits(steps=0))
    (limit,) = team.run("Go", thread_id="t").requirements
    assert stage.server.requests == [] and team.resume("t", limit.extend()).content == "Hi."


def test_parallel_members_share_the_last_steps_and_one_requirement(stage):
    members = [looper(stage, name) for name in "abcd"]
    team = stage.team("team", members, mode="broadcast", limits=Limits(steps=7, parallel=None))
    result = team.run("Go", thread_id="t")
    assert measure_of(result) == "steps" and len(stage.server.requests) == len(stage.ran) == 7
    assert measure_of(team.resume("t", result.requirements[0].extend(steps=3))) == "steps"
    assert len(stage.server.requests) == 10


def test_a_stopped_run_goes_on_only_under_a_higher_limit(stage, sample):
    team = sample.around(looper(stage), limits=Limits(steps=3, on_limit="stop"))
    for task in "Go", None:
        result = sample.run(team, task)
        assert (result.status, result.requirements, result.usage.requests) == ("stopped", [], 3)
    assert sample.run(team, None, limits=Limits(steps=5, on_limit="stop")).usage.requests == 5


def test_a_run_paused_at_a_limit_goes_on_under_a_higher_one(stage):
    team = stage.around("coordinate", stage.agent("a", "A."), limits=Limits(steps=1))
    assert team.run("Go", thread_id="t").status == "paused"
    assert team.run(None, thread_id="t", limits=Limits(steps=5)).content == "A."


def test_a_runs_own_limits_last_across_its_pauses_and_no_longer(stage):
    worker = stage.agent("a", first(call("pay")), tools=[stage.tool("pay", approval=True)])
    team = stage.around("route", worker)
    (wanted,) = team.run("Go", thread_id="t", limits=Limits(steps=2)).requirements
    at_limit = team.resume("t", wanted.approve())
    assert measure_of(at_limit) == "steps"
    team.resume("t", at_limit.requirements[0].reject())
    (wanted,) = team.run("Again", thread_id="t").requirements
    assert team.resume("t", wanted.approve()).status == "completed"


def test_retries_are_not_steps(stage):
    team = stage.around(
        "route", stage.agent("a", ModelError("Down"), "", "A."), limits=Limits(steps=2)
    )
    with pytest.raises(RunFailed):
        team.run("Go", thread_id="t")
    assert team.run(None, thread_id="t").content == "A."


@pytest.mark.parametrize("mode", ["coordinate", "tasks"])
def test_a_reply_that_would_pass_the_limit_starts_none_of_its_handoffs(stage, mode):
    calls = map(delegate, "abc") if mode == "coordinate" else map(add_task, "abc", "abc")
    members = [stage.agent(name, "Sent.") for name in "abc"]
    team = stage.team("team", members, first(*calls), mode=mode, limits=Limits(handoffs=2))
    paused = team.run("Go", thread_id="t")
    assert measure_of(paused) == "handoffs" and len(stage.server.requests) == 1
    assert team.resume("t", paused.requirements[0].extend()).content.count("Sent.") == 3
    assert stage.asked("team") == 2


@pytest.mark.parametrize("mode", ["pipeline", "broadcast"])
def test_fixed_edges_are_free(stage, mode):
    members = [stage.agent(name, "Done.") for name in "abc"]
    team = stage.team("team", members, echo, mode=mode, limits=Limits(handoffs=0))
    assert team.run("Go").status == "completed"


def test_a_refused_handoff_is_not_counted(stage):
    members = [stage.agent("a", handoff("nobody"), handoff("b")), stage.agent("b", "B.")]
    assert (
        stage.team("team", members, mode="swarm", limits=Limits(handoffs=1)).run("Go").content
        == "B."
    )


@pytest.mark.parametrize(("cached", "requests"), [(0, 3), (500, 5), (990, 23)])
def test_no_request_starts_once_tokens_are_spent(stage, cached, requests):
    worker = looper(stage, line=costing(call("look"), 1000, cached))
    result = stage.team("team", [worker], mode="pipeline", limits=Limits(tokens=2500)).run("Go")
    assert measure_of(result) == "tokens" and stage.asked("a") == requests
    stage.check_usage(result.usage)


def test_a_local_model_spends_no_tokens(stage):
    worker = looper(stage, line=costing(call("look"), 1000), local=True)
    team = stage.team("team", [worker], mode="pipeline", limits=Limits(steps=5, tokens=100))
    result = team.run("Go")
    assert measure_of(result) == "steps" and result.usage.total_tokens == 5000


def test_a_bare_extension_always_lets_the_run_go_on(stage):
    worker = looper(stage, line=costing(call("look"), 1000))
    team = stage.team("team", [worker], mode="pipeline", limits=Limits(tokens=1000))
    team.resume("t", team.run("Go", thread_id="t").requirements[0].extend())
    assert stage.asked("a") == 2


def test_cost_is_limited_and_extended(stage):
    worker = looper(stage, line=costing(call("look"), 1000), price=(100, 100))
    team = stage.team("team", [worker], mode="pipeline", model=None, limits=Limits(cost=0.25))
    result = team.run("Go", thread_id="t")
    assert measure_of(result) == "cost" and result.usage.cost == pytest.approx(0.3)
    result = team.resume("t", result.requirements[0].extend(cost=0.2))
    assert result.usage.by_member["team/a"].cost == pytest.approx(0.5)


def test_an_unknown_cost_is_none_and_cannot_be_limited(stage):
    team = stage.around("route", stage.agent("a", model=stage.model("a", "A.", price=(1, 1))))
    usage = team.run("Go").usage
    assert usage.cost is None and usage.by_member["team/a"].cost > 0
    with pytest.raises((DefinitionError, InvalidInput), match="price"):
        team.run("Go", limits=Limits(cost=1))


def test_a_limit_per_thread_counts_over_runs(stage):
    team = stage.team(
        "team", [stage.agent("a")], lambda _: "Hi.", limits=Limits(steps=2, per="thread")
    )
    results = [team.run("Go", thread_id="t") for _ in range(3)]
    assert [result.status for result in results] == ["completed", "completed", "paused"]
    assert team.resume("t", results[-1].requirements[0].extend(steps=2)).status == "completed"
    assert [team.run("Go", thread_id="t").status for _ in "12"] == ["completed", "paused"]
    assert team.run("Go").status == "completed"


@pytest.mark.parametrize(("inner", "outer", "asked"), [(2, 9, 2), (9, 4, 3), (None, 70, 69)])
def test_an_inner_limit_applies_only_if_given_and_only_tightens(stage, inner, outer, asked):
    limits = inner and Limits(steps=inner)
    member = stage.team("inner", [looper(stage)], mode="pipeline", limits=limits)
    result = stage.around("coordinate", member, limits=Limits(steps=outer, tokens=None)).run("Go")
    assert measure_of(result) == "steps" and stage.asked("a") == asked


def test_an_inner_limit_can_be_extended(stage):
    member = stage.team("inner", [looper(stage)], mode="pipeline", limits=Limits(steps=2))
    team = stage.around("coordinate", member)
    team.resume("t", team.run("Go", thread_id="t").requirements[0].extend(steps=3))
    assert stage.asked("a") == 5


@pytest.mark.parametrize(
    ("outer", "inner", "most"), [(1, None, 1), (3, None, 3), (None, None, 4), (None, 1, 2)]
)
async def test_parallel_counts_the_agents_at_work(stage, outer, inner, most):
    inside, peaks, full = [], [], asyncio.Event()

    async def work() -> str:
        inside.append(1)
        peaks.append(len(inside))
        if len(inside) == most:
            asyncio.get_running_loop().call_later(0.05, full.set)
        await asyncio.wait_for(full.wait(), PATIENCE)
        return str(inside.pop())

    agents = [stage.agent(name, first(call("work")), tools=[work]) for name in "ab"]
    limits = inner and Limits(parallel=inner)
    teams = [stage.team(name, agents, echo, mode="broadcast", limits=limits) for name in "xy"]
    await stage.team("team", teams, echo, mode="broadcast", limits=Limits(parallel=outer)).arun(
        "Go"
    )
    assert max(peaks) == most and len(peaks) == 4


@pytest.mark.parametrize("mode", MODES)
def test_nothing_that_waits_holds_a_place(stage, mode):
    payer = stage.agent("a", first(call("pay")), tools=[stage.tool("pay", approval=True)])
    plan = add_task("2", "b", "1"), add_task("1", "a"), add_task("3", "b")
    inner = stage.team("inner", [payer, stage.agent("b", "B.", "B.")], first(*plan), mode="tasks")
    team = stage.around(mode, inner, limits=Limits(parallel=1))
    (wanted,) = team.run("Go", thread_id="t").requirements
    assert stage.asked("b") == 1 and team.resume("t", wanted.approve()).status == "completed"


def test_a_running_total_gets_each_request_once(stage, sample):
    worker = stage.agent("a", first(call("pay")), tools=[stage.tool("pay", approval=True)])
    team, total = sample.around(worker), Usage()
    paused = sample.run(team, "Go", usage=total)
    done = sample.run(team, paused.requirements[0].approve(), usage=total)
    sample.run(team, None, usage=total)
    other = sample.run(team, "Go", thread_id="other", usage=total)
    stage.check_usage(total)
    stage.check_usage(done.usage + other.usage)
    assert done.member_responses[-1].usage.requests >= 2


def test_each_mention_is_charged_when_it_is_taken(stage):
    members = [stage.agent("a", "@b and @c"), stage.agent("b", "B."), stage.agent("c", "C.")]
    team = stage.team("team", members, mode="open_table", limits=Limits(handoffs=1))
    paused = team.run("@a go", thread_id="t")
    assert measure_of(paused) == "handoffs" and stage.speakers == ["a", "b"]
    assert team.resume("t", paused.requirements[0].extend()).content == "C."


def test_an_inner_team_that_stops_at_its_limit_cannot_be_asked_again_for_more(stage):
    limits = Limits(steps=2, on_limit="stop")
    member = stage.team("inner", [looper(stage)], mode="pipeline", limits=limits)
    result = stage.team("team", [member], delegate("inner"), delegate("inner"), "Gave up.").run(
        "Go"
    )
    assert stage.asked("a") == 2 and "limit" in (result.stop_reason or stage.told("team"))


def test_a_new_task_does_not_reset_a_threads_spent_limit(stage):
    limits = Limits(steps=2, per="thread", on_limit="stop")
    team = stage.team("team", [looper(stage)], mode="pipeline", limits=limits)
    assert [team.run("Go", thread_id="t").status for _ in "12"] == ["stopped"] * 2
    assert stage.asked("a") == 2


def test_empty_replies_count_toward_tokens(stage):
    worker = looper(stage, line=costing("", 1000))
    team = stage.team("team", [worker], mode="pipeline", limits=Limits(tokens=1000))
    assert measure_of(team.run("Go")) == "tokens" and stage.asked("a") == 1


def test_a_running_total_includes_a_failed_run(stage):
    total = Usage()
    with pytest.raises(RunFailed):
        stage.around("route", stage.agent("a", ModelError("Down"))).run("Go", usage=total)
    stage.check_usage(total)


def test_a_members_failed_requests_are_steps(stage):
    member = stage.agent("a", lambda _: ModelError("Down"))
    team = stage.team(
        "team", [member], lambda _: delegate("a"), limits=Limits(steps=6, handoffs=None)
    )
    assert measure_of(team.run("Go")) == "steps" and len(stage.server.requests) == 6


def test_endless_approvals_stop_at_the_step_limit(stage, setting):
    worker = stage.agent("w", lambda _: call("pay"), tools=[stage.tool("pay", approval=True)])
    team = setting.around(worker, limits=Limits(steps=4))
    result = setting.run(team, "Go")
    while result.requirements[0].kind == "approval":
        result = setting.run(team, approve_all(result))
    assert len(stage.server.requests) == 4 and len(stage.ran) == stage.asked("w")
    (limit,) = result.requirements
    assert limit.kind == "limit" and "4 steps" in limit.message
    stopped = setting.run(team, limit.reject())
    assert stopped.status == "stopped" and "steps" in stopped.stop_reason
    stage.check_usage(stopped.usage)


def ping_pong(stage):
    a, b = stage.agent("a", lambda _: handoff("b")), stage.agent("b", lambda _: handoff("a"))
    return stage.team("inner", [a, b], mode="swarm")


@pytest.mark.parametrize("mode", MODES)
def test_the_outer_limit_holds_an_inner_ping_pong(stage, mode):
    result = stage.around(mode, ping_pong(stage), limits=Limits(handoffs=4)).run("Go")
    assert [r.arguments["measure"] for r in result.requirements] == ["handoffs"]
    chosen_outside = mode not in ("pipeline", "broadcast")
    assert stage.asked("a") + stage.asked("b") == 4 - chosen_outside + 1


def test_a_long_ping_pong_meets_no_recursion_limit(stage):
    limits = Limits(steps=120, handoffs=None, tokens=None, on_limit="stop")
    result = stage.around("coordinate", ping_pong(stage), limits=limits).run("Go")
    assert result.status == "stopped" and len(stage.server.requests) == 120


def test_endless_thanks_stop_at_the_limit(stage, way):
    members = [stage.agent("a", lambda _: "Thanks @b"), stage.agent("b", lambda _: "Thanks @a")]
    result = way(stage.team("team", members, mode="open_table"), "@a go")
    assert [r.arguments["measure"] for r in result.requirements] == ["handoffs"]
    assert len(stage.server.requests) == 1 + 12


def test_each_run_of_a_thread_has_its_own_budget(stage):
    worker = stage.agent("a", first(call("look")), tools=[stage.tool("look")])
    team = stage.around("route", worker, limits=Limits(steps=3, handoffs=1))
    assert [team.run("Go", thread_id="t").status for _ in range(3)] == ["completed"] * 3
