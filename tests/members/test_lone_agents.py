"""An agent that is run without a team."""

import subprocess
import sys
import textwrap
import threading

import pytest
from pydantic import BaseModel
from support.teams import PATIENCE, approve_all, shown

from teamgraph import Agent, DefinitionError, Limits, Team, tool
from teamgraph.testing import ScriptedModel, assert_replays, call
from teamgraph.workers import Worker


class Verdict(BaseModel):
    ok: bool


@tool(approval=True)
def pay():
    """Pay."""
    return "paid"


def test_it_is_offered_only_its_own_tools_and_is_told_of_no_team():
    model = ScriptedModel(["Hello."])
    assert (
        Agent("a", tools=[pay], instructions="Be kind.", model=model).run("Hi").content == "Hello."
    )
    [request] = model.requests
    assert [one["function"]["name"] for one in request.tools] == ["pay"]
    assert request.messages[0]["content"] == "You are a.\n\nBe kind."


def test_it_pauses_and_is_resumed_from_its_store(tmp_path):
    agent = Agent(
        "a", tools=[pay], model=ScriptedModel([call("pay"), "Done."]), store=tmp_path / "s"
    )
    paused = agent.run("Pay")
    assert agent.replace().resume(paused.thread_id, approve_all(paused)).content == "Done."
    assert_replays(agent, agent.thread(paused.thread_id))


async def test_it_keeps_a_conversation_through_each_way_of_running(capsys):
    agent = Agent("a", model=ScriptedModel(lambda request: f"{len(request.messages)} so far"))
    assert (await agent.arun("1", thread_id="t")).content == "2 so far"
    assert shown([event async for event in agent.astream("2", thread_id="t")]) == "4 so far"
    assert shown(agent.stream("3", thread_id="t")) == "6 so far"
    agent.print_response("4", thread_id="t")
    assert "8 so far" in capsys.readouterr().out


def test_its_output_schema_and_a_runs_limits_apply():
    agent = Agent("a", output_schema=Verdict, model=ScriptedModel(['{"ok": true}']))
    assert agent.run("?", limits=Limits(steps=0)).requirements[0].kind == "limit"
    assert agent.run("?").output == Verdict(ok=True)


class ListedLater:
    """A toolkit whose tools are known only in a run, as an MCP server's are."""

    async def tools(self):
        return [pay]


@pytest.mark.parametrize("tools", [lambda ctx: [pay], [ListedLater()]], ids=["function", "toolkit"])
def test_its_tools_may_be_listed_at_run_time(tools):
    agent = Agent("a", tools=tools, model=ScriptedModel([call("pay"), "Done."]))
    paused = agent.run("Pay")
    assert agent.resume(paused.thread_id, approve_all(paused)).content == "Done."
    assert_replays(agent, agent.thread(paused.thread_id))
    assert "pay" in agent.draw(thread=paused.thread_id)


def test_with_no_model_it_says_so():
    with pytest.raises(DefinitionError, match="'a' has no model"):
        Agent("a").run("Hi")


def test_a_teams_own_lead_is_an_agent():
    assert isinstance(Team("t", [Agent("a")], model=ScriptedModel()).lead, Agent)


def test_a_worker_runs_what_is_submitted_to_it():
    agent = Agent("a", model=ScriptedModel(["Hello."]))
    worker = Worker(agent)
    serving = threading.Thread(target=worker.run)
    serving.start()
    try:
        assert agent.submit("Hi").wait(PATIENCE).content == "Hello."
    finally:
        worker.stop()
        serving.join()


def test_the_terminal_runs_a_file_that_has_one(tmp_path):
    source = """
        from teamgraph import Agent
        from teamgraph.testing import ScriptedModel
        helper = Agent("helper", model=ScriptedModel(["Hello."]))
    """
    (tmp_path / "helper.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "-m", "teamgraph", "run", "helper.py", "Hi"]
    done = subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True)
    assert done.stdout == "Hello.\n", done.stderr
