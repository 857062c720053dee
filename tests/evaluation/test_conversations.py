"""Threads that were edited, regenerated or steered, as cases."""

import asyncio

from support.evaluating import desk, in_turn, recorded, same

from teamgraph import Hooks, aevaluate, evaluate, tool
from teamgraph.testing import ScriptedModel, call
from teamgraph.views.stats import Selection, read_stats


def all_said(request):
    words = ("One.", "Two.", "Three.")
    return " ".join(word for word in words if word in str(request.messages[1:]))


def test_only_the_runs_that_are_left_in_the_conversation_are_made():
    team = desk(model := ScriptedModel(all_said))
    thread = recorded(team, "One.", state={"shop": 1})
    team.run("Two.", thread_id=thread.id)
    thread.edit(0, "Three.")
    model.requests.clear()
    [case] = evaluate(team, thread, same).cases
    assert (case.answer, case.result.state, len(model.requests)) == ("Three.", {"shop": 1}, 1)
    assert "Two." not in thread._repr_html_()
    assert asyncio.run(read_stats(team.storage, Selection())).total.runs == 3


async def test_a_steering_message_comes_when_it_did_or_else_after_the_answer():
    sent = []

    async def wait() -> str:
        sent.append(await team.asubmit("Two.", thread_id="t", if_busy="steer"))
        return "Waited."

    def reply(request):
        if len(request.messages) == 2:
            return call("look")
        return call("wait") if len(request.messages) == 4 else all_said(request)

    look = tool(lambda: "Looked.", name="look")
    team = desk(model := ScriptedModel(reply), look, wait)
    assert (await team.arun("One.", thread_id="t")).content == "One. Two."
    model.requests.clear()
    [case] = (await aevaluate(team, sent, same)).cases
    assert (case.task, case.scores, len(sent)) == ("One.\n\nTwo.", {"same": 1}, 1)
    assert [all_said(request) for request in model.requests] == ["One.", "One.", "One. Two."]

    [case] = (await aevaluate(desk(ScriptedModel(all_said)), sent, same)).cases
    assert [message.content for message in case.thread.messages][1:] == [
        "One.",
        "Two.",
        "One. Two.",
    ]


def test_a_message_that_was_answered_while_an_approval_waited(any_store):
    def reply(request):
        if len(request.messages) == 2 and request.tools:
            return call("pay")
        return all_said(request)

    pay = tool(lambda: "Paid.", name="pay", approval=True)
    team = desk(ScriptedModel(reply), pay, store=any_store)
    thread = recorded(team, "One.")
    team.run("Two.", thread_id=thread.id, if_busy="steer")
    team.resume(thread.id, thread.requirements[0].approve())
    [case] = evaluate(team, thread, same).cases
    assert case.thread.messages == thread.messages
    turns = asyncio.run(team.storage.db.rows("select member, status from turns"))
    assert turns == [("desk/clerk", "finished")] * 2


def test_a_redacted_call_is_found():
    def find(card: str) -> str:
        return f"Found {card}."

    hooks = Hooks(redact=[lambda text: text.replace("4242", "####")])
    team = desk(in_turn(call("find", card="4242")), find, hooks=hooks)
    assert evaluate(team, recorded(team, "Card 4242."), same).cases[0].answer == "Found ####."
