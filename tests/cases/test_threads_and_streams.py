"""Threads keep apart, and streams tell each thing once."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.model_server import Raw
from support.teams import delegate, echo, first, shown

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


@pytest.mark.parametrize("nested", [False, True])
def test_one_member_is_delegated_to_twice_in_one_reply(stage, nested, way):
    def work(request):
        (topic,) = re.findall(r"cats|dogs", str(request.messages[1]))
        return call("look", item=topic) if len(request.messages) == 2 else echo(request)

    member = stage.agent("a", work, tools=[stage.tool("look")])
    member = stage.team("inner", [member], mode="pipeline") if nested else member
    lead = first(delegate(member.name, "cats"), delegate(member.name, "dogs"))
    team = stage.team("team", [member], lead)
    result = way(team, "Go", thread_id="t")
    assert [r.content for r in result.member_responses] == ["look cats done", "look dogs done"]
    assert team.replay(team.thread("t")).matches and len(stage.ran) == 2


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


@pytest.mark.parametrize("level", ["content", "team", "all"])
def test_a_routed_answer_arrives_once_with_its_author(stage, level):
    inner = stage.around("route", stage.agent("a", "One two three."), name="inner")
    events = list(stage.around("route", inner).stream("Go", events=level))
    pieces = [event for event in events if event.content]
    assert [piece.content for piece in pieces] == ["One ", "two ", "three."]
    assert {piece.path for piece in pieces} == {("team", "inner", "a")}
    assert shown(events) == events[-1].result.content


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
    assert way(stage.around("route", worker), "Go").content == "From the other team."
