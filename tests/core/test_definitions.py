"""Definitions are checked when built, never change, and are copied with `replace`."""

from datetime import timedelta

import pytest
from support.teams import delegate

from teamgraph import (
    Agent,
    DefinitionError,
    History,
    Hooks,
    Limits,
    Pipeline,
    RemoteAgent,
    Rules,
    Stop,
    Tasks,
    Team,
    tool,
)
from teamgraph.models import resolve_model
from teamgraph.testing import AutoModel, ScriptedModel, call

MODEL = "openai:gpt-5-mini"


def refund(order: str) -> str:
    return f"Refunded {order}"


BILLING, WRITER = Agent("billing", tools=[refund]), Agent("writer")


def team(members=(BILLING, WRITER), **options):
    return Team("support", members, **{"model": MODEL} | options)


MISTAKES = {
    "empty": lambda: team([]),
    "must be a list": lambda: team(BILLING),
    "A member is an Agent": lambda: team(["billing"]),
    "name": lambda: Agent(" "),
    "no model": lambda: team(model=None),
    "'writer' has no model": lambda: Team("t", [WRITER], lead=Agent("boss", model=MODEL)),
    "provider": lambda: team(model="gpt-5-mini"),
    "mean 'swarm'": lambda: team(mode="swam"),
    "no lead": lambda: team(mode="swarm", tools=[refund]),
    "Keep one": lambda: team(lead=Agent("boss", instructions="Be firm"), instructions="Be kind"),
    "'biling'.*mean 'billing'": lambda: team(handoffs={"biling": ["writer"]}),
    "'writter'.*mean 'writer'": lambda: team(handoffs={"billing": ["writter"]}),
    "itself": lambda: team(handoffs={"billing": ["billing"]}),
    "reach 'writer'": lambda: team(handoffs={"lead": ["billing"]}),
    "can reach 'writer'": lambda: team(mode="swarm", handoffs={"billing": ["user"]}),
    "Nothing.*reach 'writer'": lambda: team(mode="pipeline", handoffs={"billing": []}),
    "'refnd'.*mean 'refund'": lambda: team(rules=Rules(never=["refnd"])),
    "'paymnt'.*mean 'payment'": lambda: Agent("a", rules=Rules(ask=["paymnt"])),
    "approval_timeout": lambda: Rules(approval_timeout=timedelta(seconds=-1)),
    "steps": lambda: Limits(steps=-1),
    "parallel": lambda: Limits(parallel=0),
    "cost": lambda: Limits(cost=float("nan")),
    "tokens": lambda: Limits(tokens="1000"),
    "mean 'thread'": lambda: Limits(per="threads"),
    "on_limit": lambda: Limits(on_limit="raise"),
    "must be a Limits": lambda: team(limits={"steps": 3}),
    "price": lambda: team(model=ScriptedModel(), limits=Limits(cost=1)),
    "turns": lambda: History(turns=-1),
    "max_iterations": lambda: Tasks(max_iterations=0),
    "on_member.*mean 'writer'": lambda: team(stop=Stop.on_member("writter")),
    "on_tool.*mean 'refund'": lambda: team(stop=Stop.on_text("x") | Stop.on_tool("refnd")),
    "Hooks": lambda: Hooks(pre=["redact"]),
    "two tools": lambda: Agent("a", tools=[refund, refund]),
    "not a tool": lambda: Agent("a", tools=["refund"]),
    "must be a list, or": lambda: Agent("a", tools=lambda: [refund]),
    "tool name": lambda: Agent("a", tools=[lambda x: x]),
    "mean 'approval'": lambda: tool(refund, aproval=True),
    "user_input.*mean 'order'": lambda: tool(refund, user_input=["ordr"]),
    "timeout": lambda: tool(refund, timeout=0),
    "approval": lambda: tool(refund, approval="no"),
    "category": lambda: tool(refund, category=["payment"]),
    "Instructions": lambda: Agent("a", instructions=3),
    "output schema": lambda: Agent("a", output_schema="Invoice"),
    "mean 'role'": lambda: WRITER.replace(rol="x"),
    "'biller'.*mean 'billing'": lambda: team().replace(model={"biller": MODEL}),
    "mysql": lambda: team(store="mysql://localhost/db"),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_named_when_it_is_built(words):
    with pytest.raises(DefinitionError, match=words):
        MISTAKES[words]()


def test_one_tool_given_without_its_list_is_not_taken_for_a_function_of_the_context():
    def look_up(order: str) -> str:
        return order

    with pytest.raises(DefinitionError, match="list"):
        Agent("a", tools=look_up)


def test_a_category_in_another_case_still_asks_or_is_refused(stage):
    try:
        pay = stage.tool("pay", category="Payment")
    except DefinitionError:
        return
    stage.around("route", stage.agent("a", call("pay"), "Done.", tools=[pay])).run("Go")
    assert stage.ran == []


def test_a_team_without_a_lead_names_the_member_that_has_no_model():
    with pytest.raises(DefinitionError, match="'writer' has no model"):
        Team("t", [WRITER], mode="pipeline").run("Go")


def test_building_needs_no_key_connection_or_file(tmp_path):
    team(store=tmp_path / "new.db")
    team(store="postgresql://nobody@127.0.0.1:1/none")
    assert list(tmp_path.iterdir()) == []


def test_definitions_do_not_change():
    members, handoffs = [BILLING, WRITER], {"billing": ["writer"]}
    built = team(members, handoffs=handoffs)
    members.pop()
    handoffs["billing"].append("user")
    for copy in built, built.replace(role="Help"):
        assert copy.members == (BILLING, WRITER) and copy.handoffs["billing"] == ("writer",)
    for definition in built, BILLING:
        with pytest.raises(AttributeError, match="replace"):
            definition.name = "other"


def test_an_agent_takes_the_model_of_whichever_team_it_sits_in():
    one, two = (team([WRITER], mode="pipeline", model=ScriptedModel([n])) for n in "12")
    assert (one.run("Go").content, two.run("Go").content, WRITER.model) == ("1", "2", None)


def test_an_inner_team_without_a_model_takes_the_outer_one():
    inner = Team("research", [WRITER], mode="pipeline")
    model = ScriptedModel([delegate("research"), "Written.", "Done."])
    assert team([inner], model=model).run("Go").content == "Done."


def production():
    planner = Agent("searcher", model="openai:gpt-5", reasoning="openai:o3")
    inner = Team("research", [planner], lead=Agent("chief", model="ollama:qwen3"))
    return team([BILLING, inner], instructions="Be kind", rules=Rules(never=["refund"]))


def test_replace_reaches_every_model_inside_and_keeps_the_rest():
    original, model = production(), AutoModel()
    result = original.replace(model=model, handoffs={"lead": ["research", "billing"]}).run("Go")
    assert result.usage.by_member.keys() == {
        "support/lead",
        "support/research/chief",
        "support/research/searcher",
    }
    assert "Be kind" in model.requests[0].messages[0]["content"]
    assert "reasoning" in [request.purpose for request in model.requests]
    assert original.model == MODEL and original.replace(model=model).rules == original.rules


def test_replace_takes_a_model_for_each_name():
    lead = ScriptedModel([delegate("billing"), "Done."])
    billing = ScriptedModel([call("refund", order="17"), "Refused."])
    result = production().replace(model={"lead": lead, "billing": billing}).run("Go")
    assert result.member_responses[0].content == "Refused." and not lead.remaining
    assert "Be kind" in lead.requests[0].messages[0]["content"]


@pytest.mark.parametrize("model", ["ollama:small", ["ollama:small", "ollama:large"]])
def test_replace_takes_a_models_settings(model):
    settings = resolve_model(model).settings()
    changed = production().replace(model=settings)
    assert {seat.model.name for seat in changed.bound.agents()} == {resolve_model(model).name}


def test_replace_takes_a_model_for_an_agent_that_is_named_model():
    original = Team("t", [Agent("model")], mode="pipeline")
    assert original.replace(model={"model": ScriptedModel(["Hi."])}).run("Go").content == "Hi."


def test_a_remote_agent_among_tools_is_sent_to_members():
    with pytest.raises(DefinitionError, match=r"RemoteAgent.* is not a tool.*`members`"):
        Agent("a", tools=[RemoteAgent("https://shop.example/a2a/billing")])


def test_a_thread_gives_the_team_or_the_lone_agent_that_opened_it():
    agent = Agent("a", model=AutoModel())
    for opener in agent, Team("t", [agent], mode="pipeline"):
        assert opener.thread(opener.run("Go").thread_id).team is opener


def test_a_replaced_team_can_be_replaced_again():
    once = team(instructions="Old").replace(model={"lead": ScriptedModel()})
    model = ScriptedModel(["Done."])
    assert once.replace(instructions="New", model=model).run("Go").content == "Done."
    assert "New" in model.requests[0].messages[0]["content"]


def test_replace_changes_the_mode():
    changed = team().replace(mode=Pipeline(), model=ScriptedModel(["Billed.", "Written."]))
    assert changed.run("Go").content == "Written."


def test_an_agent_with_no_model_takes_the_default_unless_a_team_around_it_has_one(monkeypatch):
    with pytest.raises(DefinitionError, match=r"TEAMGRAPH_MODEL.*OPENAI_API_KEY"):
        Team("t", [Agent("a")])
    monkeypatch.setenv("TEAMGRAPH_MODEL", "ollama:small")
    inner = Team("inner", [Agent("a")])
    assert {seat.model.name for seat in inner.bound.agents()} == {"ollama:small"}
    outer = Team("outer", [inner], model="ollama:large")
    assert {seat.model.name for seat in outer.bound.agents()} == {"ollama:large"}
