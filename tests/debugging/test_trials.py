"""A model step, tried again with other instructions or another model."""

import pytest

from teamgraph import Agent, File, InvalidInput, ModelError, Team
from teamgraph.testing import ScriptedModel, call


def recording(reply):
    requests = []

    def record(request):
        requests.append(request)
        return reply

    return ScriptedModel(record), requests


def test_other_instructions_change_only_those_and_nothing_runs_or_is_stored(
    stage, shop, refunded, tmp_path
):
    stage.compares_usage = False
    before, step = refunded.export(tmp_path / "a.json").read_bytes(), refunded.steps()[3]
    assert step.instructions == "Be brief.\nBe kind."
    trial = refunded.try_step(3, instructions="Be stern.")
    sent = stage.requests("clerk")[-1].body
    old, *rest = step.input["messages"]
    assert sent["messages"][0]["content"] == old["content"].replace(step.instructions, "Be stern.")
    assert trial.input["messages"][1:] == rest and trial.input["tools"] == step.input["tools"]
    assert [made["name"] for made in trial.output["calls"]] == ["refund"]
    assert (trial.diff, trial.model, trial.usage.requests) == ("", step.name, 1)
    assert stage.ran == ["look_up:17", "refund:17"] and shop.threads() == [refunded]
    assert refunded.export(tmp_path / "b.json").read_bytes() == before


def test_another_model_gets_the_same_request_and_a_fork_goes_on_with_its_reply(shop, refunded):
    other, requests = recording("No refund.")
    trial = refunded.try_step(3, model=other)
    assert requests[0].messages == trial.input["messages"] == trial.step.input["messages"]
    assert '--> refund {"item": "17"}\n+No refund.' in trial.diff
    assert (
        shop.run(None, thread_id=refunded.fork(3, output=trial.output).id).content == "No refund."
    )


def test_files_a_schema_and_a_plan_are_sent_as_they_were():
    model = ScriptedModel(["1. Look.", '{"value": 3}'])
    team = Team("t", [Agent("a", reasoning=True)], mode="pipeline", model=model)
    schema = {"type": "object", "properties": {"value": {"type": "integer"}}}
    team.run("Count.", thread_id="t", files=[File(b"1, 2, 3", "a.txt")], output_schema=schema)
    other, requests = recording("Other.")
    plan, reply = (team.thread("t").try_step(index, model=other) for index in (0, 1))
    assert (plan.output, reply.output["text"]) == ("Other.", "Other.")
    assert (plan.input, reply.input) == (plan.step.input, reply.step.input)
    assert "schema" in reply.input and b"1, 2, 3" in requests[1].files.values()


def test_instructions_that_changed_in_the_conversation_are_replaced_where_they_stand():
    moods = iter(["Be calm.", "Be loud."])
    agent = Agent("a", instructions=lambda ctx: next(moods))
    team = Team("t", [agent], mode="swarm", model=recording("Hi.")[0])
    for task in "One.", "Two.":
        team.run(task, thread_id="t")
    trial = team.thread("t").try_step(1, instructions="Be sad.")
    assert trial.step.instructions == "Be loud."
    assert str(trial.input) == str(trial.step.input).replace("Be loud.", "Be sad.")


def test_a_guest_is_asked_through_its_own_model():
    team = Team("t", [Agent("a")], model=ScriptedModel([call("nothing")]))
    team.submit("@lawyer Well?", thread_id="t")
    team.cancel("t")
    team.thread("t").invite(Agent("lawyer", model=ScriptedModel(["Yes.", "No."])))
    team.run("@lawyer Well?", thread_id="t")
    assert team.thread("t").try_step(0).output["text"] == "No."


def test_what_cannot_be_tried_says_why(refunded):
    with pytest.raises(InvalidInput, match="Step 2 is a tool step"):
        refunded.try_step(2)
    with pytest.raises(InvalidInput, match="no step 7"):
        refunded.try_step(7)
    with pytest.raises(InvalidInput, match="is text, not list"):
        refunded.try_step(0, instructions=["Hi."])
    with pytest.raises(ModelError, match="Down"):
        refunded.try_step(0, model=ScriptedModel([RuntimeError("Down")]))


def test_a_model_that_cannot_take_a_picture_is_told_its_name():
    team = Team("t", [Agent("a")], mode="pipeline", model=ScriptedModel(["A dot."]))
    team.run("Look.", thread_id="t", files=[File(b"\x89PNG\r\n\x1a\n\xff\x00", "dot.png")])
    blind, requests = recording("I cannot see it.")
    blind.accepts = lambda media_type, by_url=False: False
    trial = team.thread("t").try_step(0, model=blind)
    assert "'type': 'file'" in str(trial.step.input) and "'type': 'file'" not in str(trial.input)
    assert "dot.png" in str(requests[0].messages)
