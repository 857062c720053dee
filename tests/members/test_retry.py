"""A post-hook that sends an answer back."""

import pytest
from support.teams import MODES, handoff, shown, text_of

from teamgraph import Agent, Hooks, Loop, Map, Member, Retry, RunFailed, Team
from teamgraph.testing import ScriptedModel, assert_replays


def no_swearing(ctx, text):
    if "darn" in text:
        raise Retry("Do not swear.")


HOOKS = Hooks(post=[no_swearing])


def polite_when_told(request):
    return "fine" if "Do not swear." in text_of(request.messages[-1]) else "darn"


def test_an_agent_is_told_why_and_the_user_sees_only_the_mended_answer():
    agent = Agent("a", hooks=HOOKS, model=ScriptedModel(["darn", "darn it", "fine"]))
    events = list(agent.stream("Go", events="all", thread_id="t"))
    assert shown(events) == events[-1].result.content == "fine"
    assert "darn" not in repr(events)
    assert "Do not swear." in agent.model.requests[1].messages[-1]["content"]
    assert_replays(agent, agent.thread("t"))


@pytest.mark.parametrize("on_the_team", [False, True])
def test_it_is_sent_back_at_most_twice(on_the_team):
    model = ScriptedModel(["darn"] * 3 + ["fine"])
    agent = Agent("a", model=model, hooks=None if on_the_team else HOOKS)
    team = Team("t", [agent], mode="pipeline", hooks=HOOKS if on_the_team else None)
    with pytest.raises(RunFailed, match="Do not swear"):
        team.run("Go", thread_id="t")
    assert len(model.requests) == 3
    assert_replays(team, team.thread("t"))
    assert team.run(None, thread_id="t").content == "fine"
    assert_replays(team, team.thread("t"))


@pytest.mark.parametrize("mode", MODES)
def test_a_teams_hook_sends_it_back_to_whoever_answered(mode):
    team = Team("t", [Agent("a")], mode=mode, model=ScriptedModel(polite_when_told), hooks=HOOKS)
    result = team.run("Go")
    assert result.content == "fine"
    assert [message.content for message in result.messages] == ["Go", "fine"]
    assert_replays(team, team.thread(result.thread_id))
    assert team.run("Again", thread_id=result.thread_id).content == "fine"


def test_it_goes_back_to_a_member_that_did_not_speak_last():
    others = [Member(lambda given: "ok", name=name) for name in "bc"]
    writer = Team("a", [Agent("w", model=ScriptedModel(polite_when_told))], mode="pipeline")
    mode = Loop(until=bool, answer="a")
    assert (
        Team("t", [others[0], writer, others[1]], mode=mode, hooks=HOOKS).run("Go").content
        == "fine"
    )


def test_a_handoffs_message_is_sent_back():
    a = Agent("a", hooks=HOOKS, model=ScriptedModel([handoff("b", "darn"), handoff("b", "fine")]))
    b = Agent("b", model=ScriptedModel(["Done."]))
    team = Team("t", [a, b], mode="swarm")
    result = team.run("Go")
    assert "Do not swear." in a.model.requests[1].messages[-1]["content"]
    assert result.content == "Done."
    assert_replays(team, team.thread(result.thread_id))


def test_a_list_of_results_cannot_be_sent_back():
    member = Member(lambda given: "darn", name="f")
    with pytest.raises(RunFailed, match="No one member gave the answer"):
        Team("t", [member], mode=Map(lambda work: [1]), hooks=HOOKS).run("Go")
