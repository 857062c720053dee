"""`thread.edit` and `thread.regenerate`."""

import threading

import pytest
from support.teams import MODES, Gate, approve_all, first, handoff, restarted, text_of

from teamgraph import Agent, File, InvalidInput, RunContext, StaleDecision, Team, ThreadBusy, tool
from teamgraph.testing import ScriptedModel, assert_replays, call


def told(request):
    return [text_of(message) for message in request.messages[1:]]


def said(thread):
    return [message.content for message in thread.messages]


def chat(script=None, store=None, **options):
    count = iter(range(1, 99))
    model = ScriptedModel(script or (lambda request: f"answer {next(count)}"))
    return Team("chat", [Agent("a", **options)], mode="swarm", model=model, store=store)


def after(team, *messages, **options):
    for message in messages:
        team.run(message, thread_id="t", **options)
    return team.thread("t")


def test_an_edit_drops_that_message_and_all_after_it(any_store):
    team = chat(store=any_store)
    after(team, "one", "two", "three", user_id="u")
    thread = restarted(team).thread("t")
    result = thread.edit(2, "TWO")
    assert (result.content, result.thread_id) == ("answer 4", "t")
    assert said(thread) == ["one", "answer 1", "TWO", "answer 4"]
    team.run("four", thread_id="t", user_id="u")
    assert told(team.model.requests[-1]) == ["one", "answer 1", "TWO", "answer 4", "four"]
    assert [step.input["messages"] for step in thread.steps()] == [
        r.messages for r in team.model.requests
    ]
    assert thread.usage.requests == 5
    assert (team.threads(search="TWO"), team.threads(search="three")) == ([thread], [])
    assert_replays(team, thread)


def test_regenerate_runs_the_last_message_again_with_its_files_and_schema():
    def names(ctx: RunContext):
        """List."""
        return [file.name for file in ctx.files]

    team = chat(first(call("names")), tools=[names])
    thread = after(
        team, "one", files=[File(b"x", "x.txt")], output_schema=list[str], metadata={"a": 1}
    )
    for _ in range(2):
        result = thread.regenerate()
        assert (result.output, result.metadata) == (["x.txt"], {"a": 1})
    assert said(thread) == ["one", '["x.txt"]']


def test_a_dropped_messages_files_are_gone_from_the_conversation():
    team = chat()
    thread = after(team, "one")
    after(team, "two", files=[File(b"the secret plan", "plan.txt")])
    thread.edit(0, "ONE")
    assert team.model.requests[-1].messages[1:] == [{"role": "user", "content": "ONE"}]
    assert team.thread("t").row.title == "ONE"
    assert_replays(team, thread)


@pytest.mark.parametrize("mode", MODES)
def test_models_are_told_of_tools_that_had_already_acted(stage, mode):
    script = iter([call("send", item="invoice"), "Sent.", "Kept.", "Kept again."])
    worker = stage.agent("worker", lambda _: next(script), tools=[stage.tool("send")])
    team = stage.around("route", stage.around(mode, worker, name="inner"))
    thread = after(team, "Mail the first text")
    thread.edit(0, "Mail the second text")
    thread.regenerate()
    assert 'worker used send {"item":"invoice"}] send invoice done' in stage.told("worker")
    assert "first text" not in stage.told("worker") and stage.ran == ["send:invoice"]
    assert_replays(team, thread)


def test_an_edit_voids_what_waits_and_an_approval_is_not_spent_twice():
    paid = []

    @tool(approval=True)
    def pay():
        """Pay."""
        paid.append(1)

    team = chat(first(call("pay")), tools=[pay])
    paused = team.run("Pay", thread_id="t")
    edited = team.thread("t").edit(0, "Pay now")
    with pytest.raises(StaleDecision):
        team.resume("t", approve_all(paused))
    team.resume("t", approve_all(edited))
    assert (team.thread("t").regenerate().status, paid) == ("paused", [1])


def test_an_answer_to_a_question_can_be_edited():
    team = chat([handoff("user", "Which?"), "Red it is.", "Blue it is.", "Blue, then."])
    thread = after(team, "Paint", "red")
    thread.edit(2, "blue")
    thread.regenerate()
    assert said(thread) == ["Paint", "Which?", "blue", "Blue, then."]
    assert told(team.model.requests[-1]) == ["Paint", "Which?", "blue"]
    assert_replays(team, thread)


def test_a_repeated_edit_runs_once():
    thread = after(chat(), "one")
    assert thread.edit(0, "ONE", run_id="e") == thread.edit(0, "ONE", run_id="e")
    assert thread.regenerate(run_id="r") == thread.regenerate(run_id="r")
    assert said(thread) == ["ONE", "answer 3"]


def test_an_edited_thread_survives_an_export(tmp_path):
    thread = after(chat(), "one", "two")
    thread.edit(-2, "TWO")
    assert said(chat().import_thread(thread.export(tmp_path / "t.json"))) == said(thread)


@pytest.mark.parametrize(
    ("index", "text", "message"),
    [
        (1, "x", "is an answer"),
        (2, "x", "no message 2"),
        ("0", "x", "index"),
        (0, " ", "empty"),
        (0, None, "new text"),
    ],
)
def test_a_bad_edit_changes_nothing(index, text, message):
    thread = after(chat(), "one")
    with pytest.raises(InvalidInput, match=message):
        thread.edit(index, text)
    assert said(thread) == ["one", "answer 1"]


def test_a_running_thread_cannot_be_edited():
    gate = Gate()
    team = chat([call("hold"), "Done."], tools=[tool(gate.hold)])
    running = threading.Thread(target=after, args=(team, "one"))
    running.start()
    gate.reached()
    with pytest.raises(ThreadBusy):
        team.thread("t").regenerate()
    gate.open()
    running.join()
