"""Forks: cut anywhere, edit a step, and never repeat an effect unasked."""

import contextlib
import itertools
import sqlite3
from collections import Counter

import pytest
from support.office import TASK, finish, office
from support.teams import MODES, first

from teamgraph import File, Hooks, InvalidInput, Limits, StaleDecision
from teamgraph.testing import assert_replays, call
from teamgraph.views.terminal_text import requirement_text


@pytest.mark.parametrize("mode", MODES)
def test_a_fork_at_every_step_comes_to_the_same_answer(mode):
    lines = []
    team = office(mode, lines.append)
    expected, parent = finish(team, TASK), team.thread("t")
    steps = [step.to_dict() for step in parent.steps()]
    for index in range(len(steps)):
        lines.clear()
        fork = parent.fork(index)
        assert (fork.parent, fork.status, fork.usage.requests) == ("t", "interrupted", 0)
        copied = {step.key for step in fork.steps()}
        assert copied <= {step["key"] for step in steps[:index]}

        result = finish(team, None, fork.id)
        assert (result.content, result.state) == (expected.content, expected.state)
        left = [step for step in steps if step["key"] not in copied]
        wanted = Counter(step["name"] if step["kind"] == "tool" else "model" for step in left)
        assert Counter(line.split()[0] for line in lines) == +Counter(
            model=wanted["model"], pay=wanted["pay"]
        )
        assert result.usage.requests == wanted["model"]
    assert_replays(team, fork)
    assert [step.to_dict() for step in parent.steps()] == steps


def test_a_fork_works_on_either_store(any_store):
    team = office("tasks", lambda line: None, any_store)
    expected = finish(team, TASK)
    assert finish(team, None, team.thread("t").fork(5).id).content == expected.content


def test_a_guarded_call_asks_again_under_a_new_id(stage, shop, refunded):
    (old,) = refunded.decisions
    fork = refunded.fork(4)
    assert (fork.requirements, stage.ran) == ([], ["look_up:17", "refund:17"])
    (new,) = shop.run(None, thread_id=fork.id).requirements
    assert new.kind == "approval" and new.id != old["id"]
    with pytest.raises(StaleDecision):
        shop.resume(fork.id, {"id": old["id"], "action": "approve"})
    assert stage.ran.count("refund:17") == 1
    assert shop.resume(fork.id, new.approve()).status == "completed"
    assert stage.ran.count("refund:17") == 2


def test_a_fork_of_a_paused_thread_leaves_its_requirement_with_it(stage, shop):
    (own,) = shop.run("Refund order 17.", thread_id="t", user_id="u").requirements
    fork = shop.thread("t").fork(-1)
    (other,) = shop.run(None, thread_id=fork.id).requirements
    with pytest.raises(StaleDecision):
        shop.resume("t", other.approve())
    assert shop.thread("t").requirements == [own] and fork.user_id == "u"


@pytest.mark.parametrize(("live", "runs"), [((), 1), ("look_up", 2), (["clerk"], 2), ("lead", 1)])
def test_a_plain_call_takes_its_recorded_result_unless_live(stage, shop, refunded, live, runs):
    shop.run(None, thread_id=refunded.fork(0, live=live).id)
    assert stage.ran.count("look_up:17") == runs
    assert stage.results("clerk") == ["look_up 17 done"]


def counting(stage, *names):
    numbers = itertools.count(1)
    tools = [stage.tool(name, lambda: next(numbers)) for name in set(names)]

    def reply(request):
        results = [message["content"] for message in request.messages if message["role"] == "tool"]
        return call(names[len(results)]) if len(results) < len(names) else " ".join(results)

    team = stage.team("team", [stage.agent("a", reply, tools=tools)], mode="swarm")
    return team, team.thread(team.run("Count.").thread_id)


def test_repeated_calls_take_their_results_in_order(stage):
    team, parent = counting(stage, "next", "next", "next")
    for index in 0, 2, 5:
        assert team.run(None, thread_id=parent.fork(index).id).content == "1 2 3"
    assert len(stage.ran) == 3


def test_a_fork_of_a_fork_repeats_nothing_that_either_ancestor_did(stage):
    team, parent = counting(stage, "next", "other", "next")
    child = parent.fork(0)
    team.run(None, thread_id=child.id, limits=Limits(steps=1))
    grandchild = child.fork(0)
    assert team.run(None, thread_id=grandchild.id, limits=Limits()).content == "1 2 3"
    grandchild = child.fork(0, live="next")
    assert team.run(None, thread_id=grandchild.id, limits=Limits()).content == "4 2 5"


