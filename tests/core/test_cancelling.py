"""A cancel in the same process stops its own run, and leaves nothing of it running."""

import asyncio
import contextlib
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from support.model_server import Raw
from support.teams import (
    PATIENCE,
    solo,
)

from teamgraph import (
    Agent,
    Hooks,
    Resource,
    RunContext,
    Team,
    TeamGraphError,
    tool,
)
from teamgraph.testing import AutoModel, call


def test_after_a_cancel_the_model_hears_what_was_done_and_what_was_cut_off(stage, setting):
    gate = stage.gate()
    tools = [stage.tool("quick", "Quick result."), stage.tool("slow", gate.hold)]
    worker = stage.agent("worker", [call("quick"), call("slow")], "Noted.", tools=tools)
    team = setting.around(worker)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(setting.run, team, "Do both")
        gate.reached()
        next(e for e in team.thread("t").events(follow=True) if e.type == "tool_completed")
        assert team.cancel("t")
        assert running.result(PATIENCE).status == "cancelled"

    assert setting.run(team, "What happened?").status == "completed"

    told = stage.told("worker")
    assert "Quick result." in told and "slow" in told and "cut off" in told.lower()
    assert sorted(stage.ran) == ["quick", "slow"]


def chunk(text):
    return {"choices": [{"index": 0, "delta": {"content": text}}]}


def test_a_cancel_in_the_middle_of_a_nested_stream(stage, setting):
    gate = stage.gate()
    stalls = Raw([chunk("Half "), gate.hold, chunk("more")], cut=True)
    worker = stage.agent("a", call("look"), stalls, "Whole.", tools=[stage.tool("look")])
    team = setting.around(worker)
    events = []
    for event in team.stream("Go", thread_id="t", events="all"):
        events.append(event)
        if event.content == "Half ":
            asked = len(stage.server.requests)
            team.cancel("t")
    assert [e.type for e in events if e.type.startswith("run_")] == ["run_started", "run_cancelled"]
    assert events[-1].result.status == "cancelled" and len(stage.server.requests) == asked
    assert events[-1].result.usage.total_tokens >= stage.server.usage.total_tokens
    assert "Whole." in setting.run(team, None).content and stage.ran == ["look"]


async def test_repeated_cancels_leave_no_tool_running():
    began, cancelled = [], asyncio.Semaphore(0)

    async def work():
        began.append(1)
        if len(began) == 2:
            scope.cancel()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.release()

    members = [Agent(name, tools=[work]) for name in "ab"]
    team = Team("t", members, mode="broadcast", model=AutoModel())
    with anyio.CancelScope() as scope:
        await team.arun("Go", thread_id="1")
    await asyncio.wait_for(asyncio.gather(cancelled.acquire(), cancelled.acquire()), 30)
    assert (await team.thread("1").await_result(30)).status == "cancelled"


def test_a_sync_tool_hook_cannot_start_its_tool_after_a_cancel():
    ran, over, refused = [], threading.Event(), threading.Event()

    def throttle(ctx, hooked, proceed):
        team.cancel("1")
        over.wait()
        with pytest.raises(TeamGraphError, match="did not run"):
            proceed()
        refused.set()

    team = solo(
        [call("act")], tool(lambda: ran.append(1), name="act"), hooks=Hooks(tool=[throttle])
    )
    assert team.run("Go", thread_id="1").status == "cancelled"
    over.set()
    assert refused.wait(30) and not ran


async def test_closing_a_finished_stream_does_not_cancel_the_next_run():
    next_began = asyncio.Event()

    @contextlib.asynccontextmanager
    async def browser():
        yield
        await next_began.wait()

    async def browse(ctx: RunContext):
        await resource.get(ctx)

    async def reply(request):
        if request.messages[-1]["content"] == "Next":
            next_began.set()
            await asyncio.sleep(0.05)
        return call("browse") if request.messages[-1]["content"] == "Go" else "Done."

    resource, team = Resource(browser), solo(reply, browse)
    async with contextlib.aclosing(team.astream("Go", thread_id="1")) as events:
        async for event in events:
            if event.type == "run_completed":
                following = asyncio.create_task(team.arun("Next", thread_id="1"))
                await next_began.wait()
                break
    assert (await following).status == "completed"


def test_a_stream_that_is_collected_on_our_own_loop_ends_its_run():
    held, began = [], threading.Event()

    async def drop():
        await asyncio.to_thread(began.wait)
        held.clear()
        gc.collect()
        await asyncio.sleep(0.05)

    team = solo([call("drop"), "Never asked for."], drop)
    held.append(team.stream("Go", thread_id="1", events="all"))
    next(held[0])
    began.set()
    assert team.thread("1").wait(30).status == "cancelled"
