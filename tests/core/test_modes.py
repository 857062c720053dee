"""Each way of working, as the table of modes describes it."""

import itertools
import threading
from dataclasses import dataclass

import pytest
from support.teams import (
    LEAD_READS,
    MODES,
    PATIENCE,
    add_task,
    delegate,
    echo,
    first,
    handoff,
    report,
    restarted,
    shown,
)

from teamgraph import (
    Answer,
    Assign,
    Broadcast,
    Coordinate,
    Limits,
    Mode,
    ModelError,
    OpenTable,
    Pipeline,
    Route,
    RunFailed,
    Tasks,
)
from teamgraph.testing import call


def order_of(stage):
    return [request.model for request in stage.server.requests]


@pytest.mark.parametrize(("outer", "inner"), itertools.product(MODES, MODES))
def test_any_mode_nests_in_any_other(stage, outer, inner):
    member = stage.around(inner, stage.agent("a", "The answer."), name="inner")
    events = list(stage.around(outer, member).stream("The question?"))
    result = events[-1].result
    assert "The answer." in result.content and shown(events) == result.content
    assert "The question?" in stage.told("a")
    assert result.member_responses[-1].member_responses[-1].content == "The answer."
    assert result.usage.by_member["team/inner/a"].requests == 1


def test_a_coordinator_uses_tools_and_delegates_as_often_as_it_needs(stage):
    members = [stage.agent("a", "A1", "A2", role="Knows tax"), stage.agent("b", "B1")]
    replies = [call("look"), delegate("a", "Task-1")], delegate("b"), delegate("a"), "Merged."
    result = stage.team("team", members, *replies, tools=[stage.tool("look")]).run("Go")
    assert stage.results("team") == ["look is done", "A1", "B1", "A2"]
    assert [r.content for r in result.member_responses] == ["A1", "B1", "A2"]
    assert "Knows tax" in stage.told("team", 0) and "Task-1" in stage.told("a", 0)
    assert stage.offered("team")["delegate"]["properties"]["member"]["enum"] == ["a", "b"]
    assert stage.offered("a").keys() == {"report"}
    assert [(m.role, m.content) for m in result.messages] == [
        ("user", "Go"),
        ("assistant", "Merged."),
    ]


@pytest.mark.parametrize("mode", ["coordinate", "route", "tasks", "open_table"])
def test_a_lead_may_answer_alone(stage, mode):
    result = stage.team("team", [stage.agent("a")], "Hello.", mode=mode).run("Hi")
    assert (result.content, result.member_responses) == ("Hello.", [])


def test_a_lead_of_ones_own_keeps_its_name(stage):
    boss = stage.agent("boss", delegate("a"), "Done.", instructions="Be firm")
    result = stage.team("team", [stage.agent("a", "A.")], lead=boss).run("Go")
    assert result.usage.by_member.keys() == {"team/boss", "team/a"}
    assert "Be firm" in stage.told("boss") and "Be firm" not in stage.told("a")


def test_a_router_picks_one_member_and_returns_its_answer_unchanged(stage):
    members = [stage.agent("a", "  As *it* is.\n"), stage.agent("b")]
    team = stage.team("team", members, [delegate("a"), delegate("b")], mode="route")
    assert team.run("Go").content == "  As *it* is.\n" and order_of(stage) == ["team", "a"]


@pytest.mark.parametrize("mode", LEAD_READS)
def test_members_work_at_once_and_respond_in_the_order_asked(stage, mode):
    gate = stage.gate()
    members = [stage.agent("a", lambda _: gate.hold("A.")), stage.agent("b", "B.")]
    calls = {"coordinate": map(delegate, "ab"), "tasks": map(add_task, "ab", "ab")}
    lead = first(*calls[mode]) if mode in calls else echo
    for event in stage.team("team", members, lead, mode=mode).stream("Go", events="team"):
        if event.type == "member_completed":
            gate.open()
    assert [response.content for response in event.result.member_responses] == ["A.", "B."]
    assert event.result.content.index("A.") < event.result.content.index("B.")
    assert stage.asked("team") == (1 if mode == "broadcast" else 2)


