"""Replies that must not be taken as they are."""

import itertools

import pytest
from support.teams import delegate, first

from teamgraph import Agent, Pipeline, RunFailed, Team
from teamgraph.testing import ScriptedModel, call


def reviewed(verdict):
    lead = ScriptedModel([verdict, delegate("a", "Mend the sum."), "OK"])
    writer = Agent("a", model=ScriptedModel(["Wrong.", "Right."]))
    return Team("t", [writer], mode=Pipeline(review=True), model=lead).run("Go").content


@pytest.mark.parametrize(
    "verdict",
    ["OK", "ok.", "**OK**", "Looks good to me!", "OK. Approved.", "OK ✅", "It is all good 👍"],
)
def test_a_plain_pass_passes(verdict):
    assert reviewed(verdict) == "Wrong."


@pytest.mark.parametrize(
    "verdict",
    ["Good start, but the sum is wrong.", "OK, but add a title", "Not OK", "OK?", "Pass: no", "好"],
)
def test_any_other_review_does_not(verdict):
    assert reviewed(verdict) == "Right."


@pytest.mark.parametrize(
    "verdict", ["OK ❌", "👎 good", "~~OK~~", "OK :(", "OK\uff1f", "Is this OK", "**Is all good**"]
)
def test_a_sign_or_a_question_is_no_pass(verdict):
    assert reviewed(verdict) == "Right."


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "look", "arguments": {"item": "x"}}',
        '{\n  "name": "look",\n  "parameters": {}\n}',
        '[{"type": "function", "function": {"name": "look", "arguments": "{}"}}]',
        '<tool_call>\n{"name": "look", "arguments": {}}\n</tool_call>',
        'Let me see. <tool_call>[{"name": "look", "arguments": {}}]</tool_call>',
        'I will look.\n{"tool": "look", "args": {}}',
        '```json\n{"name": "look", "arguments": {}}\n```',
        '<function=look>{"item": "x"}</function>',
        '<invoke name="look"><parameter name="item">x</parameter></invoke>',
        '[TOOL_CALLS]look[ARGS]{"item": "x"}',
        'look(item="x")',
        '{"arguments": {"item": "x"}, "name": "look"}',
        '{"args": {"ids": [1], "name": "Ann"}, "id": "c1", "tool": "look"}',
        '[{"function": {"arguments": "{}", "name": "look"}, "type": "function"}]',
        'So: <tool_call>{"arguments": {"item": "' + "long " * 40 + '"}, "name": "look"}',
    ],
)
def test_a_call_that_is_written_as_text_is_asked_for_again(stage, text):
    worker = stage.agent("a", text, call("look"), "Found.", tools=[stage.tool("look")])
    team = stage.around("route", worker)
    assert team.run("Go", thread_id="t").content == "Found." and stage.ran == ["look"]
    assert team.replay("t").matches


@pytest.mark.parametrize(
    "text",
    [
        'Call it like this:\n```json\n{"name": "look", "arguments": {}}\n```',
        'Models write `<tool_call>{"name": "look"}</tool_call>` for that.',
        '{"name": "look", "price": 3}',
        '{"name": "other", "arguments": {}}',
        '{"arguments": {"a": 1, "name": "look"}, "name": "other"}',
        "look (it is on the left)",
        "I had a look(ish) at the report.",
    ],
)
def test_an_answer_that_only_resembles_a_call_stands(stage, text):
    worker = stage.agent("a", text, tools=[stage.tool("look")])
    assert stage.around("route", worker).run("Go").content == text


def test_a_model_that_will_only_write_its_calls_fails(stage):
    worker = stage.agent("a", lambda _: "look()", tools=[stage.tool("look")])
    with pytest.raises(RunFailed, match="as text"):
        stage.around("route", worker).run("Go")


def test_a_model_that_says_nothing_is_prompted(stage):
    def reply(request):
        if "empty again" in str(request.messages[-1]):
            return "Found."
        return "" if len(request.messages) > 2 else call("look")

    team = stage.around("route", stage.agent("a", reply, tools=[stage.tool("look")]))
    assert team.run("Go", thread_id="t").content == "Found."
    assert team.replay("t").matches


@pytest.mark.parametrize("items", ["x", "xy"], ids=["one call", "two in turn"])
def test_a_turn_that_goes_in_circles_is_stopped(stage, items):
    cycle = itertools.cycle(items)
    worker = stage.agent("a", lambda _: call("look", item=next(cycle)), tools=[stage.tool("look")])
    team = stage.around("route", worker)
    result = team.run("Go", thread_id="t")
    assert result.status == "stopped" and "repeating" in result.stop_reason
    assert len(stage.ran) == 4 + len(items)
    assert team.replay("t").matches

    [response] = stage.around("coordinate", worker, name="led").run("Go").member_responses
    assert response.status == "partial" and "repeating" in stage.told("led")


def test_a_call_whose_result_changes_may_be_repeated(stage):
    ticks = itertools.count()

    def poll(request):
        return "Ready." if request.messages[-1]["content"] == "9" else call("look")

    worker = stage.agent("a", poll, tools=[stage.tool("look", ticks.__next__)])
    assert stage.team("team", [worker], first(delegate("a"))).run("Go").content == "Ready."


def test_empty_replies_are_retried_and_then_fail(stage, sample):
    team = sample.around(stage.agent("a", lambda _: " \n"))
    if sample.lead_reads:
        assert "empty" in sample.run(team, "Go").content
    else:
        with pytest.raises(RunFailed, match="empty"):
            sample.run(team, "Go")
    assert 1 < stage.asked("a") <= 4


def test_one_empty_reply_is_forgiven(stage, way):
    result = way(stage.around("route", stage.agent("a", "", "Here.")), "Go")
    assert result.content == "Here."
    stage.check_usage(result.usage)
