"""Members who do not finish: reports, failures and questions to the user."""

import pytest
from support.teams import (
    LEAD_READS,
    MODES,
    add_task,
    delegate,
    echo,
    handoff,
    report,
    restarted,
)

from teamgraph import (
    ModelError,
    RunFailed,
    StaleDecision,
)
from teamgraph.models import Reply
from teamgraph.testing import call


@pytest.mark.parametrize(
    ("answer", "speaker"),
    [
        (lambda asked: "Order 17", "a"),
        (lambda asked: asked.answer("Order 17"), "a"),
        (lambda asked: asked.answer("Order 17", to="b"), "b"),
        (lambda asked: "@b Order 17", "b"),
    ],
    ids=["text", "decision", "aimed", "mention"],
)
@pytest.mark.parametrize("outer", [None, "coordinate"])
def test_a_handoff_to_the_user_waits_for_an_answer(stage, outer, answer, speaker):
    a = stage.agent("a", handoff("user", "Which order?"), "From a.")
    team = stage.team("swarm", [a, stage.agent("b", "From b.")], mode="swarm")
    team = stage.around(outer, team) if outer else team
    paused = team.run("Refund it", thread_id="t")
    (asked,) = paused.requirements
    assert (asked.kind, asked.member, asked.message) == ("input", "a", "Which order?")
    result = restarted(team).run(answer(asked), thread_id="t")
    assert (result.content, result.run_id) == (f"From {speaker}.", paused.run_id)
    assert all(text in stage.told(speaker) for text in ("Refund it", "Which order?", "Order 17"))