def test_a_pipeline_passes_the_request_and_the_previous_result(stage):
    members = [stage.agent(name, f"Result-{name}") for name in "abc"]
    assert stage.team("team", members, mode="pipeline").run("The request").content == "Result-c"
    assert "The request" in stage.told("c") and "Result-b" in stage.told("c")
    assert "Result-a" not in stage.told("c") and "handoff" not in stage.offered("a")


def test_a_swarms_next_run_goes_to_whoever_spoke_last(stage):
    members = [stage.agent("a", handoff("b"), "From a."), stage.agent("b", "One.", "Two.")]
    team = stage.team("team", members, mode="swarm")
    assert [restarted(team).run("Go", thread_id="t").content for _ in "12"] == ["One.", "Two."]
    assert team.run("Go").content == "From a."
    assert stage.offered("a")["handoff"]["properties"]["to"]["enum"] == ["b", "user"]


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


def test_an_open_table_follows_mentions_in_order(stage):
    members = [
        stage.agent("a", "Ask @c", "Last."),
        stage.agent("b", "Fine."),
        stage.agent("c", "@a?"),
    ]
    result = stage.team("team", members, mode="open_table").run("@a, @b: mail me@c.org")
    assert order_of(stage) == ["a", "b", "c", "a"] and "[b] Fine." in stage.told("c")
    assert [m.name for m in result.messages] == [None, "a", "b", "c", "a"]


def test_an_open_table_keeps_to_its_map(stage):
    members = [stage.agent("a", "Ask @c and @b"), stage.agent("b", "Fine."), stage.agent("c")]
    stage.team("team", members, mode="open_table", handoffs={"a": ["b"]}).run("@a go")
    assert order_of(stage) == ["a", "b"]


@pytest.mark.parametrize("mode", MODES)
def test_a_mention_at_the_start_goes_straight_to_that_member(stage, mode):
    members = [stage.agent("a"), stage.agent("Tax Desk", "Direct."), stage.agent("c")]
    result = stage.team("team", members, mode=mode).run(" @tax-desk, what is due?")
    assert result.content == "Direct." and order_of(stage) == ["Tax Desk"]


@pytest.mark.parametrize(
    ("mode", "task"),
    [
        (Coordinate(mentions=False), "@a go"),
        (OpenTable(mentions=False), "@a go"),
        ("route", "Tell @a"),
        ("route", "@ab go"),
    ],
)
def test_other_mentions_go_to_the_lead(stage, mode, task):
    assert stage.team("team", [stage.agent("a")], "Lead.", mode=mode).run(task).content == "Lead."


@pytest.mark.parametrize("mode", ["coordinate", "route", "broadcast", "tasks"])
def test_members_of_a_hub_hand_on_where_the_map_says(stage, mode):
    members = [stage.agent("a", handoff("b", "Check this")), stage.agent("b", "Checked.")]
    lead = {"broadcast": echo, "tasks": first(add_task("1", "a"))}.get(mode, first(delegate("a")))
    team = stage.team("team", members, lead, mode=mode, handoffs={"lead": ["a"], "a": ["b"]})
    assert "Checked." in team.run("Go").content and "Check this" in stage.told("b")
    assert "handoff" in stage.offered("a") and "handoff" not in stage.offered("b")


def test_a_lead_cannot_leave_its_map(stage):
    members, handoffs = [stage.agent("a"), stage.agent("b")], {"lead": ["a"], "a": ["b"]}
    stage.team("team", members, first(delegate("b")), handoffs=handoffs).run("Go")
    assert stage.results("team")[0].startswith("Error") and stage.asked("b") == 0


