"""`steps()` and `diff`."""

import json

import pytest
from support.teams import approve_all, delegate, first, restarted

from teamgraph import History, Hooks, RunFailed, Usage
from teamgraph.testing import call


def as_set(inputs):
    return sorted(json.dumps(one, sort_keys=True) for one in inputs)


def check_against_the_server(thread, server):
    steps = [step for step in thread.steps() if step.kind in ("model", "summary", "reasoning")]
    received = [{"messages": r.body["messages"], "tools": r.tools} for r in server.requests]
    assert as_set(step.input for step in steps) == as_set(received)
    assert sum((step.usage for step in steps), Usage()).total_tokens == server.usage.total_tokens


def test_each_input_is_what_the_server_received(stage, sample):
    tools = [stage.tool("look"), stage.tool("pay", approval=True)]
    team = sample.around(stage.agent("a", first(call("look"), call("pay")), tools=tools))
    for task in "One.", "Two.":
        paused = sample.run(team, task)
        sample.run(team, paused.requirements[0].approve({"item": "edited"}))
    check_against_the_server(restarted(team).thread("t"), stage.server)


def test_inputs_stay_exact_through_summaries_plans_memory_and_clipping(stage):
    def reply(request):
        if not request.tools:
            return "In short: much was read."
        done = sum(message["role"] == "tool" for message in request.messages)
        has_summary = "work so far" in str(request.messages)
        return "Read. " * 900 if has_summary or done > 3 else call("read", item=str(done))

    member = stage.agent(
        "a",
        model=stage.model("a", reply, context_window=2000),
        tools=[stage.tool("read", "A long page. " * 600)],
        reasoning=True,
        memory=True,
    )
    team = stage.team("team", [member], first(delegate("a")), history=History(turns=1))
    team.memories().add("The sky is green.", agent="a")
    for number in range(4):
        team.run(f"Read book {number}.", thread_id="t")
    thread = team.thread("t")
    assert {"summary", "reasoning", "memory"} <= {step.kind for step in thread.steps()}
    assert "cut to fit" in str([step.input for step in thread.steps()])
    check_against_the_server(thread, stage.server)
    assert team.replay(thread).matches


def test_one_timeline_runs_across_members(refunded):
    steps = refunded.steps()
    assert [(step.index, step.kind, step.member) for step in steps] == [
        (0, "model", "lead"),
        (1, "model", "clerk"),
        (2, "tool", "clerk"),
        (3, "model", "clerk"),
        (4, "tool", "clerk"),
        (5, "model", "clerk"),
        (6, "model", "lead"),
    ]
    refund = steps[4]
    assert (refund.name, refund.path) == ("refund", ("shop", "clerk"))
    assert (refund.input, refund.output) == ({"item": "17"}, "refund 17 done")
    assert steps[3].output["calls"][0]["arguments"] == {"item": "17"}
    assert {step.run_id for step in steps} == {refunded.result.run_id}
    assert [step.started_at for step in steps] == sorted(step.started_at for step in steps)
    assert json.loads(json.dumps(refund.to_dict()))["output"] == "refund 17 done"


def test_changing_what_a_step_shows_changes_no_record(shop, refunded):
    before = json.dumps([step.to_dict() for step in refunded.steps()])
    steps = refunded.steps()
    steps[1].input["messages"][1]["content"] = steps[2].input["item"] = "changed"
    steps[1].output["calls"][0]["arguments"]["item"] = "changed"
    assert json.dumps([step.to_dict() for step in refunded.steps()]) == before


def test_hooks_and_failures_are_steps(stage):
    def shout(ctx, task):
        return task.upper()

    member = stage.agent("a", RuntimeError("down"), "Fine.")
    team = stage.team("team", [member], mode="pipeline", hooks=Hooks(pre=[shout]))
    with pytest.raises(RunFailed):
        team.run("hello", thread_id="t")
    hook, failed = team.thread("t").steps()
    assert (hook.kind, hook.name, hook.input, hook.output) == ("hook", "shout", "hello", "HELLO")
    assert failed.output is None and "down" in failed.error

    team.run(None, thread_id="t")
    _, retried = team.thread("t").steps()
    assert (retried.error, retried.output["text"]) == (None, "Fine.")


def test_a_diff_shows_where_two_threads_part(shop, refunded):
    shop.resume("same", *approve_all(shop.run("Refund order 17.", thread_id="same")))
    assert refunded.diff(shop.thread("same")) == ""

    fork = refunded.fork(4, output="Refused by the bank.", thread_id="fork")
    shop.run(None, thread_id="fork")
    lines = refunded.diff(fork).splitlines()
    assert lines[:2] == ["--- t", "+++ fork"]
    assert ' shop/clerk: tool refund {"item": "17"}' in lines
    changed = {line for line in lines[2:] if line[0] in "+-"}
    assert changed == {"-  refund 17 done", "+  Refused by the bank."}


def test_a_diff_shows_other_tasks_and_unseen_characters_as_text(stage):
    team = stage.team("team", [stage.agent("a", "Yes.", "Yes.\x1b[2J\r")], mode="pipeline")
    one, other = (team.thread(team.run(task).thread_id) for task in ("Is it?", "Isn't it?"))
    changed = [line for line in one.diff(other).splitlines()[2:] if line[0] in "+-"]
    assert changed == ["-  Is it?", "+  Isn't it?", "-  Yes.", r"+  Yes.\x1b[2J\r"]


def test_a_diff_does_not_depend_on_who_was_quicker(stage):
    gates = {}

    def answer(name):
        def reply(request):
            slow, gate = gates["now"]
            return gate.hold(name) if name == slow else name

        return stage.agent(name, first(call("look"), then=reply), tools=[stage.tool("look")])

    team = stage.team("team", [answer("a"), answer("b")], lambda _: "Both.", mode="broadcast")
    for slow in "ab":
        gates["now"] = slow, (gate := stage.gate())
        for event in team.stream("Go.", thread_id=slow, events="team"):
            if event.type == "member_completed":
                gate.open()
    assert team.thread("a").diff(team.thread("b")) == ""
