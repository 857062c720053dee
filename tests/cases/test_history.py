"""Every request is valid, and tells each agent what it needs and no more."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.teams import PATIENCE, echo, first, handoff, restarted, results_in

from teamgraph import Limits
from teamgraph.testing import call


@pytest.mark.parametrize("order", [1, -1], ids=["tool first", "handoff first"])
@pytest.mark.parametrize("guarded", [False, True])
def test_a_tool_call_beside_a_handoff_runs_and_is_passed_on(stage, order, guarded, way):
    look = stage.tool("look", "The code is 7Q4.", approval=guarded)
    a = stage.agent("a", [call("look"), handoff("b")][::order], tools=[look])
    team = stage.team("team", [a, stage.agent("b", "Thanks.")], mode="swarm")
    result = way(team, "Go", thread_id="t")
    if guarded:
        assert stage.asked("b") == 0
        result = way(restarted(team), result.requirements[0].approve(), thread_id="t")
    assert result.content == "Thanks." and stage.ran == ["look"]
    assert "The code is 7Q4." in stage.told("b")


def test_of_two_handoffs_the_first_is_taken_and_counted(stage, way):
    a = stage.agent("a", [handoff("b"), handoff("c")], "Back again.")
    b = stage.agent("b", "From b.")
    team = stage.team("team", [a, b, stage.agent("c")], mode="swarm", limits=Limits(handoffs=1))
    assert way(team, "Go", thread_id="t").content == "From b."
    assert way(team, "@a again", thread_id="t").content == "Back again."
    taken, refused = stage.results("a")
    assert "not taken" in refused.lower() and "not taken" not in taken.lower()
    assert stage.asked("c") == 0


def test_after_a_cancel_the_model_hears_what_was_done_and_what_was_cut_off(stage, setting):
    gate = stage.gate()
    tools = [stage.tool("quick", "Quick result."), stage.tool("slow", gate.hold)]
    worker = stage.agent("worker", [call("quick"), call("slow")], "Noted.", tools=tools)
    team = setting.around(worker)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(setting.run, team, "Do both")
        gate.reached()
        next(e for e in team.thread("t").events(follow=True) if e.type == "tool_completed")
        assert team.cancel("t")
        assert running.result(PATIENCE).status == "cancelled"

    assert setting.run(team, "What happened?").status == "completed"

    told = stage.told("worker")
    assert "Quick result." in told and "slow" in told and "cut off" in told.lower()
    assert sorted(stage.ran) == ["quick", "slow"]


@pytest.mark.parametrize("window", range(500, 1700, 100))
def test_calls_and_results_stay_together_in_any_window(stage, window):
    rounds = iter(range(5))

    def work(request):
        if not request.tools:
            return "A summary."
        assert len(results_in(request)) % 3 == 0
        n = next(rounds, None)
        return "Done." if n is None else [call("read", item=f"{n}.{i}") for i in range(3)]

    model = stage.model("worker", work, window=window, context_window=window)
    worker = stage.agent("worker", model=model, tools=[stage.tool("read", "word " * 70)])
    result = stage.around("route", worker).run("Read it all")
    assert result.content == "Done." and len(stage.ran) == len(set(stage.ran)) == 15
    assert stage.asked("worker") == result.usage.by_member["team/worker"].requests


@pytest.mark.parametrize("mode", ["swarm", "open_table", "pipeline"])
def test_the_next_agent_has_only_its_own_prompt_and_attributed_words(stage, mode):
    passing = {"swarm": ["I found it.", handoff("b")], "open_table": "I found it. @b"}
    replies = call("look"), passing.get(mode, "I found it.")
    a = stage.agent("a", *replies, instructions="SECRET-A", tools=[stage.tool("look")])
    b = stage.agent("b", "Done.", instructions="SECRET-B")
    stage.team("team", [a, b], mode=mode).run("@a go" if mode == "open_table" else "Go")
    system, *rest = stage.requests("b")[0].messages
    assert "SECRET-B" in system["content"] and "SECRET-A" not in stage.told("b")
    assert {message["role"] for message in rest} == {"user"}
    assert "[a] I found it." in stage.told("b")


def test_no_message_appears_twice_over_three_reloaded_swarm_turns(stage, way):
    a = stage.agent("a", "Answer-1", handoff("b", "Note-1"), "Answer-3")
    b = stage.agent("b", "Answer-2", handoff("a", "Note-2"))
    team = stage.team("team", [a, b], mode="swarm")
    for n in 1, 2, 3:
        assert way(restarted(team), f"Question-{n}", thread_id="t").content == f"Answer-{n}"
    said = ["Question-1", "Answer-1", "Question-2", "Answer-2", "Question-3", "Answer-3"]
    assert [stage.told("a").count(text) for text in said[:-1]] == [1] * 5
    assert all(stage.told("b").count(text) <= 1 for text in said)
    assert [m.content for m in team.thread("t").messages if m.content in said] == said


def test_no_message_appears_twice_in_any_mode(stage, setting):
    team = setting.around(stage.agent("worker", lambda _: "Answer."))
    for name, mode in zip(["team", "inner"], setting.modes, strict=False):
        if mode == "broadcast":
            stage.model(name, lambda _: "Merged.")  # an echo would itself repeat the question
    for n in 1, 2, 3:
        setting.run(team, f"Question-{n}")
    for name in {request.model for request in stage.server.requests}:
        assert max(stage.told(name).count(f"Question-{n}") for n in (1, 2, 3)) == 1, name
    assert all(f"Question-{n}" in stage.told("worker") for n in (1, 2, 3))
    assert not re.search(r"\[(lead|\w+_opener)\] Question", stage.told("worker"))


def test_no_later_step_shows_in_a_forks_prompts(stage, sample):
    replies = call("look", item="early"), call("look", item="late"), "Late answer.", "Later still."
    worker = stage.agent("worker", *replies, tools=[stage.tool("look")])
    team = sample.around(worker)
    sample.run(team, "First question")
    sample.run(team, "Late question")
    thread = team.thread("t")
    cut = [step for step in thread.steps() if step.member == "worker"][2]
    before = len(stage.server.requests)
    stage.model("worker", echo)

    result = sample.run(team, None, thread_id=thread.fork(cut.index).id)

    assert "look early done" in result.content
    for request in stage.server.requests[before:]:
        assert not any(late in str(request.messages) for late in ("Late", '"late', "look late"))


def test_the_start_of_each_prompt_stays_the_same_for_caching(stage, sample):
    worker = stage.agent("worker", first(call("look")), tools=[stage.tool("look")])
    team = sample.around(worker)
    sample.run(team, "One")
    sample.run(team, "Two")
    one, two, *later = stage.requests("worker")
    assert two.messages[: len(one.messages)] == one.messages
    assert all((r.messages[0], r.tools) == (one.messages[0], one.tools) for r in later)
