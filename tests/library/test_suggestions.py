import json

import pytest

from teamgraph import (
    Agent,
    InvalidInput,
    Limits,
    ModelError,
    Rules,
    Stop,
    Team,
    Thread,
    load_team,
    save_team,
    suggest_team,
    tool,
)
from teamgraph.library.suggestions import asuggest_team, team_from_thread
from teamgraph.testing import AutoModel, ScriptedModel, call


@tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""


def proposal(*members, mode="route"):
    listed = [{"name": n, "role": "New", "instructions": "Work.", "tools": t} for n, *t in members]
    team = {"name": "desk", "role": "Helps", "mode": mode, "instructions": "", "members": listed}
    return json.dumps(team)


def test_a_suggestion_picks_existing_agents_and_proposes_new_ones(server):
    billing, idle = Agent("billing", role="Refunds", tools=[refund]), Agent("idle")
    reply = proposal(["Billing", "send_mail"], ["reader", "fetch_page"])
    model = server.model("m", [reply, call("delegate", member="reader", task="Go"), "Read."])
    team = suggest_team("Support for a shop", agents=[billing, idle], model=model)
    assert team.members[0] is billing
    assert [(m.name, m.tools[0].name) for m in team.members[1:]] == [("reader", "fetch_page")]
    assert "billing: Refunds (tools: refund)" in server.requests[0].messages[0]["content"]
    assert team.run("Hello").content == "Read."


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ("Sure!", "Invalid JSON"),
        (proposal(["a"], ["A"]), "read alike"),
        (proposal(["a", "os:system"]), "os:system"),
        (proposal(["a"], mode="relay"), "relay"),
    ],
)
async def test_the_model_is_told_what_to_mend(wrong, words):
    model = ScriptedModel([wrong, f"```json\n{proposal(['a'])}\n```"])
    assert (await asuggest_team("Anything", model=model)).members[0].name == "a"
    assert words in model.requests[1].messages[-1]["content"]


def test_repair_is_bounded():
    with pytest.raises(ModelError, match="3 attempts") as caught:
        suggest_team("Anything", model=ScriptedModel(["No."] * 3))
    assert caught.value.usage.requests == 3


def test_a_suggestion_needs_no_script_and_cannot_leak():
    assert suggest_team("Anything", model=AutoModel()).members
    model = ScriptedModel([proposal(["a", "read_mail"], ["b", "fetch_page"])])
    assert suggest_team("Anything", model=model).rules.ask == ("new_site",)


def test_bad_input_costs_no_request():
    with pytest.raises(InvalidInput, match="Describe"):
        suggest_team(" ", model=ScriptedModel())
    with pytest.raises(InvalidInput, match="read alike"):
        suggest_team("x", agents=[Agent("a"), Agent("A")], model=ScriptedModel())


def test_a_thread_with_a_guest_is_saved_as_a_team(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    server.model("m", ["Hello.", "It is legal."])
    team = Team(
        "desk",
        [Agent("front"), Agent("billing", tools=[refund])],
        mode="swarm",
        model="openai:m",
        limits=Limits(steps=9),
        rules=Rules(never=["refund"]),
        stop=Stop.on_tool("refund") | Stop.on_text("END"),
        store="t.db",
    )
    team.run("Hi", thread_id="t")
    team.thread("t").invite(Agent("lawyer", role="Law"))
    team.thread("t").invite(Agent("silent"))
    with pytest.raises(InvalidInput, match="two or more agents, and 1 took part"):
        team_from_thread(team.thread("t"))
    team.run("@lawyer Is it legal?", thread_id="t")

    saved = load_team(save_team(team_from_thread(team.thread("t"), name="law"), "law.yaml"))
    assert (saved.name, saved.store, saved.limits.steps) == ("law", None, 9)
    assert dict(saved.handoffs) == {"front": ("lawyer", "user"), "lawyer": ("front", "user")}
    assert (saved.members[1].role, saved.stop) == ("Law", Stop.on_text("END"))
    assert saved.rules.forbids(refund)

    bare = Thread(team.storage, team.thread("t").row)
    with pytest.raises(InvalidInput, match="Give that team too"):
        team_from_thread(bare)
    assert len(team_from_thread(bare, team).members) == 2


def test_a_member_who_was_only_mentioned_stays_reachable():
    model = ScriptedModel(["Hello.", "Here."])
    handoffs = {"lead": ["a"], "a": ["b"], "b": ["a", "user"]}
    team = Team("t", [Agent("a"), Agent("b")], model=model, handoffs=handoffs)
    team.run("Hi", thread_id="t")
    team.run("@b Are you there?", thread_id="t")
    assert dict(team_from_thread(team.thread("t")).handoffs) == {"lead": ("b",), "b": ("user",)}
