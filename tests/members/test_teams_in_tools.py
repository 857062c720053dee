"""A team that is run inside a tool shares its caller's budget, usage and cancel."""

import asyncio
import threading
import time

import pytest
from langchain_core.runnables import RunnableLambda
from support.teams import PATIENCE, Gate, costing, first, solo

from teamgraph import Agent, Limits, Map, Member, Team, tool
from teamgraph.testing import ScriptedModel, call


def sync_tool(inner):
    def ask():
        """Ask."""
        result = inner.run("Go", thread_id="inner")
        return f"{result.status}: {result.stop_reason or result.content}"

    return ask


def async_tool(inner):
    async def ask():
        """Ask."""
        result = await inner.arun("Go", thread_id="inner")
        return f"{result.status}: {result.stop_reason or result.content}"

    return ask


def blocking_tool(inner):
    async def ask():
        """Ask."""
        return sync_tool(inner)()

    return ask


TOOLS = pytest.mark.parametrize("as_tool", [sync_tool, async_tool, blocking_tool])


def count(n: int):
    """Count."""
    return n


@TOOLS
def test_its_usage_is_its_callers(as_tool):
    inner = solo([costing("Found.", 1000)])
    team = solo([costing(call("ask"), 100), costing("Done.", 100)], as_tool(inner))
    result = team.run("Go")
    assert (result.usage.requests, result.usage.total_tokens) == (3, 1200)
    assert team.thread(result.thread_id).steps()[1].usage.total_tokens == 1000
    assert team.replay(result.thread_id).result.usage == result.usage


@TOOLS
def test_it_stops_at_its_callers_limit(as_tool):
    inner = solo([call("count", n=n) for n in range(20)], count)
    team = solo(first(call("ask")), as_tool(inner), limits=Limits(steps=4))
    paused = asyncio.run(team.arun("Go"))
    assert (paused.requirements[0].kind, paused.usage.requests) == ("limit", 4)
    result = team.resume(paused.thread_id, paused.requirements[0].extend())
    assert result.content.startswith("stopped: t reached its limit of 4 steps.")
    assert "may be incomplete" in result.content


@TOOLS
@pytest.mark.parametrize("parallel", [1, 3])
def test_it_works_in_its_callers_places(as_tool, parallel):
    running, most = [], []

    def work(given):
        running.append(1)
        most.append(len(running))
        time.sleep(0.05)
        running.pop()

    inner = Team("inner", [work], mode=Map(lambda work: range(6)), limits=Limits(parallel=None))
    team = solo(first(call("ask")), as_tool(inner), limits=Limits(parallel=parallel))
    assert team.run("Go").content.startswith("completed")
    assert max(most) == parallel


@pytest.mark.parametrize("as_tool", [sync_tool, async_tool])
@pytest.mark.parametrize("graceful", [False, True])
def test_it_is_cancelled_with_its_caller(as_tool, graceful):
    gate = Gate()

    def wait():
        """Wait."""
        return gate.hold()

    inner = solo([call("wait"), "Too late."], wait)
    team = solo(first(call("ask")), as_tool(inner))
    running = threading.Thread(target=team.run, args=("Go",), kwargs={"thread_id": "t"})
    running.start()
    gate.reached()
    team.cancel("t", graceful=graceful)
    if graceful:
        time.sleep(0.1)
        gate.open()
    assert inner.thread("inner").wait(PATIENCE).status == "cancelled"
    gate.open()
    running.join()


def test_its_pause_is_returned_to_the_tool():
    inner = solo([call("count", n=1)], tool(count, approval=True))
    assert solo(first(call("ask")), sync_tool(inner)).run("Go").content.startswith("paused")


async def test_a_run_that_outlives_its_tool_is_on_its_own():
    tasks, go = [], asyncio.Event()

    async def later():
        await go.wait()
        return await solo(["Found."]).arun("Go")

    async def start():
        """Start."""
        tasks.append(asyncio.create_task(later()))

    result = await solo(first(call("start")), start, limits=Limits(steps=2)).arun("Go")
    go.set()
    assert ((await tasks[0]).content, result.usage.requests) == ("Found.", 2)


def test_its_thread_is_its_callers_users_and_is_erased_with_them():
    inner = solo(["Found.", "More.", "Shared."])

    def ask():
        """Ask."""
        inner.run("And?", thread_id=inner.run("Go").thread_id)
        inner.run("Note", thread_id="shared")

    team = solo(first(call("ask")), ask, store=inner.storage).replace(name="outer")
    team.run("Go", user_id="u")
    assert [thread.user_id for thread in inner.threads()] == [None, "u"]
    team.erase("u")
    assert [thread.id for thread in inner.threads()] == ["shared"]


@pytest.mark.parametrize("wrap", [lambda f: f, RunnableLambda], ids=["function", "runnable"])
def test_a_member_whose_team_was_stopped_half_way_is_partial(wrap):
    drafting = [Agent(name) for name in "abc"]
    inner = Team("inner", drafting, mode="pipeline", model=ScriptedModel(lambda r: r.path[-1]))
    member = Member(wrap(lambda given: inner.run("Go").content), name="f")
    team = Team("t", [member], mode="pipeline", limits=Limits(steps=2))
    stopped = team.run("Go", thread_id="t")
    assert (stopped.status, stopped.content, stopped.usage.requests) == ("stopped", "", 2)
    result = team.run(None, thread_id="t", limits=Limits())
    assert (result.content, result.usage.requests) == ("c", 5)


def test_a_team_that_runs_itself_stops_at_exactly_the_limit():
    def ask():
        """Ask."""
        return team.run("Go").content

    team = solo(first(call("ask")), ask, limits=Limits(steps=10))
    assert team.run("Go").usage.requests == len(team.model.requests) == 10


@pytest.mark.parametrize("graceful", [False, True])
def test_a_function_whose_team_was_cancelled_with_it_has_not_finished(graceful):
    gate = Gate()
    inner = solo(first(call("hold"), then="Found."), tool(gate.hold))
    member = Member(lambda given: inner.run("Go", thread_id="inner").content, name="f")
    team = Team("t", [member], mode="pipeline")
    running = threading.Thread(target=team.run, args=("Go",), kwargs={"thread_id": "t"})
    running.start()
    gate.reached()
    team.cancel("t", graceful=graceful)
    time.sleep(0.1)
    gate.open()
    running.join()
    assert inner.thread("inner").wait(PATIENCE).status == "cancelled"
    assert team.run(None, thread_id="t").status == ("stopped" if graceful else "paused")
