"""`state` is saved with the thread, and calls that run at once share it."""

import asyncio
import copy
import heapq
import itertools
import json
import random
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
from teamgraph.state.keys import Key
from teamgraph.state.user_state import StateLog, Write, changes_between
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


def overlapping(state, read, write, other, **options):
    """`other` runs whole, between one call's `read` and its `write`."""
    has_read, other_is_done = asyncio.Event(), asyncio.Event()

    @tool(**options)
    async def slow(ctx: RunContext) -> str:
        seen = read(ctx.state)
        has_read.set()
        await other_is_done.wait()
        write(ctx.state, seen)
        return "Done."

    async def quick(ctx: RunContext) -> str:
        await has_read.wait()
        other(ctx.state)
        other_is_done.set()
        return "Done."

    team = solo([[call("slow"), call("quick")], "Done."], slow, quick)
    result = team.run("Go", thread_id="t", state=state)
    [step] = [step for step in team.thread("t").steps() if step.name == "slow"]
    return result.state, step.output


def without_tea(state):
    return [item for item in state["cart"] if item != "tea"]


def add_rye(state):
    state["cart"].append("rye")


def count_one(state):
    state["n"] += 1


def count_from(state, seen):
    state["n"] = seen["n"] + 1


def add_five(state):
    state["order"]["total"] += 5


def new_order(state):
    order = state["order"] = {"total": 0}
    return order


CART = {"cart": ["tea", "jam"]}
WITH_RYE = {"cart": ["tea", "jam", "rye"]}
OVERTAKEN = {
    "a list is replaced": (
        CART,
        without_tea,
        lambda s, kept: s.update(cart=kept),
        add_rye,
        WITH_RYE,
    ),
    "a list is refilled": (
        CART,
        without_tea,
        lambda s, kept: s["cart"].__setitem__(slice(None), kept),
        add_rye,
        WITH_RYE,
    ),
    "a list is cleared": (CART, without_tea, lambda s, _: s["cart"].clear(), add_rye, WITH_RYE),
    "a key is deleted": (CART, without_tea, lambda s, _: s.pop("cart"), add_rye, WITH_RYE),
    "a replaced list grows": (
        CART,
        lambda s: s["cart"],
        lambda s, cart: cart.append("rye"),
        lambda s: s.update(cart=without_tea(s)),
        {"cart": ["jam"]},
    ),
    "a removed item changes": (
        {"rows": [{"n": 0}]},
        lambda s: s["rows"][0],
        lambda s, row: row.update(n=1),
        lambda s: s["rows"].pop(),
        {"rows": []},
    ),
    "a new dict": (
        {},
        lambda s: s.setdefault("order", {"total": 0})["total"],
        lambda s, total: s["order"].update(total=total + 1),
        add_five,
        {"order": {"total": 5}},
    ),
    "a new dict, by its own name": (
        {},
        new_order,
        lambda s, order: order.update(total=order["total"] + 1),
        add_five,
        {"order": {"total": 5}},
    ),
}
BULK_READS = {
    "dict": dict,
    "copy": lambda s: s.copy(),
    "deepcopy": copy.deepcopy,
    "unpacked": lambda s: {**s},
    "json": lambda s: json.loads(json.dumps(s)),
}
for how, bulk_read in BULK_READS.items():
    OVERTAKEN[how] = ({"n": 0}, bulk_read, count_from, count_one, {"n": 1})


@pytest.mark.parametrize("case", OVERTAKEN)
def test_a_change_that_is_not_kept_fails_its_call(case):
    *given, expected = OVERTAKEN[case]
    state, output = overlapping(*given)
    assert state == expected
    assert "Another call changed" in output and "do not repeat it" in output


def test_an_idempotent_call_runs_again_without_the_changes_of_its_first_try():
    def read(state):
        state["cart"] = [*state["cart"], {"n": 0}]
        state.setdefault("log", []).append("tried")
        return dict(state)

    given = {"n": 0, "cart": []}
    state, output = overlapping(given, read, count_from, count_one, idempotent=True)
    assert (state, output) == ({"n": 2, "cart": [{"n": 0}], "log": ["tried"]}, "Done.")


def test_a_repeat_of_a_call_whose_change_was_not_saved_asks_a_person():
    charges, together = [], asyncio.Barrier(2)

    async def charge(order):
        charges.append(order)
        await together.wait()
        return 5

    async def buy(ctx: RunContext, order: str) -> str:
        ctx.state["spent"] += await charge(order)
        return "Paid."

    def reply(request):
        results = results_in(request)
        if not results:
            return [call("buy", order=order) for order in "ab"]
        return call("buy", order="b" if results[0] == "Paid." else "a")

    result = solo(reply, buy).run("Go", state={"spent": 0})
    assert [requirement.kind for requirement in result.requirements] == ["uncertain"]
    assert (sorted(charges), result.state) == (["a", "b"], {"spent": 5})


