"""Tools that are offered only once `find_tools` has found them."""

import json
import sys
from pathlib import Path

import pytest
from support.teams import approve_all, first, restarted, results_in, solo

from teamgraph import Agent, DefinitionError, Rules, Team, Toolbox, tool
from teamgraph.testing import ScriptedModel, call
from teamgraph.tools import Files, MCPTools

THINGS = "invoice customer order ticket product coupon shipment webhook contact subscription"
VERBS = {"create": "Make a new", "get": "Fetch one", "list": "List every", "delete": "Remove one"}


def made(name, description):
    return tool(lambda key="": f"{name} ran", name=name, description=description)


CRM = [
    made(f"{verb}_{thing}", f"{words} {thing}.")
    for thing in THINGS.split()
    for verb, words in VERBS.items()
]
OTHERS = [
    made("getWeatherForecast", "Rain and temperature for a city."),
    made("fx", "Convert an amount between currencies."),
    made("refund", "Pay the money for an order back to a customer."),
]


def offered(request):
    return [tool["function"]["name"] for tool in request.tools]


def finding(query, name):
    def reply(request):
        if name not in offered(request):
            return call("find_tools", query=query)
        return (
            results_in(request)[-1]
            if name in json.dumps(request.messages[-2]["tool_calls"][0]["function"]["name"])
            else call(name)
        )

    return reply


def test_a_tool_is_offered_once_it_is_found(setting):
    script = finding("remove a coupon", "delete_coupon")
    team = setting.around(setting.stage.agent("a", script, tools=[Toolbox(CRM)]))
    result = setting.run(team, "Drop it")

    assert "delete_coupon ran" in result.content
    before, found, after = setting.stage.requests("a")
    assert "delete_coupon" not in json.dumps(before.body) and "coupon" in json.dumps(before.tools)
    assert found.tools == after.tools and found.tools[: len(before.tools)] == before.tools
    assert team.replay(team.thread(result.thread_id)).matches


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("listing invoices", "list_invoice"),
        ("I need to create a new support ticket", "create_ticket"),
        ("weather", "getWeatherForecast"),
        ("currency conversion", "fx"),
        ("give money back", "refund"),
        ("refunding", "refund"),
        ("get_order", "get_order"),
        ("GetOrder", "get_order"),
        ("delete_contact, fx", "delete_contact"),
    ],
)
def test_the_best_match_comes_first(query, best):
    answer = solo(first(call("find_tools", query=query)), Toolbox([CRM, OTHERS])).run("Go").content
    lines = answer.splitlines()[1:]

    assert lines[0] == f"- {best}" and len(lines) <= 5


def test_a_tool_whose_name_has_every_word_comes_alone():
    answer = solo(first(call("find_tools", query="delete tickets")), Toolbox(CRM)).run("Go").content

    assert answer.splitlines()[1:] == ["- delete_ticket"]


@pytest.mark.parametrize("query", ["xylophone", "", "(((", "the"])
def test_a_search_that_finds_nothing_says_what_there_is(query):
    team = solo(first(call("find_tools", query=query)), Toolbox(CRM))

    assert (
        "No tool matches" in team.run("Go").content
        and "webhook" in results_in(team.model.requests[-1])[0]
    )
    assert team.model.requests[0].tools == team.model.requests[1].tools


def test_two_hundred_tools_cost_what_one_does():
    many = [made(f"{one.name}_{n}", one.description) for one in CRM for n in range(5)]
    team = solo(["Hello."], Toolbox(many))
    team.run("Hi")

    assert len(json.dumps(team.model.requests[0].tools[0])) < 600


def test_toolboxes_share_one_search_beside_plain_tools():
    boxes = Toolbox(CRM, description="The CRM."), Toolbox(OTHERS[:2], description="Travel.")
    team = solo(finding("weather", "getWeatherForecast"), OTHERS[2], *boxes)

    assert team.run("Go").content == "getWeatherForecast ran"
    assert offered(team.model.requests[0])[:2] == ["refund", "find_tools"]
    assert "The CRM. Travel." in team.model.requests[0].tools[1]["function"]["description"]


def test_approvals_hold_and_found_tools_outlast_a_pause_and_a_fork(stage):
    box = Toolbox([CRM, stage.tool("refund", approval=True)])
    team = stage.team(
        "t", [stage.agent("a", finding("refund", "refund"), tools=[box])], mode="swarm"
    )
    paused = team.run("Refund it", thread_id="t")
    assert stage.ran == []

    assert restarted(team).resume("t", *approve_all(paused)).content == "refund is done"
    assert "refund" in stage.offered("a")
    fork = team.thread("t").fork(2)
    assert team.run(None, thread_id=fork.id).requirements[0].tool == "refund"
    assert stage.ran == ["refund"]


def test_rules_hold_even_for_a_tool_that_was_never_found():
    replies = [call("delete_order"), call("get_order")]
    team = solo(replies, Toolbox(CRM), rules=Rules(never=["delete_order"], ask=["get_order"]))

    assert team.run("Go").requirements[0].tool == "get_order"
    assert "never allow delete_order" in results_in(team.model.requests[-1])[0]


def test_found_tools_stay_for_the_conversation_but_not_for_another():
    team = solo([call("find_tools", query="fx"), "Found.", "Yes.", "No."], Toolbox(OTHERS))
    for thread_id in ("one", "one", "two"):
        team.run("Go", thread_id=thread_id)

    assert ["fx" in offered(request) for request in team.model.requests] == [0, 1, 1, 0]


def test_the_oldest_found_tools_go_when_there_are_too_many():
    many = [made(f"tool_{n}", "") for n in range(150)]
    queries = [" ".join(one.name for one in many[n : n + 5]) for n in range(0, 150, 5)]
    team = solo([*(call("find_tools", query=query) for query in queries), "Done."], Toolbox(many))
    team.run("Go")

    assert max(len(request.tools) for request in team.model.requests) <= 43
    assert "tool_149" in offered(team.model.requests[-1])


def test_toolkits_and_mcp_servers_can_be_inside(tmp_path):
    server = Path(__file__).parents[1] / "tools" / "shop_server.py"
    replies = [call("find_tools", query="refund an order"), call("refund", order=1), "Done."]
    with MCPTools([sys.executable, server]) as shop:
        team = solo(replies, Toolbox([Files(tmp_path), shop]))
        paused = team.run("Go")
        team.resume(paused.thread_id, *approve_all(paused))

    assert offered(team.model.requests[0]) == ["find_tools", "handoff", "report"]
    assert results_in(team.model.requests[-1])[-1] == "Refunded 1."


def test_a_function_of_the_context_may_list_a_toolbox():
    member = Agent("a", tools=lambda ctx: [Toolbox(OTHERS)])
    team = Team("t", [member], mode="swarm", model=ScriptedModel(finding("fx", "fx")))

    assert team.run("Go").content == "fx ran"


@pytest.mark.parametrize("other", [made("find_tools", ""), made("fx", "")])
def test_a_clash_of_names_is_refused(other):
    with pytest.raises(DefinitionError, match=other.name):
        solo([], other, Toolbox(OTHERS))
