"""A guard that would guard nothing is refused, or at least reported."""

import functools
from types import SimpleNamespace

import pytest

from teamgraph import Agent, DefinitionError, Rules, Team, tool
from teamgraph.testing import ScriptedModel, call


def refund(order: int = 1) -> str:
    return "Refunded."


def look_up() -> str:
    return "Found."


BILLING = Agent("billing", tools=[refund], rules=Rules(ask=["refund"]))
DESK = Team("desk", [BILLING], mode="swarm", model=ScriptedModel([]))


def run(tools, rules=None, team_rules=None, name="a"):
    model = ScriptedModel([call("refund"), "Done."])
    agent = Agent(name, tools=tools, rules=rules, model=model)
    return Team("team", lambda ctx: [agent], mode="pipeline", rules=team_rules).run("Go")


@pytest.mark.parametrize("member", [BILLING, DESK], ids=repr)
@pytest.mark.parametrize(
    "given",
    [
        lambda member: member,
        lambda member: [look_up, [member]],
        lambda member: [SimpleNamespace(tools=[member])],
        lambda member: [tool(member)],
        lambda member: lambda ctx: [member],
    ],
    ids=["bare", "nested", "toolkit", "tool", "function"],
)
def test_an_agent_or_team_is_not_a_tool(member, given):
    with pytest.raises(DefinitionError, match="`members`"):
        run(given(member))


@pytest.mark.parametrize(
    "source",
    [
        SimpleNamespace(tools=[refund], rules=Rules(ask=["refund"])),
        SimpleNamespace(tools=[refund], requires_confirmation_tools=["refund"]),
        functools.partial(tool(refund, approval=True), order=2),
        functools.wraps(tool(refund, category="payment"))(lambda order: 0),
    ],
    ids=["rules", "another framework", "partial", "decorator"],
)
def test_an_object_whose_guards_would_be_dropped_is_refused(source):
    with pytest.raises(DefinitionError, match="guard"):
        Agent("a", tools=[source])


def test_a_rule_cannot_name_an_agent():
    with pytest.raises(DefinitionError, match="billing"):
        Rules(never=[BILLING])


@pytest.mark.parametrize("level", ["rules", "team_rules"])
@pytest.mark.parametrize("name", ["refnd", "refunds", "refudn", "rafund", "Refund", "re-fund"])
def test_a_slip_in_a_rule_is_refused_when_the_tools_are_listed(level, name):
    with pytest.raises(DefinitionError, match="Did you mean 'refund'"):
        run(lambda ctx: [refund], **{level: Rules(ask=[name])})


def test_a_rule_for_a_tool_of_some_runs_guards_them_and_warns_once_in_others(caplog):
    rules = Rules(ask=["refund"])
    assert run(lambda ctx: [refund], rules, name="clerk").status == "paused"
    assert not caplog.messages
    for _ in range(2):
        assert run(lambda ctx: [look_up], rules, name="clerk").status == "completed"
    [warning] = caplog.messages
    assert "'clerk'" in warning and "'refund'" in warning


def test_the_tool_itself_is_never_taken_for_a_slip(caplog):
    rules = Rules(ask=[tool(refund, name="refunds")])
    assert run(lambda ctx: [refund], rules).status == "completed" and not caplog.messages


def test_like_names_that_are_both_guarded_or_numbered_are_no_slip():
    assert run(lambda ctx: [refund], Rules(ask=["refund", "refunds"])).status == "paused"
    assert run(lambda ctx: [refund], Rules(ask=["refund2"])).status == "completed"
