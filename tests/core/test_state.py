"""`state` is saved with the thread, and calls that run at once share it."""

import asyncio
import copy
import json
import threading
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.teams import (
    PATIENCE,
    add_task,
    approve_all,
    delegate,
    echo,
    first,
    restarted,
    results_in,
    solo,
)

from teamgraph import (
    Hooks,
    InvalidInput,
    Limits,
    RunContext,
    RunFailed,
    tool,
)
from teamgraph.state.user_state import changes_between
from teamgraph.testing import call


def add(ctx: RunContext, item: str) -> list:
    ctx.state.setdefault("cart", []).append(item)
    return ctx.state["cart"]


def test_state_lasts_over_pauses_runs_and_restarts(stage, sample):
    worker = stage.agent("a", first(call("add", item="hat")), tools=[tool(add, approval=True)])
    team, given = sample.around(worker), {"cart": ["pen"], "shop": 1}
    sample.run(team, approve_all(sample.run(team, "Go", state=given)))
    result = sample.run(team, approve_all(sample.run(team, "Go", state={"shop": 2})))
    assert result.state == team.thread("t").state == {"cart": ["pen", "hat", "hat"], "shop": 2}
    assert given == {"cart": ["pen"], "shop": 1}


def once(one):
    return lambda request: "Done." if results_in(request) else one


def at_once(stage, kind, function, **options):
    """A team that calls this tool for a, b and c at once: in one reply, or by three members."""
    calls = [call(function.name, name=name) for name in "abc"]
    members = [
        stage.agent(name, once(one), tools=[function], **options)
        for name, one in zip("abc", calls, strict=True)
    ]
    lead = {
        "calls": first(*calls),
        "coordinate": first(*map(delegate, "abc")),
        "tasks": first(*(add_task(name, name) for name in "abc")),
    }.get(kind, echo)
    mode = "coordinate" if kind == "calls" else kind
    limits = Limits(parallel=3)
    return stage.team("team", members, lead, mode=mode, tools=[function], limits=limits)


@pytest.mark.parametrize("kind", ["calls", "coordinate", "broadcast", "tasks"])
def test_each_of_several_changes_at_once_is_made_on_the_latest_value(stage, kind):
    together = threading.Barrier(3, timeout=PATIENCE)

    @tool
    def shop(ctx: RunContext, name: str) -> str:
        together.wait()
        ctx.state.setdefault("cart", []).append(name)
        ctx.state["prices"][name] = 1
        ctx.state["total"] = 10
        for _ in range(2000):
            ctx.state["count"] += 1
            ctx.state["stats"]["calls"] = ctx.state["stats"].get("calls", 0) + 1
        together.wait()
        return "Added."

    team = at_once(stage, kind, shop, instructions=lambda ctx: f"Cart: {ctx.state.get('cart')}")
    given = {"prices": {}, "count": 0, "total": 0, "stats": {}}
    state = team.run("Go", thread_id="t", state=given).state
    assert sorted(state["cart"]) == sorted(state["prices"]) == ["a", "b", "c"]
    assert (state["count"], state["stats"], state["total"]) == (6000, {"calls": 6000}, 10)
    assert restarted(team).thread("t").state == state
    replay = team.replay("t")
    assert replay.matches and replay.result.state == state


def test_calls_that_only_read_state_run_at_once(stage):
    together = threading.Barrier(3, timeout=PATIENCE)

    @tool
    def look(ctx: RunContext, name: str) -> str:
        shop = ctx.state["shop"]
        together.wait()
        return shop

    assert at_once(stage, "calls", look).run("Go", state={"shop": "x"}).content == "x | x | x"


@pytest.mark.parametrize(("idempotent", "count", "errors"), [(False, 1, 2), (True, 3, 0)])
def test_a_write_that_rests_on_a_stale_read_is_never_lost_in_silence(
    stage, idempotent, count, errors
):
    @tool(idempotent=idempotent)
    async def count_up(ctx: RunContext, name: str) -> str:
        before = ctx.state["count"]
        await asyncio.sleep(0.2)
        ctx.state["count"] = before + 1
        return "Counted."

    result = at_once(stage, "calls", count_up).run("Go", state={"count": 0})
    assert result.state == {"count": count}
    assert result.content.count("Another call changed 'count'") == errors


def test_a_list_that_grows_is_not_stored_again(stage, tmp_path):
    team = stage.around(
        "route", stage.agent("a", first(call("add", item="hat"), then="."), tools=[add])
    )
    team.run("Go", thread_id="t", state={"cart": ["first-item"]})
    team.run("Go", thread_id="t")
    export = team.thread("t").export(tmp_path / "t.json").read_text()
    assert export.count('"first-item"') == 1


def nested(depth):
    return [nested(depth - 1)] if depth else []


NOT_JSON = [
    float("inf"),
    float("nan"),
    date(2027, 1, 2),
    {1: "one"},
    {"set"},
    (1, 2),
    b"bytes",
    Decimal("1.10"),
    nested(210),
    object(),
]


