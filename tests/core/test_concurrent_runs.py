"""Runs at the same time, or one inside another, keep apart."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.teams import first, shown

from teamgraph import RunContext, ThreadBusy
from teamgraph.testing import call


async def test_twenty_threads_at_once_keep_their_own_state(stage, sample):
    async def mark(ctx: RunContext) -> str:
        ctx.state["copy"] = ctx.state["marker"]
        await asyncio.sleep(0.01)
        return ctx.state["copy"]

    def instructions(ctx):
        return ctx.state["marker"]

    worker = stage.agent("a", first(call("mark")), tools=[mark], instructions=instructions)
    team = sample.around(worker)
    markers = [f"marker-{n:02}" for n in range(20)]
    results = await asyncio.gather(*(team.arun("Go", state={"marker": m}) for m in markers))
    for marker, result in zip(markers, results, strict=True):
        assert marker in result.content and result.state == {"marker": marker, "copy": marker}
    for request in stage.server.requests:
        assert len(set(re.findall(r"marker-\d+", str(request.messages)))) <= 1


def test_a_second_run_on_a_running_thread_is_busy(stage, sample):
    gate = stage.gate()
    team = sample.around(stage.agent("a", lambda _: gate.hold("Done.")))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(sample.run, team, "First")
        gate.reached()
        assert team.thread("t").status == "running"
        for task in "Second", None:
            with pytest.raises(ThreadBusy):
                sample.run(team, task)
        gate.open()
    assert running.result().status == "completed" and stage.asked("a") == 1
    assert "Second" not in str(team.thread("t").messages)


def test_sync_runs_work_twice_inside_a_running_loop(stage):
    team = stage.around("route", stage.agent("a", lambda _: "Done."))

    async def main():
        return [team.run("Go").content, shown(team.stream("Go")), (await team.arun("Go")).content]

    assert asyncio.run(main()) == asyncio.run(main()) == ["Done."] * 3


@pytest.mark.parametrize("kind", ["sync", "async calling run", "async calling arun"])
def test_a_team_can_be_run_from_inside_a_tool(stage, kind, way):
    other = stage.around("route", stage.agent("b", "From the other team."), name="other")

    def consult() -> str:
        return other.run("Go").content

    async def blocking() -> str:
        return consult()

    async def awaiting() -> str:
        return (await other.arun("Go")).content

    chosen = {"sync": consult, "async calling run": blocking}.get(kind, awaiting)
    worker = stage.agent("a", first(call(chosen.__name__)), tools=[chosen])
    result = way(stage.around("route", worker), "Go")
    assert result.content == "From the other team."
    stage.check_usage(result.usage)
    stage.compares_usage = False  # both threads count the inner run
