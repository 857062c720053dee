import asyncio
import contextlib
import gc
import threading

from support.teams import delegate, first

from teamgraph.background import end_tasks
from teamgraph.checkpoints.worker_threads import run_to_end
from teamgraph.state.tree import Run
from teamgraph.testing import call


async def test_a_task_that_swallows_a_cancel_is_ended_all_the_same():
    async def stubborn():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    task = asyncio.create_task(stubborn())
    await asyncio.sleep(0)
    await end_tasks(task)
    assert task.cancelled()


def test_a_sync_tool_finds_nothing_that_an_earlier_call_left_on_its_thread(stage):
    local = threading.local()

    def look_and_set() -> str:
        found, local.user = getattr(local, "user", "nobody"), "somebody"
        return found

    team = stage.team(
        "team", [stage.agent("a", first(call("look_and_set")), tools=[look_and_set])], mode="swarm"
    )

    assert {team.run("Go").content for _ in range(3)} == {"nobody"}


async def test_a_stores_threads_are_used_again_but_never_waited_for():
    threads = {await run_to_end(threading.current_thread) for _ in range(200)}
    everyone = threading.Barrier(50, timeout=30)
    places = await asyncio.gather(*(run_to_end(everyone.wait) for _ in range(50)))

    assert len(threads) < 100
    assert sorted(places) == list(range(50))


async def test_one_collection_frees_a_finished_run(stage):
    member = stage.agent("a", first(call("look")), tools=[stage.tool("look")])
    team = stage.team("freed", [member], first(delegate("a")))
    await team.arun("Go")  # a new connection keeps the run that it was made in
    gc.disable()
    try:
        for _ in range(8):
            await team.arun("Again")
        gc.collect()
        kept = [run for run in gc.get_objects() if type(run) is Run and run.opened.team == "freed"]
    finally:
        gc.enable()

    assert sum(run.root.task == "Again" for run in kept) <= 1
