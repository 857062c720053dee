"""Random teams, cut off at a random moment, still replay, fork and export."""

import asyncio
import contextlib
import os

import pytest
from support.random_teams import World

from teamgraph import RunFailed
from teamgraph.testing import assert_replays

SEEDS = int(os.environ.get("TEAMGRAPH_SEEDS", "20"))
ONCE_FAILED = (118, 165, 249)


def decide(random, requirement):
    if random.random() < 0.2:
        return requirement.reject()
    if requirement.kind == "limit":
        return requirement.extend()
    return requirement.answer("So.") if requirement.kind == "input" else requirement.approve()


async def run_and_interrupt(world, thread_id, task):
    running = asyncio.create_task(world.team.arun(task, thread_id=thread_id))
    await asyncio.sleep(0)
    for _ in range(world.random.choice([0, 30, 100, 300, 1000])):
        await asyncio.sleep(0)
    await world.team.acancel(thread_id, graceful=world.random.random() < 0.4)
    with contextlib.suppress(RunFailed):
        await running


async def go_on_a_few_times(world, thread):
    for _ in range(world.random.randint(1, 3)):
        with contextlib.suppress(RunFailed):
            await world.team.arun(None, thread_id=thread.id)
        if asked := thread.requirements:
            await run_and_interrupt(world, thread.id, [decide(world.random, r) for r in asked])
        assert_replays(world.team, thread)


@pytest.mark.parametrize("seed", sorted({*range(SEEDS), *ONCE_FAILED}))
async def test_a_thread_that_was_cut_off_anywhere_replays(seed, tmp_path):
    import teamgraph.runs.graph_run  # noqa: F401 (so that the first run starts without a wait)

    world = World(seed)
    for number in range(world.random.randint(1, 3)):
        await run_and_interrupt(world, "t", f"Task {number}.")
        assert_replays(world.team, thread := world.team.thread("t"))
        if world.random.random() < 0.5:
            await go_on_a_few_times(world, thread)
            world.team.cancel("t")
    assert_replays(world.team, thread.export(tmp_path / "t.json"))
    for _ in range(2):
        if steps := thread.steps():
            edit = {"output": "Edited."} if world.random.random() < 0.5 else {}
            thread = thread.fork(world.random.randrange(len(steps)), **edit)
            assert_replays(world.team, thread)
            await go_on_a_few_times(world, thread)
    sql = "select sum(requests), sum(total_tokens) from usage where thread_id = ?"
    (row,) = await world.team.storage.db.rows(sql, thread.id)
    assert [figure or 0 for figure in row] == [thread.usage.requests, thread.usage.total_tokens]
