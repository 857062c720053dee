"""A sync tool that outlives a cancel or a timeout is waited for, and never runs twice at once."""

import pytest
from langchain_core.tools import StructuredTool
from support.processes import until
from support.teams import PATIENCE, echo, first

from teamgraph import Hooks, RunContext, tool
from teamgraph.background import in_thread
from teamgraph.testing import assert_replays, call


def shout(ctx, hooked, proceed):
    return proceed().upper()


async def async_shout(ctx, hooked, proceed):
    return (await proceed()).upper()


def payer(stage, gate, script=None, hook=None, **guards):
    def pay(ctx: RunContext) -> str:
        stage.ran.append("pay")
        gate.hold()
        ctx.state.setdefault("paid", []).append(1)
        return "paid"

    member = stage.agent("a", script or first(call("pay")), tools=[tool(pay, **guards)])
    return stage.team("team", [member], mode="swarm", hooks=Hooks(tool=[hook] if hook else []))


def started(team, task, gate, *, calls):
    """A run on another thread, once the thread has begun this many calls in all."""
    running = in_thread(team.run, task, thread_id="t")
    gate.reached()
    until(lambda: [e.type for e in team.thread("t").events()].count("tool_started") == calls)
    return running


def cancel(team, running):
    team.cancel("t")
    assert running.result(PATIENCE).status == "cancelled"


@pytest.mark.parametrize("task", [None, "Again."])
@pytest.mark.parametrize("idempotent", [False, True])
@pytest.mark.parametrize("hook", [None, shout, async_shout])
def test_going_on_waits_for_the_call_and_takes_its_result(stage, task, idempotent, hook):
    gate = stage.gate()
    team = payer(stage, gate, hook=hook, idempotent=idempotent)
    cancel(team, started(team, "Go.", gate, calls=1))
    cancel(team, started(team, task, gate, calls=2))  # the wait can be cancelled too
    running = started(team, None, gate, calls=3)
    gate.open()
    result = running.result(PATIENCE)
    assert (result.content, result.state) == ("PAID" if hook else "paid", {"paid": [1]})
    assert stage.ran == ["pay"]
    assert_replays(team, team.thread("t"))
    assert team.run("Once more.", thread_id="t").state == {"paid": [1, 1]}


def test_going_on_waits_for_a_sync_langchain_tool(stage):
    gate = stage.gate()
    pay = StructuredTool.from_function(
        stage.tool("pay", gate.hold).function, name="pay", description="Pay."
    )
    team = stage.team("team", [stage.agent("a", first(call("pay")), tools=[pay])], mode="swarm")
    cancel(team, started(team, "Go.", gate, calls=1))
    running = started(team, None, gate, calls=2)
    gate.open()
    assert running.result(PATIENCE).content == "ok" and stage.ran == ["pay"]


def test_a_result_that_came_meanwhile_still_passes_the_hooks(stage):
    gate = stage.gate()
    team = payer(stage, gate, hook=shout)
    cancel(team, started(team, "Go.", gate, calls=1))
    gate.open()
    assert team.run(None, thread_id="t").content == "PAID" and stage.ran == ["pay"]


def test_the_wait_keeps_to_the_timeout_and_a_later_try_gets_the_result(stage):
    gate = stage.gate()

    def retry(request):
        if stage.asked("a") == 3:
            gate.open()
        return echo(request) if request.messages[-1]["content"] == "paid" else call("pay")

    team = payer(stage, gate, retry, timeout=0.05)
    result = team.run("Go.", thread_id="t")
    while result.status == "paused":
        [uncertain] = result.requirements
        assert uncertain.kind == "uncertain"
        result = team.resume("t", uncertain.approve())
    assert (result.content, result.state, stage.ran) == ("paid", {"paid": [1]}, ["pay"])
    errors = [step.error for step in team.thread("t").steps() if step.kind == "tool"]
    assert errors[0] and errors[1] and errors[-1] is None


def test_another_thread_does_not_take_the_result(stage):
    gate = stage.gate()
    team = payer(stage, gate, hook=shout, idempotent=True)
    cancel(team, started(team, "Go.", gate, calls=1))
    other = in_thread(team.run, "Go.", thread_id="other")
    until(lambda: len(stage.ran) == 2)
    gate.open()
    assert other.result(PATIENCE).content == "PAID"
