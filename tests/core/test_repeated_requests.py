"""A repeated `run_id` gives the same run, and only for the same request."""

import asyncio

import pytest
from pydantic import BaseModel
from support.teams import echo, handoff, restarted, solo

from teamgraph import (
    File,
    InvalidInput,
    Limits,
    RunContext,
    Stop,
    tool,
)
from teamgraph.testing import call


class Count(BaseModel):
    n: int


def messages(earlier="Hello."):
    return [("user", "Hi."), ("assistant", earlier), ("user", "Count.")]


REQUEST = {"task": messages(), "files": [File(b"1,2", "a.csv")], "output_schema": Count}


@pytest.mark.parametrize("entry", ["run", "submit"])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"task": "Count again."}, "another task"),
        ({"task": messages("Good day.")}, "other earlier messages"),
        ({"task": "Count."}, "other earlier messages"),
        ({"files": [File(b"1,3", "a.csv")]}, "other files"),
        ({"files": []}, "other files"),
        ({"output_schema": list[int]}, "another output_schema"),
        ({"output_schema": None}, "another output_schema"),
    ],
)
def test_a_run_id_is_refused_for_another_request(stage, entry, change, words):
    team = stage.team("team", [stage.agent("a", '{"n": 2}')], mode="swarm")
    done = team.run(**REQUEST, run_id="r")
    with pytest.raises(InvalidInput, match=f"'r' was already used with {words}"):
        getattr(restarted(team), entry)(**REQUEST | change, run_id="r")
    assert restarted(team).run(**REQUEST, run_id="r") == done
    assert stage.asked("a") == 1


def test_a_run_id_that_answered_a_question_is_refused_for_another_text(stage):
    def ask_once(request):
        return echo(request) if stage.asked("a") > 1 else handoff("user", "Which one?")

    team = stage.team("team", [stage.agent("a", ask_once)], mode="swarm", handoffs={"a": ["user"]})
    assert team.run("Buy one.", thread_id="t", run_id="r1").status == "paused"
    done = team.run("Blue.", thread_id="t", run_id="r2", state={"n": 1})
    assert team.run("Blue.", thread_id="t", run_id="r2", state={"n": 1}) == done
    with pytest.raises(InvalidInput, match="another state"):
        team.run("Blue.", thread_id="t", run_id="r2", state={"n": 2})
    with pytest.raises(InvalidInput, match="another answer"):
        team.run("Red.", thread_id="t", run_id="r2")
    with pytest.raises(InvalidInput, match="another task"):
        team.run("Blue.", thread_id="t", run_id="r1")
    assert team.run("Blue.", thread_id="t", run_id="r2") == done


@pytest.mark.parametrize("other", [{"n": 2, "to": "a"}, {"n": True, "to": "a"}, {"n": 1}])
def test_a_run_id_is_refused_for_another_state(stage, other):
    team = stage.team("team", [stage.agent("a", "Paid.")], mode="swarm")
    done = team.run("Pay.", run_id="r", state={"n": 1, "to": "a"})
    with pytest.raises(InvalidInput, match="already used with another state"):
        restarted(team).run("Pay.", run_id="r", state=other)
    assert restarted(team).run("Pay.", run_id="r", state={"to": "a", "n": 1}) == done
    assert restarted(team).run("Pay.", run_id="r") == done


def put(ctx: RunContext, value: str):
    ctx.state["k"] = value


def test_a_retried_request_leaves_state_and_requirements_alone():
    team = solo([call("put", value="mine"), "Done."], put)
    request = {"run_id": "r", "state": {"k": "given"}, "limits": Limits(steps=1)}
    first, second = team.run("Go", **request), team.run("Go", **request)
    assert (second.state, second.requirements) == ({"k": "mine"}, first.requirements)


@tool(approval=True)
def pay(ctx: RunContext):
    return ctx.state.get("k")


def test_a_retried_request_undoes_no_stop_and_no_cancel():
    team = solo([call("put", value="x"), call("pay")], put, pay, stop=Stop.on_tool("put"))
    assert [team.run("Go", run_id="r").status for _ in range(2)] == ["stopped"] * 2
    team.cancel(team.run(None, run_id="r").thread_id)
    assert team.run("Go", run_id="r").status == "cancelled"


async def test_a_retried_request_goes_on_with_a_run_whose_caller_left():
    asked = asyncio.Event()

    async def reply(request):
        if not asked.is_set():
            asked.set()
            await asyncio.Event().wait()
        return "Done."

    team = solo(reply)
    first = asyncio.create_task(team.arun("Go", run_id="r"))
    await asked.wait()
    first.cancel()
    await asyncio.wait([first])
    assert (await team.arun("Go", run_id="r")).content == "Done."
