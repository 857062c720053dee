"""Each request starts with all of the one before, so that providers can cache it."""

import itertools

import pytest
from pydantic import BaseModel
from support.teams import MODES, delegate, first, handoff, restarted

from teamgraph import Agent, History, RunContext, Team
from teamgraph.testing import ScriptedModel, call


class Verdict(BaseModel):
    refund: bool


def assert_only_grows(requests):
    assert len(requests) > 2
    for one, following in itertools.pairwise(requests):
        assert following.messages[: len(one.messages)] == list(one.messages)
        assert (following.tools or following.idle_tools) == (one.tools or one.idle_tools)


def replies_of(model, member):
    return [r for r in model.requests if r.path[-1] == member and r.purpose == "model"]


def note(ctx: RunContext) -> str:
    ctx.state["notes"] = ctx.state.get("notes", 0) + 1
    return f"Note {ctx.state['notes']}."


def busy_agent(request):
    """Uses a tool and its memory, and answers in the wrong form before the right one."""
    if request.purpose == "reasoning":
        return "1. Take a note."
    if request.schema:
        return '{"refund": true}'
    replies = [message for message in request.messages if message["role"] == "assistant"]
    if replies and "tool_calls" in replies[-1]:
        return "Done."
    return [call("note"), call("remember", fact=f"Fact {len(replies)}.")]


@pytest.mark.parametrize("mode", MODES)
def test_whoever_speaks_to_the_user_keeps_one_conversation(mode):
    options = {"tools": [note], "reasoning": True}
    options["instructions"] = lambda ctx: f"There are {ctx.state.get('notes', 0)} notes."
    model = ScriptedModel(busy_agent)
    if mode in ("pipeline", "swarm"):
        speaker, team = "a", Team("t", [Agent("a", **options)], mode=mode, model=model, memory=True)
    else:
        other = Agent("a", model=ScriptedModel(lambda _: "A."))
        speaker, team = "lead", Team("t", [other], mode=mode, model=model, memory=True, **options)
    for schema in None, Verdict, None:
        result = team.run("Go", thread_id="t", user_id="u", output_schema=schema)
        assert result.status == "completed"
    requests = replies_of(model, speaker)
    assert_only_grows(requests)
    assert "There are 3 notes." in requests[-1].messages[-1]["content"]
    assert str(requests[-1].messages).count("] Fact 0.") == 1
    assert len({request.messages[0]["content"] for request in model.requests}) == 1
    assert team.replay("t").matches


def test_members_of_a_swarm_keep_theirs_however_the_word_comes_to_them():
    a = ScriptedModel([handoff("b"), "A-1.", handoff("user", "Which?"), handoff("b"), "A-2."])
    b = ScriptedModel([handoff("a"), "B-1.", handoff("a")])
    team = Team("t", [Agent("a", model=a), Agent("b", model=b)], mode="swarm")
    for message in "One", "Two", "The red one", "Three":
        team.run(message, thread_id="t")
    assert_only_grows(a.requests)
    assert_only_grows(b.requests)
    assert str(a.requests[-1].messages).count("B-1.") == 1


def test_the_lead_of_a_nested_team_keeps_its_own(stage):
    inner = stage.team("inner", [stage.agent("a", lambda _: "A.")], first(delegate("a")))
    team = stage.around("coordinate", inner)
    for number in range(6):
        restarted(team).run(f"Question-{number}", thread_id="t")
    for one, following in itertools.pairwise(stage.requests("inner")):
        assert following.messages[: len(one.messages)] == one.messages


def test_a_deleted_fact_is_not_sent_again():
    model = ScriptedModel(lambda _: "Hello.")
    team = Team("t", [Agent("a")], mode="swarm", model=model, memory=True)
    memories = team.memories(user_id="u")
    secret = memories.add("Has a dog.")
    memories.add("Likes tea.")
    team.run("One", thread_id="t", user_id="u")
    memories.delete(secret)
    for message in "Two", "Three", "Four":
        team.run(message, thread_id="t", user_id="u")
    assert [str(request.messages).count("dog") for request in model.requests] == [1, 0, 0, 0]
    assert str(model.requests[-1].messages).count("tea.") == 1
    assert_only_grows(model.requests[1:])


@pytest.mark.parametrize(("turns", "told"), [(3, "the latest messages"), (0, "only the task")])
@pytest.mark.parametrize("mode", ["coordinate", "route", "tasks"])
def test_a_lead_is_told_what_its_members_see(mode, turns, told):
    model = ScriptedModel(["Hi."])
    Team("t", [Agent("a")], mode=mode, model=model, history=History(turns=turns)).run("Go")
    assert told in model.requests[0].messages[0]["content"]


@pytest.mark.parametrize("mode", MODES)
def test_each_of_the_teams_own_tools_and_parameters_is_described(stage, mode):
    stage.around(mode, stage.agent("a", "A.")).run("Go")
    offered = [tool["function"] for request in stage.server.requests for tool in request.tools]
    assert offered
    for function in offered:
        assert function["description"]
        assert all(part["description"] for part in function["parameters"]["properties"].values())


def test_the_start_of_each_prompt_stays_the_same_for_caching(stage, sample):
    worker = stage.agent("worker", first(call("look")), tools=[stage.tool("look")])
    team = sample.around(worker)
    sample.run(team, "One")
    sample.run(team, "Two")
    one, two, *later = stage.requests("worker")
    assert two.messages[: len(one.messages)] == one.messages
    assert all((r.messages[0], r.tools) == (one.messages[0], one.tools) for r in later)