def test_a_call_that_was_cut_off_in_the_parent_is_uncertain_in_every_fork(stage):
    gate = stage.gate()
    member = stage.agent(
        "a", first(call("slow")), tools=[stage.tool("slow", gate.hold, timeout=0.01)]
    )
    team = stage.team("team", [member], mode="swarm")
    team.run("Go.", thread_id="t")
    child = team.thread("t").fork(0)
    assert team.run(None, thread_id=child.id).requirements[0].kind == "uncertain"
    assert team.run(None, thread_id=child.fork(0).id).requirements[0].kind == "uncertain"
    assert stage.ran == ["slow"]


def test_an_edited_result_stands_in_and_the_tool_does_not_run(stage, shop, refunded):
    fork = refunded.fork(4, output={"refunded": False})
    assert shop.run(None, thread_id=fork.id).content == '{"refunded":false}'
    assert stage.ran == ["look_up:17", "refund:17"]
    assert_replays(shop, fork)


@pytest.mark.parametrize(
    "output",
    [
        call("look_up", item="18"),
        ["Let me see.", call("look_up", item="18")],
        {"calls": [{"name": "look_up", "arguments": {"item": "18"}}]},
    ],
)
def test_an_edited_reply_may_make_a_new_call_which_asks_and_then_runs(
    stage, shop, refunded, output
):
    fork = refunded.fork(1, output=output)
    (asked,) = shop.run(None, thread_id=fork.id).requirements
    assert (asked.kind, asked.arguments, stage.ran[2:]) == ("approval", {"item": "18"}, [])
    assert 'already called look_up, with {"item":"17"}' in asked.message
    assert 'already called look_up, with {"item":"17"}' in requirement_text(asked)
    shop.resume(fork.id, asked.approve())
    assert stage.ran[2:] == ["look_up:18"] and stage.results("clerk") == ["look_up 18 done"]
    assert_replays(shop, fork)


def paying(stage, **guards):
    """A team that pays for the item that its task names, and its thread that paid for `a`."""

    def reply(request):
        last = request.messages[-1]
        return last["content"] if last["role"] == "tool" else call("pay", item=last["content"])

    numbers = itertools.count(1)
    tools = [stage.tool("pay", lambda: next(numbers), **guards), stage.tool("other")]
    team = stage.team("team", [stage.agent("clerk", reply, tools=tools)], mode="swarm")
    return team, team.thread(team.run("a").thread_id)


@pytest.mark.parametrize(
    ("guards", "live"), [({"idempotent": True}, ()), ({}, "pay"), ({}, "clerk")], ids=str
)
def test_other_arguments_do_not_ask_if_the_tool_is_idempotent_or_live(stage, guards, live):
    team, parent = paying(stage, **guards)
    fork = parent.fork(0, output=call("pay", item="b"), live=live)
    assert team.run(None, thread_id=fork.id).content == "2"


def test_a_tool_that_the_parent_did_not_call_after_the_cut_runs_unasked(stage):
    team, parent = paying(stage)
    for index, made in (0, call("other")), (2, call("pay", item="b")):
        assert team.run(None, thread_id=parent.fork(index, output=made).id).status == "completed"
    assert stage.ran == ["pay:a", "other", "pay:b"]


def test_a_fork_of_a_fork_asks_about_a_call_that_only_the_first_thread_made(stage):
    team, parent = paying(stage)
    child = parent.fork(0, output="Nothing to pay.")
    team.run(None, thread_id=child.id)
    team.run("c", thread_id=child.id)
    grandchild = child.fork(0, output=call("pay", item="b"))
    (asked,) = team.run(None, thread_id=grandchild.id).requirements
    assert '{"item":"a"}' in asked.message and '{"item":"c"}' in asked.message
    assert "rejected" in team.resume(grandchild.id, asked.reject()).content
    assert team.run(None, thread_id=child.fork(0, output=call("pay", item="a")).id).content == "1"
    assert stage.ran == ["pay:a", "pay:c"]


def test_later_runs_of_a_fork_run_their_tools(stage):
    team, parent = paying(stage)
    fork = parent.fork(0)
    answers = [team.run(task, thread_id=fork.id).content for task in (None, "a", "b")]
    assert answers == ["1", "2", "3"]
    assert_replays(team, fork)


