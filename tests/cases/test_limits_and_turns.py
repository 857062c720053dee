"""Nothing loops for ever, and nothing stops early."""

import pytest
from support.teams import MODES, approve_all, first, handoff

from teamgraph import Limits, Stop
from teamgraph.models import Reply
from teamgraph.testing import call


def test_endless_approvals_stop_at_the_step_limit(stage, setting):
    worker = stage.agent("w", lambda _: call("pay"), tools=[stage.tool("pay", approval=True)])
    team = setting.around(worker, limits=Limits(steps=4))
    result = setting.run(team, "Go")
    while result.requirements[0].kind == "approval":
        result = setting.run(team, approve_all(result))
    assert len(stage.server.requests) == 4 and len(stage.ran) == stage.asked("w")
    (limit,) = result.requirements
    assert limit.kind == "limit" and "4 steps" in limit.message
    stopped = setting.run(team, limit.reject())
    assert stopped.status == "stopped" and "steps" in stopped.stop_reason
    stage.check_usage(stopped.usage)


def ping_pong(stage):
    a, b = stage.agent("a", lambda _: handoff("b")), stage.agent("b", lambda _: handoff("a"))
    return stage.team("inner", [a, b], mode="swarm")


@pytest.mark.parametrize("mode", MODES)
def test_the_outer_limit_holds_an_inner_ping_pong(stage, mode):
    result = stage.around(mode, ping_pong(stage), limits=Limits(handoffs=4)).run("Go")
    assert [r.arguments["measure"] for r in result.requirements] == ["handoffs"]
    chosen_outside = mode not in ("pipeline", "broadcast")
    assert stage.asked("a") + stage.asked("b") == 4 - chosen_outside + 1


def test_a_long_ping_pong_meets_no_recursion_limit(stage):
    limits = Limits(steps=120, handoffs=None, tokens=None, on_limit="stop")
    result = stage.around("coordinate", ping_pong(stage), limits=limits).run("Go")
    assert result.status == "stopped" and len(stage.server.requests) == 120


def test_plain_text_ends_a_swarm(stage, way):
    members = [stage.agent("a", handoff("b")), stage.agent("b", "Ask @a or @c."), stage.agent("c")]
    result = way(stage.team("team", members, mode="swarm"), "Go")
    assert (result.status, result.content) == ("completed", "Ask @a or @c.")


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


def test_a_mention_of_oneself_gives_no_turn(stage, way):
    team = stage.team("team", [stage.agent("a", "I, @a, am done.")], mode="open_table")
    assert way(team, "@a go").content == "I, @a, am done."


def test_a_double_mention_gives_one_turn(stage, way):
    members = [stage.agent("a", "@b and again @b, @B"), stage.agent("b", "Once.")]
    assert way(stage.team("team", members, mode="open_table"), "@a @a go").content == "Once."


def test_endless_thanks_stop_at_the_limit(stage, way):
    members = [stage.agent("a", lambda _: "Thanks @b"), stage.agent("b", lambda _: "Thanks @a")]
    result = way(stage.team("team", members, mode="open_table"), "@a go")
    assert [r.arguments["measure"] for r in result.requirements] == ["handoffs"]
    assert len(stage.server.requests) == 1 + 12


def test_an_agent_that_goes_round_in_circles_is_told(stage):
    replies = *[call("look")] * 3, call("look", item="other"), "Done."
    stage.around("route", stage.agent("a", *replies, tools=[stage.tool("look")])).run("Go")
    assert ["three times" in result for result in stage.results("a")] == [False, False, True, False]


def test_the_same_call_with_a_new_result_is_not_a_circle(stage):
    poll = stage.tool("poll", lambda: f"{len(stage.ran)} of 3")
    replies = *[call("poll")] * 3, "Done."
    stage.around("route", stage.agent("a", *replies, tools=[poll])).run("Go")
    assert stage.results("a") == ["1 of 3", "2 of 3", "3 of 3"]


def test_each_run_of_a_thread_has_its_own_budget(stage):
    worker = stage.agent("a", first(call("look")), tools=[stage.tool("look")])
    team = stage.around("route", worker, limits=Limits(steps=3, handoffs=1))
    assert [team.run("Go", thread_id="t").status for _ in range(3)] == ["completed"] * 3
