"""Steering messages, asides, replaced runs and redaction, in steps, forks and imports."""

import pytest

from teamgraph import Agent, Hooks, Team, tool
from teamgraph.debug.search import steps_with
from teamgraph.debug.timeline import Timeline
from teamgraph.testing import ScriptedModel, call


def shop(**options):
    paid = []
    pay = tool(lambda: paid.append(40) or "Paid.", name="pay", approval=True)

    def reply(request):
        if not request.tools:
            return "It waits for approval."
        has_paid = any(message["role"] == "tool" for message in request.messages)
        return "Done." if has_paid else call("pay")

    clerk = Agent("clerk", tools=[pay])
    return Team("shop", [clerk], mode="swarm", model=ScriptedModel(reply), **options), paid


@pytest.fixture
def steered():
    """Its steps are 0 the call, 1 the aside, 2 the payment and 3 the answer."""
    team, paid = shop()
    [asked] = team.run("Pay.", thread_id="t").requirements
    team.run("How long will it take?", thread_id="t", if_busy="steer")
    team.resume("t", asked.approve())
    return team, team.thread("t"), paid


def test_an_aside_and_the_message_that_it_answered_are_shown(steered):
    _, thread, _ = steered
    steps = thread.steps()
    assert [step.marks for step in steps] == [[], ["aside"], [], []]
    assert [step.index for step in steps_with(steps, "how long")] == [1, 3]
    said = [(bar.subject.text, bar.subject.step) for bar in Timeline(steps, [], 0).said]
    assert said == [("Pay.", 0), ("How long will it take?", 1)]
    assert thread.try_step(1).output["text"] == "It waits for approval."


@pytest.mark.parametrize("index", range(4))
def test_a_fork_at_each_step_of_a_steered_run_ends_and_pays_nothing_again(steered, index):
    team, thread, paid = steered
    result = team.run(None, thread_id=thread.fork(index).id)
    for asked in result.requirements:
        result = team.resume(result.thread_id, asked.reuse())
    assert (result.content, paid) == ("Done.", [40])
    has_lost_the_message = "-  How long will it take?" in thread.diff(team.thread(result.thread_id))
    assert has_lost_the_message == (index == 0)


def test_an_edited_aside_and_an_import_keep_the_conversation(steered, tmp_path):
    team, thread, _ = steered
    assert team.run(None, thread_id=thread.fork(1, output="Soon.").id).content == "Soon."
    copy = team.import_thread(thread.export(tmp_path / "t.json"), thread_id="copy")
    assert copy.messages == thread.messages and not copy.diff(thread)


def test_a_replaced_run_keeps_its_steps_and_a_fork_goes_back_to_it():
    model = ScriptedModel(lambda request: request.messages[-1]["content"].upper())
    team = Team("shop", [Agent("clerk")], mode="swarm", model=model)
    team.run("Hello.", thread_id="t")
    thread = team.thread("t")
    thread.edit(0, "Goodbye.")
    assert [step.replaced for step in thread.steps()] == [True, False]
    old = thread.fork(0)
    assert team.run(None, thread_id=old.id).content == "HELLO."
    assert "+user, since replaced:" in old.diff(thread)


def test_an_edited_output_is_redacted_before_it_is_stored(tmp_path):
    team, _ = shop(hooks=Hooks(redact=[lambda text: text.replace("4242", "####")]))
    team.resume("t", team.run("Pay.", thread_id="t").requirements[0].approve())
    for index in 0, 1:
        fork = team.thread("t").fork(index, output="Card 4242 is fine.")
        stored = fork.export(tmp_path / "t.json").read_text()
        assert "Card ####" in stored and "Card 4242" not in stored
