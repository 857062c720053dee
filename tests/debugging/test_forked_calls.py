"""A fork tells whoever decides what the original did, and runs a mended tool again."""

import pytest

from teamgraph import Agent, InvalidInput, RunContext, Team, tool
from teamgraph.testing import ScriptedModel, assert_replays, call


def paying(*calls, **guards):
    """A clerk that makes these calls to `pay` in turn, and then says what they gave."""
    paid = []

    @tool(**guards)
    def pay(ctx: RunContext, amount: int) -> str:
        """Pay."""
        paid.append(amount)
        ctx.state["paid"] = amount
        return f"Payment {len(paid)}."

    return clerk_with(pay, calls), paid


def clerk_with(function, amounts):
    def reply(request):
        since_task = []
        for message in request.messages:
            since_task = [] if message["role"] == "user" else [*since_task, message]
        results = [message["content"] for message in since_task if message["role"] == "tool"]
        if len(results) < len(amounts):
            return call("pay", amount=amounts[len(results)])
        return " ".join(results)

    clerk = Agent("clerk", tools=[function])
    return Team("shop", [clerk], mode="swarm", model=ScriptedModel(reply))


def approved(team, arguments=None):
    [asked] = team.run("Pay.", thread_id="t").requirements
    assert asked.earlier_result is None and asked.message == "clerk wants to run pay."
    with pytest.raises(InvalidInput, match="no earlier result"):
        asked.reuse()
    with pytest.raises(InvalidInput, match="not 'answer'"):
        asked.answer("Paid.")
    team.resume("t", asked.approve(arguments))
    return team.thread("t")


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("edit", [None, {"amount": 20}], ids=["as asked", "edited"])
def test_a_guarded_call_offers_the_result_that_the_original_got(index, edit):
    team, paid = paying(40, approval=True)
    original = approved(team, edit)
    fork = original.fork(index)
    [asked] = team.run(None, thread_id=fork.id).requirements
    assert "The original thread already made this call" in asked.message
    assert asked.earlier_result == original.steps()[1].output
    result = team.resume(fork.id, asked.reuse())
    assert (result.content, result.state) == (original.result.content, original.state)
    assert len(paid) == 1
    assert_replays(team, fork)


def test_another_result_can_be_given_and_the_call_is_not_made():
    team, paid = paying(40, approval=True)
    fork = approved(team).fork(0)
    [asked] = team.run(None, thread_id=fork.id).requirements
    assert team.resume(fork.id, asked.answer("Declined.")).content == "Declined."
    assert paid == [40]


def test_a_later_run_and_a_fork_of_the_fork_are_told_too():
    team, _ = paying(40, approval=True)
    fork = approved(team).fork(0, output="Shall I pay?")
    team.run(None, thread_id=fork.id)
    [later] = team.run("Yes.", thread_id=fork.id).requirements
    [deeper] = team.run(None, thread_id=fork.fork(1).id).requirements
    [again] = team.run(None, thread_id=fork.fork(0).id).requirements
    assert {asked.earlier_result for asked in (later, deeper, again)} == {"Payment 1."}


def test_a_live_guarded_tool_still_says_what_the_original_did():
    team, _ = paying(40, approval=True)
    [asked] = team.run(None, thread_id=approved(team).fork(0, live="pay").id).requirements
    assert 'already called pay, with {"amount":40}' in asked.message


def test_a_fork_of_a_waiting_thread_says_that_the_original_may_pay():
    team, _ = paying(40, approval=True)
    team.run("Pay.", thread_id="t")
    [asked] = team.run(None, thread_id=team.thread("t").fork(0).id).requirements
    assert "asked for this call too, and may have made it" in asked.message


def test_an_external_call_offers_its_earlier_result():
    team, _ = paying(40, external=True)
    [asked] = team.run("Pay.", thread_id="t").requirements
    team.resume("t", asked.answer("Wired."))
    fork = team.thread("t").fork(0)
    [asked] = team.run(None, thread_id=fork.id).requirements
    assert (asked.kind, asked.earlier_result) == ("external", "Wired.")
    assert team.resume(fork.id, asked.reuse()).content == "Wired."


def breaking(broken, *amounts):
    """`pay` raises for the first try of each amount in `broken`."""
    paid = []

    def pay(amount: int) -> str:
        """Pay."""
        if amount in broken:
            broken.remove(amount)
            raise OSError("No line.")
        paid.append(amount)
        return f"Paid {amount}."

    team = clerk_with(pay, amounts)
    team.run("Pay.", thread_id="t")
    return team, team.thread("t"), paid


def test_a_fork_at_a_failed_call_makes_that_tools_failed_calls_again_and_no_others():
    team, original, paid = breaking([1, 3], 1, 2, 3)
    assert "No line" in team.run(None, thread_id=original.fork(0).id).content
    assert team.run(None, thread_id=original.fork(1).id).content == "Paid 1. Paid 2. Paid 3."
    assert paid == [2, 1, 3]


def test_a_failed_call_that_the_original_then_made_is_not_made_a_second_time():
    team, original, paid = breaking([1], 1, 1)
    assert team.run(None, thread_id=original.fork(1).id).content == "Paid 1. Paid 1."
    assert paid == [1]


def test_steps_say_where_their_output_came_from():
    team, _ = paying(1, 2, 3, approval=lambda ctx, arguments: arguments["amount"] == 3)
    [asked] = team.run("Pay.", thread_id="t").requirements
    team.resume("t", asked.approve())
    fork = team.thread("t").fork(1, output="Typed.")
    [asked] = team.run(None, thread_id=fork.id).requirements
    team.resume(fork.id, asked.answer("Told."))
    origins = [step.origin for step in fork.steps()]
    assert origins == ["made", "edited", "made", "carried", "made", "given", "made"]
    assert [step.index for step in fork.steps() if step.copied] == [0]


def test_a_regenerated_answer_is_offered_the_result_that_the_replaced_one_got():
    team, paid = paying(40, approval=True)
    thread = approved(team)
    [asked] = thread.regenerate().requirements
    assert "since been replaced already made this call" in asked.message
    assert (team.resume("t", asked.reuse()).content, paid) == ("Payment 1.", [40])
    assert_replays(team, thread)
    other, _ = paying(50, approval=True)
    [asked] = other.replace(store=team.storage).thread("t").regenerate().requirements
    assert asked.earlier_result is None and 'called pay, with {"amount":40}' in asked.message