def test_a_pipeline_member_can_send_work_back(stage):
    a, b = stage.agent("a", "Draft-1", "Draft-2"), stage.agent("b", handoff("a", "Redo"), "Good.")
    members = [a, b, stage.agent("c", "Published.")]
    team = stage.team("team", members, mode="pipeline", handoffs={"b": ["a", "c"]})
    assert team.run("Go").content == "Published." and order_of(stage) == list("ababc")
    assert "Redo" in stage.told("a") and "Draft-2" in stage.told("b")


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


REVIEWED = {
    "pipeline": (Pipeline, []),
    "route": (Route, [delegate("a")]),
    "open_table": (OpenTable, ["@a please"]),
}


@pytest.mark.parametrize("mode", REVIEWED)
def test_a_review_sends_the_result_back_and_then_passes_it(stage, mode):
    kind, opening = REVIEWED[mode]
    replies = *opening, delegate("a", "Too short"), "OK"
    team = stage.team(
        "team", [stage.agent("a", "Draft-1", "Draft-2")], *replies, mode=kind(review=True)
    )
    events = list(team.stream("Write it"))
    assert events[-1].result.content == shown(events) == "Draft-2"
    assert "Too short" in stage.told("a") and "Draft-1" in stage.told("a")
    assert "Draft-2" in stage.told("team") and "Write it" in stage.told("team")


@pytest.mark.parametrize(
    ("kind", "opening"),
    [(Coordinate, [delegate("a")]), (Broadcast, []), (Tasks, [add_task("1", "a")])],
)
def test_a_hubs_own_answer_is_reviewed(stage, kind, opening):
    replies = *opening, "Merged-1", delegate("a", "Wrong sum"), "Merged-2", "OK"
    team = stage.team("team", [stage.agent("a", "A1", "A2")], *replies, mode=kind(review=True))
    assert team.run("Go").content == "Merged-2" and "Wrong sum" in stage.told("a")


def test_a_review_that_objects_in_words_does_not_pass_the_result(stage):
    replies = "No, this is wrong: the total must be 90.", delegate("a", "Make it 90"), "OK"
    member = stage.agent("a", "Total: 900", "Total: 90")
    team = stage.team(
        "team", [member], lambda _, r=iter(replies): next(r, "OK"), mode=Pipeline(review=True)
    )
    result = team.run("Add it up")
    assert (result.status, result.content) != ("completed", "Total: 900")


def test_an_endless_review_meets_the_limit(stage):
    member, mode = stage.agent("a", lambda _: "Draft."), Pipeline(review=True)
    team = stage.team(
        "team", [member], lambda _: delegate("a"), mode=mode, limits=Limits(handoffs=2)
    )
    assert team.run("Go").status == "paused" and stage.asked("a") == 3


def test_a_task_starts_as_soon_as_its_own_dependencies_are_done(stage):
    gate = stage.gate()
    members = [
        stage.agent("slow", lambda _: gate.hold("Slow.")),
        stage.agent("quick", "Quick."),
        stage.agent("next", lambda _: gate.open() or "Next."),
    ]
    plan = add_task("3", "next", "2"), add_task("1", "slow"), add_task("2", "quick")
    events = list(
        stage.team("team", members, first(*plan), mode="tasks").stream("Go", events="team")
    )
    assert "Quick." in stage.told("next") and "Slow." not in stage.told("next")
    board = [event.tasks for event in events if event.type == "plan_updated"]
    assert {task["status"] for task in board[0]} == {"waiting"}
    assert {task["status"] for task in board[-1]} == {"finished"}


def test_a_task_that_is_handed_on_holds_up_no_other(stage):
    meeting = threading.Barrier(2, timeout=PATIENCE)
    members = [stage.agent(name, lambda _: f"Met {meeting.wait()}") for name in ("slow", "b")]
    members.append(stage.agent("a", handoff("b")))
    lead = first(add_task("1", "slow"), add_task("2", "a"))
    result = stage.team("team", members, lead, mode="tasks", handoffs={"a": ["b"]}).run("Go")
    assert result.content.count("Met") == 2