def test_a_cancelled_calls_changes_are_not_recorded_by_its_sibling():
    is_first_try, quick_is_done = [True], asyncio.Event()

    @tool(idempotent=True)
    async def look(ctx: RunContext, name: str) -> str:
        ctx.state["n"] += 1
        ctx.state.setdefault("seen", []).append(name)
        if name == "quick":
            quick_is_done.set()
        elif is_first_try:
            is_first_try.pop()
            await quick_is_done.wait()
            await team.acancel("t")
            await asyncio.sleep(PATIENCE)
        return "Seen."

    team = solo([[call("look", name="slow"), call("look", name="quick")], "Done."], look)
    assert team.run("Go", thread_id="t", state={"n": 0}).state == {"n": 1, "seen": ["quick"]}
    assert team.run(None, thread_id="t").state == {"n": 2, "seen": ["quick", "slow"]}


@pytest.mark.parametrize("finishing", ["abc", "cba", "bca"])
def test_a_fork_drops_just_the_changes_of_the_call_that_it_replaces(finishing):
    together = asyncio.Barrier(3)

    async def take(ctx: RunContext, name: str) -> str:
        ctx.state["cart"].append(name)
        ctx.state["shelf"] = [item for item in ctx.state["shelf"] if item != name]
        ctx.state["prices"][name] = 1
        ctx.state["n"] += 1
        await together.wait()
        for _ in range(finishing.index(name)):
            await asyncio.sleep(0)
        return name

    team = solo(once([call("take", name=name) for name in "abc"]), take)
    given = {"cart": [], "shelf": list("abc"), "prices": {}, "n": 0}
    assert team.run("Go", thread_id="t", state=given).state["cart"] == list("abc")
    for place, step in enumerate(team.thread("t").steps()):
        if step.kind == "tool":
            fork = team.thread("t").fork(place, output="Out of stock.")
            state = team.run(None, thread_id=fork.id).state
            others = sorted(set("abc") - {step.output})
            assert sorted(state["cart"]) == sorted(state["prices"]) == others
            assert (state["shelf"], state["n"]) == ([step.output], 2)


def put_in_and_change(state):
    """By a name that is gone before `state` is next read."""
    made = state["made"] = {"inner": [1]}
    made["inner"].append(len(state["items"]))


def edit_at_random(state, seed):
    pick = random.Random(seed).choice
    items, named = [3], {"n": 0}
    state.update(items=items, named=named)
    edits = [
        lambda: items.append(pick([1, 2])),
        lambda: items.reverse(),
        lambda: state["items"].append(len(items)),
        lambda: state["items"].insert(0, 7),
        lambda: state["items"].sort(reverse=True),
        lambda: state["items"] and state["items"].pop(0),
        lambda: state.update(items=[item for item in state["items"] if item != 1]),
        lambda: named.update(n=named["n"] + 1),
        lambda: state["named"].update(n=state["named"]["n"] + 0.1),
        lambda: state["named"].setdefault(pick("xy"), []).append({"n": 1}),
        lambda: state["named"].pop(pick("xy"), None),
        lambda: state["rows"].append(dict(state["rows"][-1])),
        lambda: count_one(pick(state["rows"])),
        lambda: state.update(rows=state["rows"][::-1]),
        lambda: count_one(state),
        lambda: heapq.heappush(state["heap"], pick(range(9))),
        lambda: state["heap"].append(9),
        lambda: state["rows"].__setitem__(pick([0, -1]), {"n": 7}),
        lambda: put_in_and_change(state),
        lambda: state.setdefault("made", {"inner": []})["inner"].append(2),
    ]
    for _ in range(25):
        pick(edits)()


@pytest.mark.parametrize("seed", range(30))
def test_for_one_call_state_behaves_as_a_plain_dict(seed):
    def edit(ctx: RunContext) -> str:
        edit_at_random(ctx.state, seed)
        return "Edited."

    given = {"rows": [{"n": 0}, {"n": 5}], "n": 0, "heap": [4]}
    state = solo([call("edit"), "Done."], edit).run("Go", state=given).state
    edit_at_random(given, seed)
    assert state == given


def test_a_list_that_grows_is_not_stored_again(stage, tmp_path):
    team = stage.around(
        "route", stage.agent("a", first(call("add", item="hat"), then="."), tools=[add])
    )
    team.run("Go", thread_id="t", state={"cart": ["first-item"]})
    team.run("Go", thread_id="t")
    export = team.thread("t").export(tmp_path / "t.json").read_text()
    assert export.count('"first-item"') == 1


def test_a_text_that_grows_is_not_stored_again(tmp_path):
    def note(ctx: RunContext) -> None:
        ctx.state["log"] += "More."

    team = solo(first(call("note"), then="."), note)
    team.run("Go", thread_id="t", state={"log": "first-line" + " " * 200})
    team.run("Go", thread_id="t")
    assert team.thread("t").state["log"].split() == ["first-line", "More.More."]
    assert team.thread("t").export(tmp_path / "t.json").read_text().count("first-line") == 1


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
    st.none()
    | st.booleans()
    | st.integers(0, 2)
    | st.sampled_from([1.0, "a", "a" * 200, "a" * 201]),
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


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(STATES, min_size=2, max_size=5))
def test_runs_share_their_state_and_none_changes_anothers(states):
    logs = [StateLog(copy.deepcopy(states[0]))]
    for old, new in itertools.pairwise(states):
        logs.append(StateLog(logs[-1].latest))
        logs[-1].add(Write(Key("1/1"), 1, list(changes_between(old, new))))
    assert [log.current() for log in logs] == states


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
