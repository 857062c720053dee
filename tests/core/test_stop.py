"""Stop conditions end a run early, and `run(None)` goes on from there."""

import asyncio
import contextlib
import time

import pytest
from support.teams import delegate, first, handoff, restarted, shown

from teamgraph import (
    Agent,
    RunContext,
    RunFailed,
    Stop,
    Team,
    TeamGraphError,
    tool,
)
from teamgraph.models import Reply
from teamgraph.testing import AutoModel, call


def pipeline(stage, stop):
    b = stage.agent("b", call("look"), "B says HALT.", tools=[stage.tool("look")])
    members = [stage.agent("a", "A."), b, stage.agent("c", "C.")]
    return stage.team("team", members, mode="pipeline", stop=stop)


async def enough(progress):
    return "b" in progress.members and "Enough said"


@pytest.mark.parametrize(
    ("stop", "requests", "reason"),
    [
        (Stop.after_messages(2), 3, "after_messages"),
        (Stop.on_text("HALT"), 3, "HALT"),
        (Stop.on_member("b"), 3, "on_member"),
        (Stop.on_handoff("b"), 1, "on_handoff"),
        (Stop.on_tool("look"), 2, "look"),
        (Stop.when(enough), 3, "Enough said"),
        (Stop.on_text("never") | Stop.on_member("a"), 1, "on_member"),
        (Stop.on_member("a") & Stop.on_text("HALT"), 3, "HALT"),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_a_run_stops_with_the_reason_and_goes_on(stage, stop, requests, reason):
    team = pipeline(stage, stop)
    stopped = team.run("Go", thread_id="t")
    assert stopped.status == "stopped" and reason in stopped.stop_reason
    assert stopped.content == ("B says HALT." if requests == 3 else "A.")
    assert len(stage.server.requests) == requests
    done = restarted(team).run(None, thread_id="t")
    assert (done.content, done.stop_reason, done.run_id) == ("C.", None, stopped.run_id)
    assert stage.ran == ["look"] and len(stage.server.requests) == 4


def test_a_tool_stops_the_run_at_any_depth(stage, sample):
    worker = stage.agent("a", first(call("look")), tools=[stage.tool("look", approval=True)])
    team = sample.around(worker, stop=Stop.on_tool("look"))
    stopped = sample.run(team, sample.run(team, "Go").requirements[0].approve())
    assert stopped.status == "stopped" and stage.asked("a") == 1
    assert "look is done" in sample.run(team, None).content


def test_a_rejected_call_has_not_run(stage):
    worker = stage.agent("a", first(call("look")), tools=[stage.tool("look", approval=True)])
    team = stage.around("route", worker, stop=Stop.on_tool("look"))
    assert (
        team.resume("t", team.run("Go", thread_id="t").requirements[0].reject()).status
        == "completed"
    )


def test_a_member_stops_a_coordinator_before_its_lead_speaks(stage):
    team = stage.around("coordinate", stage.agent("a", "A."), stop=Stop.on_member("a"))
    events = list(team.stream("Go"))
    assert events[-1].type == "run_stopped" and stage.asked("team") == 1
    assert shown(events) in ("", events[-1].result.content)


def test_a_handoff_to_the_user_can_stop_a_swarm(stage):
    a = stage.agent("a", handoff("user", "Which?"), "Done.")
    team = stage.team("team", [a], mode="swarm", stop=Stop.on_handoff("user"))
    stopped = team.run("Go", thread_id="t")
    assert (stopped.status, stopped.content) == ("stopped", "Which?")
    assert team.run("The red one", thread_id="t").content == "Done." and "Which?" in stage.told("a")


def test_a_count_starts_afresh_each_time(stage):
    members = [stage.agent("a", lambda _: "@b"), stage.agent("b", lambda _: "@a")]
    team = stage.team("team", members, mode="open_table", stop=Stop.after_messages(3))
    for task, total in ("@a go", 3), (None, 6), ("@b go", 9):
        assert team.run(task, thread_id="t").status == "stopped"
        assert len(stage.server.requests) == total


def test_a_count_lasts_across_a_pause(stage):
    b = stage.agent("b", first(call("pay")), tools=[stage.tool("pay", approval=True)])
    members = [stage.agent("a", "A."), b, stage.agent("c")]
    team = stage.team("team", members, mode="pipeline", stop=Stop.after_messages(2))
    (wanted,) = team.run("Go", thread_id="t").requirements
    assert restarted(team).resume("t", wanted.approve()).status == "stopped"


def test_time_runs_out_between_calls(stage):
    worker = stage.agent(
        "a", lambda _: call("nap"), tools=[stage.tool("nap", lambda: time.sleep(0.1))]
    )
    team = stage.around("route", worker, stop=Stop.after_seconds(0.1))
    assert "after_seconds" in team.run("Go", thread_id="t").stop_reason and len(stage.ran) <= 1
    assert not any(step.error for step in team.thread("t").steps())


def test_an_inner_stop_ends_only_that_teams_turn(stage):
    members = [stage.agent("a", lambda _: "Enough."), stage.agent("b")]
    inner = stage.team("inner", members, mode="pipeline", stop=Stop.on_member("a"))
    team = stage.team("team", [inner], delegate("inner"), delegate("inner"), "Done.")
    assert team.run("Go").content == "Done." and stage.results("team") == ["Enough."] * 2


def test_a_condition_that_raises_fails_the_run(stage):
    with pytest.raises(RunFailed) as failure:
        pipeline(stage, Stop.when(lambda progress: progress.state["missing"])).run("Go")
    assert isinstance(failure.value.__cause__, KeyError)


def test_calls_in_flight_finish_when_a_parallel_member_stops_the_run(stage):
    gate = stage.gate()
    slow = stage.agent("slow", first(call("nap")), tools=[stage.tool("nap", gate.hold)])
    quick = stage.agent("quick", lambda _: gate.reached() or "HALT")
    team = stage.team("team", [slow, quick], "Merged.", mode="broadcast", stop=Stop.on_text("HALT"))
    for event in team.stream("Go", thread_id="t", events="team"):
        if event.type == "member_completed":
            gate.open()
    assert event.type == "run_stopped" and stage.asked("slow") == 1
    assert team.run(None, thread_id="t").content == "Merged." and stage.ran == ["nap"]


@pytest.mark.parametrize("place", ["task", "reasoning", "plan", "tool result", "nested team"])
def test_a_stop_word_counts_only_when_a_member_says_it(stage, place):
    def word(here):
        return "HALT" if place == here else "fine"

    thinker = stage.agent(
        "thinker",
        call("look"),
        Reply("Thought.", reasoning=word("reasoning")),
        tools=[stage.tool("look", word("tool result"))],
        reasoning=stage.model("planner", f"1. {word('plan')}"),
    )
    insiders = [stage.agent("x", word("nested team")), stage.agent("y", "Inner answer.")]
    members = [thinker, stage.team("inner", insiders, mode="pipeline"), stage.agent("last", "End.")]
    team = stage.team("team", members, mode="pipeline", stop=Stop.on_text("HALT"))
    result = team.run(f"Say {word('task')} when done")
    assert (result.status, result.content) == ("completed", "End.")


@tool(approval=True)
def pay(ctx: RunContext):
    return ctx.state.get("k")


@pytest.mark.parametrize("delay", range(0, 30, 2))
async def test_a_decision_may_race_the_stop_of_a_nested_team(delay):
    deciding = []

    async def decide(requirement):
        for _ in range(delay):
            await asyncio.sleep(0)
        with contextlib.suppress(TeamGraphError):
            await team.aresume("1", requirement.approve())

    async def enough(progress):
        if progress.members and not deciding:
            deciding.append(asyncio.create_task(decide(team.thread("1").requirements[0])))
        return bool(progress.members)

    async def slow():
        await asyncio.sleep(0.02)

    members = [Agent("a", tools=[pay]), Agent("b", tools=[slow])]
    inner = Team("in", members, mode="broadcast", model=AutoModel(), stop=Stop.when(enough))
    team = Team("t", [inner], model=AutoModel())
    result = await team.arun("Go", thread_id="1")
    if result.requirements:
        result = await team.aresume("1", result.requirements[0].approve())
    await asyncio.gather(*deciding)
    assert result.status == "completed"