@pytest.mark.parametrize("value", NOT_JSON, ids=range(len(NOT_JSON)))
def test_a_value_that_would_not_be_read_back_as_it_is_is_refused(stage, value):
    def pay(ctx: RunContext) -> str:
        ctx.state["odd"].append(value)
        ctx.state["paid"] = 2**70
        return "Paid."

    team = stage.around("route", stage.agent("a", first(call("pay")), tools=[pay]))
    with pytest.raises(InvalidInput, match=r"state\['odd'\].*deps"):
        team.run("Go", state={"odd": [value]})

    result = team.run("Go", thread_id="t", state={"odd": []})
    assert "Paid." in result.content and "state['odd'] cannot be saved" in result.content
    assert result.state == restarted(team).thread("t").state == {"odd": [], "paid": 2**70}

    hooked = team.replace(hooks=Hooks(pre=[lambda ctx, task: ctx.state.update(odd=value)]))
    with pytest.raises(RunFailed, match=r"state\['odd'\]"):
        hooked.run("Go")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from([1.0, "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner),
    max_leaves=8,
)
STATES = st.dictionaries(st.sampled_from("abc"), JSON)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(STATES, STATES)
def test_the_recorded_changes_turn_any_state_into_any_other(old, new):
    state = copy.deepcopy(old)
    for change in changes_between(old, new):
        change.apply(state)
    assert {name: json.dumps(value) for name, value in state.items()} == {
        name: json.dumps(value) for name, value in new.items()
    }


@pytest.mark.parametrize("mode", ["pipeline", "tasks", "coordinate"])
def test_later_work_sees_earlier_writes(stage, mode):
    members = [stage.agent(n, first(call("add", item=n)), tools=[add]) for n in "ab"]
    lead = {
        "tasks": [[add_task("2", "b", "1"), add_task("1", "a")], "Done."],
        "coordinate": [delegate("a"), delegate("b"), "Done."],
    }.get(mode, [])
    assert stage.team("team", members, *lead, mode=mode).run("Go").state == {"cart": ["a", "b"]}


def test_hooks_write_state_that_instructions_read(stage):
    hooks = Hooks(pre=[lambda ctx, task: ctx.state.update(tier="gold")])
    worker = stage.agent("a", "A.", instructions=lambda ctx: f"Tier: {ctx.state['tier']}")
    assert stage.around("route", worker, hooks=hooks).run("Go").state == {"tier": "gold"}
    assert "Tier: gold" in stage.told("a")


def test_state_given_with_a_decision_reaches_the_tool(stage):
    worker = stage.agent("a", first(call("add", item="hat")), tools=[tool(add, approval=True)])
    team = stage.around("route", worker)
    decisions = approve_all(team.run("Go", thread_id="t", state={"cart": ["old"]}))
    assert team.run(decisions, thread_id="t", state={"cart": ["new"]}).state == {
        "cart": ["new", "hat"]
    }


def test_changing_a_result_does_not_change_the_thread(stage):
    team = stage.team("team", [stage.agent("a")], "Hi.", "Hi.")
    team.run("Go", thread_id="t", state={"cart": []}).state["cart"].append("x")
    assert team.run("Go", thread_id="t").state == {"cart": []}


def test_deps_are_never_saved(stage, tmp_path):
    def use(ctx: RunContext) -> int:
        return len(ctx.deps["key"])

    team = stage.around("route", stage.agent("a", first(call("use")), tools=[use]))
    assert team.run("Go", deps={"key": "sk-SECRET"}).content == "9"
    assert not any(b"sk-SECRET" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_write_made_beside_a_paused_member_is_not_undone_by_it(stage):
    def note(ctx: RunContext) -> str:
        ctx.state["note"] = "new"
        return "Noted."

    a = stage.agent("a", first(call("note")), tools=[note])
    b = stage.agent("b", first(call("add", item="hat")), tools=[tool(add, approval=True)])
    team = stage.team("team", [a, b], echo, mode="broadcast")
    paused = team.run("Go", thread_id="t", state={"note": "old"})
    assert restarted(team).resume("t", *approve_all(paused)).state == {
        "note": "new",
        "cart": ["hat"],
    }


def test_a_change_between_equal_values_of_two_types_is_kept(stage):
    def flag(ctx: RunContext) -> None:
        ctx.state.update(on=True, empty=None)

    team = stage.around("route", stage.agent("a", first(call("flag"), then="Set."), tools=[flag]))
    state = team.run("Go", state={"on": 1}).state
    assert state["on"] is True and state["empty"] is None


def test_writes_of_a_cancelled_runs_finished_calls_are_kept(stage):
    calls = first(call("add", item="hat"), call("pay"))
    worker = stage.agent("a", calls, tools=[add, stage.tool("pay", approval=True)])
    team = stage.team("team", [worker], delegate("a"), "Hi.")
    team.run("Go", thread_id="t")
    team.cancel("t")
    assert team.run("Hello", thread_id="t").state == {"cart": ["hat"]}


def put(ctx: RunContext, value: str):
    ctx.state["k"] = value


@tool(approval=True)
def pay(ctx: RunContext):
    return ctx.state.get("k")


def test_a_call_that_waited_for_approval_sees_what_its_sibling_wrote():
    team = solo(
        [call("put", value="old"), [call("put", value="new"), call("pay")], "Done."], put, pay
    )
    result = team.resume("1", team.run("Go", thread_id="1").requirements[0].approve())
    assert (team.thread("1").steps()[-2].output, result.state) == ("new", {"k": "new"})
