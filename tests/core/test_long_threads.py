"""History, the slice that goes with a handoff, summaries, and requests that are too long."""

import itertools

import pytest
from support.teams import delegate, first, restarted

from teamgraph import History, Limits, ModelError, RunFailed
from teamgraph.models.tokens import request_tokens
from teamgraph.testing import call

FILLER = " word" * 150


def summarising(reply):
    """A script that also writes summaries, each with the next number."""
    numbers = itertools.count(1)

    def script(request):
        if "Summarise" in str(request.messages[0]["content"]):
            return f"Summary-{next(numbers)}."
        return reply(request) if callable(reply) else reply

    return script


def kinds(team):
    return [step.kind for step in team.thread("t").steps()]


def test_a_lead_remembers_the_thread_and_its_own_calls(stage):
    team = stage.team("team", [stage.agent("a", "A.")], delegate("a"), "One.", "Two.", "Other.")
    for task in "First", "Second":
        restarted(team).run(task, thread_id="t")
    roles = [message["role"] for message in stage.requests("team")[-1].messages]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]
    team.run("Elsewhere")
    assert "First" not in stage.told("team")


@pytest.mark.parametrize(("turns", "seen"), [(0, []), (1, [4]), (3, [2, 3, 4])])
def test_a_handoff_carries_the_last_few_turns(stage, turns, seen):
    member = stage.agent("a", lambda _: "A.")
    team = stage.around("coordinate", member, history=History(turns=turns, summary=False))
    for n in range(1, 6):
        team.run(f"Question-{n}", thread_id="t")
    assert [n for n in range(1, 5) if f"Question-{n}" in stage.told("a")] == seen


def test_older_turns_go_with_a_handoff_as_a_summary_within_a_third_of_the_window(stage):
    model = stage.model("a", summarising("A."), window=3000, context_window=3000)
    team = stage.team("team", [stage.agent("a", model=model)], summarising(first(delegate("a"))))
    for n in range(12):
        team.run(f"Question-{n:02}{FILLER}", thread_id="t")
    assert "Summary-" in stage.told("a") and "Question-10" in stage.told("a")
    assert max(request_tokens(r) for r in stage.requests("a") if r.tools) < 3000 / 3 + 400


@pytest.mark.parametrize("mode", ["coordinate", "swarm"])
@pytest.mark.parametrize("known", [True, False], ids=["window known", "window learnt"])
def test_a_long_thread_is_fitted_by_a_running_summary(stage, mode, known):
    settings = {"context_window": 1500} if known else {}
    model = stage.model("m", summarising(f"Noted.{FILLER}"), window=1500, **settings)
    team = stage.team("team", [stage.agent("a", model=model)], model=model, mode=mode)
    for n in range(12):
        assert restarted(team).run(f"Question-{n:02}{FILLER}", thread_id="t").status == "completed"
    summaries = kinds(team).count("summary")
    assert 1 < summaries < 12 and f"Summary-{summaries}." in stage.told("m")
    assert "Question-11" in stage.told("m") and "Question-00" not in stage.told("m")
    assert stage.asked("m") - stage.server.usage.requests == (0 if known else 1)
    summarised = [step.input for step in team.thread("t").steps() if step.kind == "summary"]
    assert "Question-00" in str(summarised[0]) and "Summary-1." in str(summarised[1])
    assert len(team.thread("t").messages) == 24 and team.replay("t").matches


def reader(stage, script, **settings):
    model = stage.model("a", script, window=1200, **settings)
    return stage.agent("a", model=model, tools=[stage.tool("read", FILLER)])


def test_summaries_count_as_steps_and_keep_the_task(stage):
    pages = map(str, itertools.count())
    worker = reader(
        stage, summarising(lambda _: call("read", item=next(pages))), context_window=1200
    )
    team = stage.team("team", [worker], mode="pipeline", limits=Limits(steps=14))
    assert team.run("The task itself", thread_id="t").status == "paused"
    assert stage.asked("a") == 14 and "summary" in kinds(team)
    assert all("The task itself" in str(r.messages) for r in stage.requests("a") if r.tools)


def test_a_summary_that_fails_loses_nothing(stage):
    pages, broken = iter("12345678"), [ModelError("Down")]

    def script(request):
        if not request.tools:
            return broken.pop() if broken else "Summary."
        return call("read", item=page) if (page := next(pages, None)) else "Done."

    team = stage.team("team", [reader(stage, script, context_window=1200)], mode="pipeline")
    with pytest.raises(RunFailed, match="Down"):
        team.run("Go", thread_id="t")
    assert team.run(None, thread_id="t").content == "Done." and len(stage.ran) == 8


@pytest.mark.parametrize("text", ["word " * 5000, "税务发票" * 3000], ids=["English", "Chinese"])
def test_a_huge_result_of_a_member_is_cut_to_fit_its_reader(stage, text):
    lead = stage.model("team", summarising(first(delegate("a"), then="Done.")), window=2000)
    team = stage.team("team", [stage.agent("a", text, "Short.")], model=lead)
    result = team.run("Go", thread_id="t")
    assert result.content == "Done." and result.member_responses[0].content == text
    assert "cut" in stage.told("team") and team.run("Again", thread_id="t").content == "Done."


def test_a_prompt_that_can_never_fit_fails_with_the_cause(stage):
    model = stage.model("a", summarising("A."), window=100)
    team = stage.around("route", stage.agent("a", model=model, instructions=FILLER * 3))
    with pytest.raises(RunFailed, match="no room in the 100 tokens"):
        team.run("Go")
    assert stage.asked("a") < 10


def test_a_nested_team_remembers_its_own_earlier_turns(stage):
    inner = stage.team(
        "inner", [stage.agent("a", "Private finding.")], delegate("a"), "One.", "Two."
    )
    replies = delegate("inner", "Task-1"), delegate("inner", "Task-2"), "Done."
    stage.team("team", [inner], *replies).run("Go")
    assert all(text in stage.told("inner") for text in ("Task-1", "Private finding.", "One."))
    assert "Private finding." not in stage.told("team")


def test_an_unfinished_run_is_closed_by_a_new_task(stage):
    worker = stage.agent("a", call("look"), ModelError("Down"), tools=[stage.tool("look", "7Q4")])
    team = stage.team("team", [worker], delegate("a"), "Sorry.", mode="route")
    with pytest.raises(RunFailed):
        team.run("First", thread_id="t")
    assert team.run("Second", thread_id="t").content == "Sorry."
    assert all(text in stage.told("team") for text in ("First", "7Q4", "cut off"))
