"""Whole teams on Claude. The server fails a test for any request that the API would refuse."""

import itertools

import pytest
from pydantic import BaseModel
from support.anthropic_server import AnthropicServer
from support.teams import MODES, Stage, astreamed, first, handoff, restarted

from teamgraph import Team
from teamgraph.testing import call


@pytest.fixture
def stage(tmp_path):
    with AnthropicServer() as server:
        yield Stage(server, str(tmp_path / "threads.db"))


def talk(team, run=Team.run):
    """Three messages in one thread, each through a team that has just started."""
    results = [run(restarted(team), f"Message {n}", thread_id="t", user_id="u") for n in range(3)]
    assert [result.status for result in results] == ["completed"] * 3
    return results


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("way", [Team.run, astreamed])
def test_every_mode_holds_a_thread(stage, mode, way):
    member = stage.agent("a", first(call("look"), then="Seen."), tools=[stage.tool("look")])
    results = talk(stage.around(mode, member), way)

    assert "Seen." in results[0].content
    stage.check_usage(sum(result.usage for result in results))


def test_a_swarm_hands_work_back_and_forth(stage):
    a = stage.agent("a", handoff("b"), "A is done.", handoff("b"))
    b = stage.agent("b", "B is done.", handoff("a"), "B again.")
    results = talk(stage.team("t", [a, b], mode="swarm"))

    assert [result.content for result in results] == ["B is done.", "A is done.", "B again."]


def test_instructions_may_change_for_every_request(stage):
    numbers = itertools.count()
    member = stage.agent(
        "a",
        *[call("look"), "Seen."] * 3,
        tools=[stage.tool("look")],
        instructions=lambda context: f"It is minute {next(numbers)}.",
    )
    talk(stage.team("t", [member], mode="swarm"))

    assert "minute 2" in "".join(stage.told("a", n) for n in range(stage.asked("a")))


def test_memory_grows_during_a_thread(stage):
    facts = [call("remember", fact=f"Likes colour {n}") for n in range(3)]
    member = stage.agent("a", *(line for fact in facts for line in (fact, "Noted.")), memory=True)
    team = stage.team("t", [member], mode="swarm")
    talk(team)

    stage.model("a", "Hello again.")
    team.run("What colours do I like?", user_id="u")
    assert "Likes colour 2" in stage.told("a")


def test_an_agent_reasons_before_each_answer(stage):
    member = stage.agent("a", lambda _: "Step one.", reasoning=True, tools=[stage.tool("look")])
    talk(stage.team("t", [member], mode="swarm"))

    assert stage.asked("a") > 3


def test_a_typed_answer_is_mended_and_the_thread_goes_on(stage):
    class Total(BaseModel):
        total: int

    replies = call("look"), "It is three.", '{"total": 3}', "Anything else?"
    team = stage.team("t", [stage.agent("a", *replies, tools=[stage.tool("look")])], mode="swarm")

    assert team.run("Add up", thread_id="t", output_schema=Total).output == Total(total=3)
    assert team.run("Thanks", thread_id="t").content == "Anything else?"


def test_reading_twelve_pages_stays_under_the_default_token_limit(stage):
    read = stage.tool("read", "A line of the page. " * 700)
    reads = [call("read", item=str(page)) for page in range(12)]
    team = stage.team("t", [stage.agent("a", *reads, "Read.", tools=[read])], mode="swarm")

    result = team.run("Read them all")

    assert (result.status, result.content) == ("completed", "Read.")
    assert result.usage.cached_tokens > result.usage.input_tokens * 2 / 3