@pytest.mark.parametrize("mode", LEAD_READS)
@pytest.mark.parametrize("status", ["partial", "blocked", "needs_user"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_lead_reads_a_report(stage, mode, status, nested):
    member = stage.agent("a", report(status, "No access"))
    member = stage.around("route", member, name="inner") if nested else member
    result = stage.around(mode, member).run("Go")
    assert [(r.status, r.content) for r in result.member_responses] == [(status, "No access")]
    assert status in result.content and "No access" in result.content


UNREAD = [mode for mode in MODES if mode not in LEAD_READS]


@pytest.mark.parametrize("mode", UNREAD)
@pytest.mark.parametrize("status", ["partial", "blocked"])
def test_an_unread_report_stops_the_run(stage, mode, status):
    team = stage.around(mode, stage.agent("a", report(status, "No access"), "Done now."))
    result = team.run("Go", thread_id="t")
    assert result.status == "stopped" and status in result.stop_reason
    assert result.content == "No access" and result.member_responses[-1].status == status
    assert restarted(team).run(None, thread_id="t").content == "Done now."


@pytest.mark.parametrize("mode", UNREAD)
def test_an_unread_question_pauses_the_run(stage, mode):
    team = stage.around(mode, stage.agent("a", report("needs_user", "Which one?"), "Done now."))
    assert [r.message for r in team.run("Go", thread_id="t").requirements] == ["Which one?"]
    assert restarted(team).run("The red one", thread_id="t").content == "Done now."
    assert "The red one" in stage.told("a") and "Which one?" in stage.told("a")


def test_a_member_who_was_interrupted_by_a_question_keeps_its_own_results(stage):
    replies = call("look"), report("needs_user", "Which one?"), "Done."
    team = stage.around("route", stage.agent("a", *replies, tools=[stage.tool("look", "7Q4")]))
    team.run("Go", thread_id="t")
    team.run("The red one", thread_id="t")
    assert "7Q4" in stage.told("a")


@pytest.mark.parametrize("mode", LEAD_READS)
def test_a_leads_failure_is_raised_and_retried_alone(stage, mode):
    team = stage.around(mode, stage.agent("a", "A."))
    opening = {"coordinate": [delegate("a")], "tasks": [add_task("1", "a")]}.get(mode, [])
    stage.model("team", *opening, ModelError("Down"), "Merged.")
    with pytest.raises(RunFailed, match="Down"):
        team.run("Go", thread_id="t")
    assert team.run(None, thread_id="t").content == "Merged." and stage.asked("a") == 1


def test_an_inner_leads_failure_is_a_member_response(stage):
    inner = stage.team("inner", [stage.agent("a", "A.")], delegate("a"), ModelError("Down"))
    (response,) = stage.around("coordinate", inner).run("Go").member_responses
    assert response.status == "failed" and "Down" in response.error
    assert [r.content for r in response.member_responses] == ["A."]


def test_a_reply_that_was_cut_off_at_its_length_cap_is_not_passed_off_as_finished(stage):
    cut = Reply("The total is 9", truncated=True)
    result = stage.around("coordinate", stage.agent("a", lambda _: cut)).run("Go")
    assert result.member_responses[0].status != "finished"


def test_an_answer_that_was_cut_off_at_its_length_cap_does_not_complete_the_run(stage):
    cut = Reply("The total is 9", truncated=True)
    assert stage.team("team", [stage.agent("a")], lambda _: cut).run("Go").status == "stopped"


def test_a_broadcast_whose_members_all_fail_says_so(stage):
    members = [stage.agent(name, ModelError("Down")) for name in "ab"]
    result = stage.team("team", members, echo, mode="broadcast").run("Go")
    assert result.content.count("failed") == 2


def test_a_lead_that_may_hand_to_the_user_asks_and_keeps_its_results(stage):
    replies = delegate("a"), handoff("user", "Go ahead?"), "Done."
    handoffs = {"lead": ["a", "user"]}
    team = stage.team("team", [stage.agent("a", "Costs 90.")], *replies, handoffs=handoffs)
    assert team.run("Go", thread_id="t").content == "Go ahead?"
    assert restarted(team).run("Yes", thread_id="t").content == "Done."
    assert "Costs 90." in stage.told("team") and "Yes" in stage.told("team")


def test_a_lead_can_pass_a_members_question_on_and_bring_the_answer_back(stage):
    a = stage.agent(
        "a", call("look"), report("needs_user", "Which?"), "Sent.", tools=[stage.tool("look")]
    )
    replies = delegate("a"), "Which one?", delegate("a", "The red one"), "Done."
    team = stage.team("team", [a], *replies)
    assert [team.run(task, thread_id="t").content for task in ("Go", "Red")] == [
        "Which one?",
        "Done.",
    ]
    assert "Which one?" in stage.told("a")


def test_a_mention_in_a_question_to_a_nested_team_reaches_it(stage):
    inner = stage.around("route", stage.agent("a", "A."), name="inner")
    assert stage.team("team", [inner]).run("@inner go").content == "A."


def test_a_second_question_in_one_run_needs_its_own_answer(stage):
    a = stage.agent("a", handoff("user", "Name?"), handoff("user", "Age?"), "Done.")
    team = stage.team("team", [a], mode="swarm")
    (name,) = team.run("Go", thread_id="t").requirements
    assert team.run("Ann", thread_id="t").content == "Age?"
    with pytest.raises(StaleDecision):
        team.resume("t", name.answer("Bob"))
    said = [message.content for message in team.run("40", thread_id="t").messages]
    assert said == ["Go", "Name?", "Ann", "Age?", "40", "Done."]
    assert [stage.told("a").count(text) for text in said[1:-1]] == [1] * 4


def test_a_delegation_beside_a_question_is_not_lost(stage):
    replies = [delegate("a"), handoff("user", "Anything else?")], "Done."
    handoffs = {"lead": ["a", "user"]}
    team = stage.team("team", [stage.agent("a", "Costs 90.")], *replies, handoffs=handoffs)
    if team.run("Go", thread_id="t").status == "paused":
        team.run("No", thread_id="t")
    assert "Costs 90." in stage.told("team") or "not taken" in stage.told("team").lower()


def test_a_report_waits_for_the_guarded_call_beside_it(stage):
    a = stage.agent(
        "a", [report("partial", "Half"), call("pay")], tools=[stage.tool("pay", approval=True)]
    )
    team = stage.around("coordinate", a)
    (wanted,) = team.run("Go", thread_id="t").requirements
    assert "Half" in team.resume("t", wanted.approve()).content and stage.ran == ["pay"]


def test_a_report_in_the_middle_of_a_pipeline_holds_the_rest(stage):
    members = [
        stage.agent("a", report("needs_user", "Which?"), "Red it is."),
        stage.agent("b", "B."),
    ]
    team = stage.team("team", members, mode="pipeline")
    assert team.run("Go", thread_id="t").status == "paused" and stage.asked("b") == 0
    assert team.run("Red", thread_id="t").content == "B." and "Red it is." in stage.told("b")


def test_one_failure_in_a_broadcast_keeps_the_others_work(stage, way):
    members = [
        stage.agent("a", "A's."),
        stage.agent("b", ModelError("Overheated")),
        stage.agent("c", "C's."),
    ]
    result = way(stage.team("team", members, "Merged.", mode="broadcast"), "Go")
    assert [r.status for r in result.member_responses] == ["finished", "failed", "finished"]
    assert "Overheated" in result.member_responses[1].error
    assert all(text in stage.told("team") for text in ("A's.", "C's.", "Overheated", "failed"))