def test_a_lead_mends_its_plan(stage):
    members = [
        stage.agent("a", ModelError("Down")),
        stage.agent("b", "B1", "B2"),
        stage.agent("c", "C."),
    ]
    plan = [
        add_task("1", "a"),
        add_task("2", "c", "1"),
        add_task("3", "a", "1"),
        add_task("4", "b"),
    ]
    mended = [call("change_task", id="1", member="b"), call("drop_task", id="3")]
    result = stage.team("team", members, plan, mended, "Done.", mode="tasks").run("Go")
    assert result.content == "Done." and "B2" in stage.told("c")
    assert [stage.asked(name) for name in "abc"] == [1, 2, 1]


def test_a_later_round_may_depend_on_an_earlier_one(stage):
    members = [stage.agent("a", "Early."), stage.agent("b", "Late.")]
    replies = add_task("1", "a"), add_task("2", "b", "1"), "Done."
    stage.team("team", members, *replies, mode="tasks").run("Go")
    assert "Early." in stage.told("b") and stage.asked("a") == 1


def test_the_board_runs_at_most_max_iterations_times(stage):
    ids, member = map(str, itertools.count()), stage.agent("a", lambda _: "A.")
    team = stage.team(
        "team", [member], lambda _: add_task(next(ids), "a"), mode=Tasks(max_iterations=2)
    )
    result = team.run("Go")
    assert result.status == "stopped" and "max_iterations" in result.stop_reason
    assert stage.asked("a") == 2


@dataclass(frozen=True, kw_only=True)
class Vote(Mode):
    parallel = True

    def next(self, work):
        if not work.outcomes:
            return [Assign(member) for member in work.members]
        votes = [outcome.content for outcome in work.outcomes]
        return Answer(max(votes, key=votes.count))


@dataclass(frozen=True, kw_only=True)
class RoundRobin(Mode):
    turns: int = 4

    def next(self, work):
        if len(work.outcomes) == self.turns:
            return Answer(work.last)
        return Assign(work.members[len(work.outcomes) % len(work.members)], sees_all=True)


def test_a_mode_of_ones_own_pauses_nests_and_streams(stage):
    careful = stage.agent("c", call("check"), "yes", tools=[stage.tool("check", approval=True)])
    voters = stage.team(
        "voters", [stage.agent("a", "no"), stage.agent("b", "yes"), careful], mode=Vote()
    )
    team = stage.around("route", voters)
    (wanted,) = team.run("Ship it?", thread_id="t").requirements
    events = list(restarted(team).stream(wanted.approve(), thread_id="t"))
    assert events[-1].result.content == shown(events) == "yes"


def test_a_relay_of_ones_own_streams_only_its_answer(stage):
    members = [stage.agent("a", "A1", "A2"), stage.agent("b", "B1", "B2")]
    events = list(stage.team("team", members, mode=RoundRobin()).stream("Debate"))
    assert shown(events) == "B2" and all(said in stage.told("b") for said in ("A1", "B1", "A2"))


def test_a_mode_of_ones_own_cannot_leave_the_map(stage):
    members = [stage.agent("a", "A1"), stage.agent("b"), stage.agent("c")]
    with pytest.raises(RunFailed, match="no edge from 'a' to 'b'"):
        stage.team("team", members, mode=RoundRobin(), handoffs={"a": ["c"]}).run("Go")


def test_a_mode_that_raises_fails_the_run(stage):
    class Broken(Mode):
        def next(self, work):
            return Answer(work.outcomes[3])

    team = stage.team("team", [stage.agent("a")], mode=Broken())
    with pytest.raises(RunFailed) as failure:
        team.run("Go", thread_id="t")
    assert isinstance(failure.value.__cause__, IndexError) and team.thread("t").status == "failed"
