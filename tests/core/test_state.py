"""`state` is saved with the thread, and parallel writes merge by key."""

import asyncio

import pytest
from support.teams import PATIENCE, add_task, approve_all, delegate, echo, first, restarted

from teamgraph import Hooks, InvalidInput, RunContext, tool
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


@pytest.mark.parametrize("kind", ["calls", "coordinate", "broadcast", "tasks"])
async def test_parallel_writes_merge_in_the_order_asked(stage, kind):
    second_is_done = asyncio.Event()

    async def write(ctx: RunContext, name: str) -> str:
        if name == "a":
            await asyncio.wait_for(second_is_done.wait(), PATIENCE)
            del ctx.state["old"]
        ctx.state.update({name: True, "last": name})
        asyncio.get_running_loop().call_later(0.02, second_is_done.set)
        return "Written."

    members = [stage.agent(n, first(call("write", name=n)), tools=[write]) for n in "ab"]
    lead = {
        "calls": first(call("write", name="a"), call("write", name="b")),
        "coordinate": first(delegate("a"), delegate("b")),
        "tasks": first(add_task("1", "a"), add_task("2", "b")),
    }.get(kind, echo)
    mode = "coordinate" if kind == "calls" else kind
    team = stage.team("team", members, lead, mode=mode, tools=[write])
    result = await team.arun("Go", state={"old": 1, "kept": 1})
    assert result.state == {"kept": 1, "a": True, "b": True, "last": "b"}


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


def test_state_that_is_not_json_is_refused(stage):
    with pytest.raises(InvalidInput, match="deps"):
        stage.around("route", stage.agent("a")).run("Go", state={"pool": object()})


def test_a_tool_that_writes_a_live_object_keeps_its_result_and_the_thread(stage):
    def pay(ctx: RunContext) -> str:
        ctx.state["pool"] = object()
        return "Paid."

    team = stage.around("route", stage.agent("a", first(call("pay")), tools=[pay]))
    assert "Paid." in team.run("Go", thread_id="t").content
    assert restarted(team).thread("t").status == "completed"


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
