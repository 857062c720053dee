"""Small cases of what random teams have turned up."""

import asyncio

import pytest

from teamgraph import Agent, Blocked, File, History, Hooks, RunFailed, Team
from teamgraph.errors import RequestRefused
from teamgraph.testing import ScriptedModel, assert_replays, call


def test_a_message_that_breaks_an_agents_hook_does_not_fail_the_next(caplog):
    def fragile(ctx, text):
        if "garbled" in text:
            raise ValueError("Cannot read this.")

    model = ScriptedModel(["Read.", "Read.", "Hello."])
    members = [Agent("first"), Agent("second", hooks=Hooks(pre=[fragile]))]
    team = Team("desk", members, mode="pipeline", model=model)
    with pytest.raises(RunFailed, match="Cannot read this"):
        team.run("A garbled one", thread_id="t")

    assert team.run("Hi", thread_id="t").content == "Hello."
    assert "garbled" not in str(model.requests[-1].messages)
    assert "A hook of second withheld a message" in caplog.text


def test_a_refused_message_does_not_fail_a_member_who_first_speaks_much_later():
    def reply(request):
        if "forbidden" in str(request.messages):
            return RequestRefused("Not allowed.")
        if request.path[-1] == "first" and "Pass it on" in request.messages[-1]["content"]:
            return call("handoff", to="second", message="Yours.")
        return "Hello."

    team = Team("desk", [Agent("first"), Agent("second")], mode="swarm", model=ScriptedModel(reply))
    with pytest.raises(RunFailed, match="Not allowed"):
        team.run("Something forbidden", thread_id="t")
    team.run("Hi", thread_id="t")

    assert team.run("Pass it on", thread_id="t").messages[-1].name == "second"


def test_a_nested_team_with_no_history_keeps_the_file_that_it_was_sent():
    def reply(request):
        if request.path[-1] != "lead":
            return "Read."
        last = request.messages[-1]
        is_done = last["role"] == "tool" and request.messages[-3]["role"] == "tool"
        return "Done." if is_done else call("delegate", member="inner", task="Read it.")

    model = ScriptedModel(reply)
    inner = Team("inner", [Agent("reader")], mode="pipeline")
    team = Team("desk", [inner], model=model, history=History(turns=0))
    team.run("First", thread_id="t", files=[File(b"a,b\n1,2\n", "bill.csv")])
    team.run("Second", thread_id="t")

    sent = [request.messages for request in model.requests]
    assert [step.input["messages"] for step in team.thread("t").steps()] == sent
    read = [request.messages for request in model.requests if request.path[-1] == "reader"]
    assert read[-1][: len(read[0])] == read[0]


def test_a_block_replays_with_all_that_other_members_had_done_by_then():
    async def late_block(ctx, task):
        await worked.wait()
        raise Blocked("Off topic.")

    async def work(last: bool) -> str:
        if last:
            worked.set()
        return "Done."

    worked = asyncio.Event()
    model = ScriptedModel([*[call("work", last=False)] * 2, call("work", last=True), "Done."])
    members = [Agent("guarded", hooks=Hooks(pre=[late_block])), Agent("busy", tools=[work])]
    team = Team("desk", members, mode="broadcast", model=model)

    assert team.run("Go", thread_id="t").stop_reason == "Off topic."
    assert assert_replays(team, team.thread("t")).result.stop_reason == "Off topic."