def test_a_fork_of_format_1_asks_too(stage):
    team, parent = paying(stage)
    fork = parent.fork(0, output=call("pay", item="b"))
    with contextlib.closing(sqlite3.connect(stage.store)) as db, db:
        db.execute(
            "update journal set body = json_remove(body, '$.called', '$.live')"
            " where kind = 'forked'"
        )
    (asked,) = team.run(None, thread_id=fork.id).requirements
    assert '{"item":"a"}' in asked.message and stage.ran == ["pay:a"]


def test_an_edited_reply_cannot_skip_an_approval(stage, shop, refunded):
    fork = refunded.fork(3, output=refunded.steps()[3].output)
    assert shop.run(None, thread_id=fork.id).requirements[0].tool == "refund"
    assert stage.ran.count("refund:17") == 1


def test_an_edit_deep_inside_reaches_the_answer(stage, sample):
    team = sample.around(stage.agent("a", "The old words."))
    sample.run(team, "Go.")
    (step,) = (step for step in team.thread("t").steps() if step.member == "a")
    fork = team.thread("t").fork(step.index, output="The new words.")
    content = sample.run(team, None, thread_id=fork.id).content
    assert "The new words." in content and "old" not in content


def test_a_hook_can_be_edited_or_made_to_pass(stage):
    hooks = Hooks(post=[lambda ctx, text: "Hidden."])
    team = stage.team("team", [stage.agent("a", "Hi.")], mode="swarm", hooks=hooks)
    thread = team.thread(team.run("Go.").thread_id)
    for output, content in ("Other.", "Other."), (None, "Hi."):
        assert team.run(None, thread_id=thread.fork(1, output=output).id).content == content


def test_a_fork_goes_on_with_todays_prompts_and_replays_loosely(stage, shop, refunded):
    today = shop.replace(members=[shop.members[0].replace(instructions="Be stern.")])
    fork = today.thread("t").fork(5)
    today.run(None, thread_id=fork.id)
    assert "Be stern." in stage.told("clerk")
    assert "Be kind." in fork.steps()[3].input["messages"][0]["content"]
    assert not today.replay(fork).matches and today.replay(fork, strict=False).matches


def test_copied_steps_count_toward_limits_but_not_usage(stage, shop, refunded):
    fork = refunded.fork(5)
    result = shop.run(None, thread_id=fork.id, limits=Limits(steps=4))
    (limit,) = result.requirements
    assert (limit.kind, limit.arguments["spent"]) == ("limit", 4)
    assert result.usage.requests == fork.usage.requests == 1
    assert list(fork.usage.by_member) == ["shop/clerk"]


def test_a_fork_holds_nothing_of_later_runs_and_outlives_its_parent(stage, tmp_path):
    stage.compares_usage = False
    team = stage.team("team", [stage.agent("a", lambda request: "Seen.")], mode="swarm")
    for name in "early", "late":
        files = [File(f"The {name} file.".encode(), "note.txt")]
        team.run(f"The {name} task.", thread_id="t", files=files, state={name: True})
    fork = team.thread("t").fork(0)
    team.thread("t").delete()
    assert team.run(None, thread_id=fork.id).state == {"early": True}
    exported = fork.export(tmp_path / "fork.json").read_text()
    assert "The early file." in exported and "The late" not in exported


@pytest.mark.parametrize(
    ("index", "options", "words"),
    [
        (7, {}, "no step 7. Its steps are 0 to 6"),
        ("1", {}, "no step '1'"),
        (True, {}, "no step True"),
        (0, {"thread_id": "t"}, "already a thread 't'"),
        (0, {"live": "lookup"}, "Did you mean 'look_up'"),
        (0, {"output": " "}, "needs some text or a call"),
        (0, {"output": None}, "needs some text or a call"),
        (0, {"output": {"calls": ["refund"]}}, 'Each of "calls"'),
        (0, {"output": {"calls": [{"name": 1}]}}, 'Each of "calls"'),
    ],
)
def test_a_fork_that_cannot_be_made_leaves_nothing(shop, refunded, index, options, words):
    with pytest.raises(InvalidInput, match=words):
        refunded.fork(index, **options)
    assert shop.threads() == [refunded] and refunded.status == "completed"
