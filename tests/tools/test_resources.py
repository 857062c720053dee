import asyncio
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, contextmanager

import anyio
import pytest

from teamgraph import Agent, RunContext, Team, tool
from teamgraph.errors import DefinitionError, RunFailed
from teamgraph.testing import ScriptedModel, call
from teamgraph.tools import Resource
from teamgraph.tools.resources import release


class Door:
    """Opens as either kind of context manager, and records what happened to it."""

    def __init__(self):
        self.log = []
        self.closed = threading.Event()

    @contextmanager
    def sync(self):
        opener = threading.get_ident()
        self.log.append("open")
        yield object()
        self.log.append("close" if opener == threading.get_ident() else "closed elsewhere")
        self.closed.set()

    @asynccontextmanager
    async def asynchronous(self):
        async with anyio.create_task_group():  # fails if it is left in another task
            await asyncio.sleep(0)
            self.log.append("open")
            yield object()
        self.log.append("close")
        self.closed.set()


@pytest.fixture
def door():
    return Door()


@pytest.fixture(params=["sync", "asynchronous"])
def factory(request, door):
    return getattr(door, request.param)


@pytest.fixture
def ctx():
    return RunContext(scope=object(), user_id="u1")


async def test_a_thread_opens_it_once_and_another_thread_has_its_own(door, factory, ctx):
    resource, other = Resource(factory), RunContext(scope=object())
    values = await asyncio.gather(
        resource.get(ctx), resource.get(ctx), asyncio.to_thread(resource.get_sync, ctx)
    )
    assert len(set(values)) == 1
    assert await resource.get(other) is not values[0]
    await release(ctx.scope, paused=False)
    assert door.log == ["open", "open", "close"]
    await release(other.scope, paused=False)
    assert door.log == ["open", "open", "close", "close"]


async def test_a_sync_tool_can_be_the_first_to_ask(door, factory, ctx):
    resource = Resource(factory)
    assert await asyncio.to_thread(resource.get_sync, ctx) is await resource.get(ctx)
    await release(ctx.scope, paused=False)
    assert door.log == ["open", "close"]


async def test_a_long_pause_closes_it_and_the_next_use_opens_another(door, factory, ctx):
    resource = Resource(factory, idle=0.01)
    first = await resource.get(ctx)
    await release(ctx.scope, paused=True)
    assert await asyncio.to_thread(door.closed.wait, 30)
    assert await resource.get(ctx) is not first
    await release(ctx.scope, paused=False)


async def test_going_on_stops_the_idle_clock(door, ctx):
    resource = Resource(door.asynchronous, idle=0.2)
    first = await resource.get(ctx)
    await release(ctx.scope, paused=True)
    assert await resource.get(ctx) is first
    assert not await asyncio.to_thread(door.closed.wait, 0.3)
    await release(ctx.scope, paused=False)


async def test_a_failure_to_open_reaches_the_tool_and_is_not_remembered(ctx):
    failures = [OSError("no licence")]

    @contextmanager
    def flaky():
        if failures:
            raise failures.pop()
        yield "ready"

    resource = Resource(flaky)
    with pytest.raises(OSError, match="no licence"):
        await resource.get(ctx)
    assert await resource.get(ctx) == "ready"
    await release(ctx.scope, paused=False)


async def test_one_that_uses_another_closes_first_and_its_failure_stops_nothing(door, ctx, caplog):
    inner = Resource(door.sync)

    @asynccontextmanager
    async def outer(ctx):
        await inner.get(ctx)
        yield ctx.user_id
        door.log.append("outer")
        raise OSError("stuck")

    assert await Resource(outer).get(ctx) == "u1"
    await release(ctx.scope, paused=False)
    assert door.log == ["open", "outer", "close"]
    assert "stuck" in caplog.text


async def test_a_run_that_is_cancelled_while_it_opens_leaves_nothing_open(door, factory, ctx):
    asking = asyncio.create_task(Resource(factory).get(ctx))
    await asyncio.sleep(0)
    asking.cancel()
    await release(ctx.scope, paused=False)
    assert await asyncio.to_thread(door.closed.wait, 30)


def test_an_async_one_closes_with_its_loop(door, ctx):
    resource = Resource(door.asynchronous)
    assert asyncio.run(resource.get(ctx)) is not asyncio.run(resource.get(ctx))
    assert door.log == ["open", "close"] * 2


def test_exit_closes_what_a_pause_left_open(tmp_path):
    program = """
import contextlib
from teamgraph.background import wait
from teamgraph.spec.context import RunContext
from teamgraph.tools.resources import Resource, release

@contextlib.asynccontextmanager
async def door():
    yield
    print("closed")

wait(Resource(door).get(RunContext(scope=1)))
wait(release(1, paused=True))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("closed\n", "")


async def test_mistakes_are_named(door, ctx):
    with pytest.raises(DefinitionError, match="a function that returns"):
        Resource(door.sync())
    with pytest.raises(DefinitionError, match="idle"):
        Resource(door.sync, idle=float("inf"))
    with pytest.raises(DefinitionError, match="@contextmanager"):
        await Resource(lambda: 7).get(ctx)


@pytest.fixture
def make_team(factory, door):
    """Two members use the resource, one from a sync tool, and the second needs approval."""
    resource = Resource(factory)
    door.seen = []

    async def look(ctx: RunContext) -> None:
        door.seen.append(await resource.get(ctx))

    @tool(approval=True)
    def touch(ctx: RunContext) -> None:
        door.seen.append(resource.get_sync(ctx))

    def make(last_reply="Touched."):
        first = Agent("first", tools=[look], model=ScriptedModel([call("look"), "Seen."]))
        second = Agent("second", tools=[touch], model=ScriptedModel([call("touch"), last_reply]))
        return Team("pair", [first, second], mode="pipeline")

    return make


def test_members_share_it_across_a_pause_and_it_closes_with_the_run(make_team, door):
    team = make_team()
    paused = team.run("Go.")
    assert door.log == ["open"]
    team.resume(paused.thread_id, paused.requirements[0].approve())
    assert door.log == ["open", "close"]
    assert door.seen[0] is door.seen[1]


def test_it_closes_when_the_run_fails(make_team, door):
    team = make_team(RuntimeError("down"))
    paused = team.run("Go.")
    with pytest.raises(RunFailed):
        team.resume(paused.thread_id, paused.requirements[0].approve())
    assert door.log == ["open", "close"]


def test_threads_with_one_id_in_two_stores_share_nothing(make_team, door):
    runs = [(team, team.run("Go.", thread_id="t1")) for team in (make_team(), make_team())]
    for team, paused in runs:
        team.resume("t1", paused.requirements[0].approve())
    assert door.log == ["open", "open", "close", "close"]


def test_it_closes_when_a_paused_run_is_cancelled(make_team, door):
    team = make_team()
    team.cancel(team.run("Go.").thread_id)
    assert door.log == ["open", "close"]
