import asyncio
import contextlib
import contextvars
import gc
import threading

from support.teams import delegate, first

from teamgraph import Agent
from teamgraph.background import end_tasks, in_thread
from teamgraph.state.tree import Run
from teamgraph.testing import ScriptedModel, call


async def test_a_task_that_swallows_a_cancel_is_ended_all_the_same():
    async def stubborn():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    task = asyncio.create_task(stubborn())
    await asyncio.sleep(0)
    await end_tasks(task)
    assert task.cancelled()


def test_threads_are_used_again_and_each_call_has_its_own_context():
    variable = contextvars.ContextVar("variable", default="unset")

    def look_and_set():
        found = variable.get()
        variable.set("set")
        return found, threading.current_thread()

    found, threads = zip(*(in_thread(look_and_set).result() for _ in range(200)), strict=True)

    assert set(found) == {"unset"}
    assert len(set(threads)) < 100


def test_a_sync_tool_never_finds_the_event_loop_that_an_earlier_one_closed():
    def fetch() -> str:
        try:
            loop = asyncio.get_event_loop()
        except RuntimeError:
            asyncio.set_event_loop(loop := asyncio.new_event_loop())
        with contextlib.closing(loop):
            return loop.run_until_complete(asyncio.sleep(0, "Fetched."))

    agent = Agent("a", tools=[fetch], model=ScriptedModel([call("fetch"), "Done."] * 5))
    threads = [agent.thread(agent.run("Go.").thread_id) for _ in range(5)]
    assert [thread.steps()[1].output for thread in threads] == ["Fetched."] * 5


def test_a_call_never_waits_for_a_busy_thread():
    in_thread(list).result()
    everyone = threading.Barrier(50, timeout=30)

    calls = [in_thread(everyone.wait) for _ in range(50)]

    assert sorted(call.result() for call in calls) == list(range(50))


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
