"""Every request is valid, and tells each agent what it needs and no more."""

import re

import pytest
from support.teams import echo, handoff, restarted, results_in

from teamgraph.testing import call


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
