import importlib
import random
import subprocess
import sys
from datetime import timedelta

import pytest

from teamgraph import (
    Agent,
    DefinitionError,
    History,
    Hooks,
    InvalidInput,
    Knowledge,
    Limits,
    Rules,
    Stop,
    Tasks,
    Team,
    load_team,
    save_team,
    tool,
)
from teamgraph.library.files import team_to_dict
from teamgraph.models import OpenAIChat, OpenAIResponses
from teamgraph.spec.rules import approval_wait
from teamgraph.testing import AutoModel, ScriptedModel
from teamgraph.tools import Files, Mailbox, MCPTools, WebSearch, fetch_page


@pytest.fixture
def shop(folder):
    sys.path.insert(0, str(folder))
    return importlib.import_module("shop")


def solo(**options):
    return Team("t", [Agent("a", **options)], mode="pipeline")


@pytest.mark.parametrize("name", ["team.yaml", "team.json"])
def test_every_option_comes_back(shop, folder, name):
    billing = Agent(
        "billing",
        role="Refunds",
        instructions=shop.prompt,
        model=[OpenAIResponses("gpt-5", temperature=0.5), "ollama:small"],
        tools=[shop.refund, shop.look_up, shop.till.count, Files(folder / "out", read_only=True)],
        rules=Rules(never=["look_up"], approval_timeout=None),
        output_schema=shop.Receipt,
        reasoning="ollama:planner",
        hooks=Hooks(post=[shop.tidy]),
        memory=True,
        knowledge=Knowledge([folder / "notes"]),
    )
    later = Team("later", shop.staff, mode=shop.Solo(place=1), limits=Limits())
    team = Team(
        "support",
        [billing, later],
        mode=Tasks(max_iterations=2, guests=False),
        model="openai:gpt-5-mini",
        lead=Agent("boss", instructions=["One.", "Two."], tools=shop.kit),
        handoffs={"billing": ["later", "user"]},
        limits=Limits(steps=None, per="thread"),
        rules=Rules(ask=["new_site"], approval_timeout=timedelta(seconds=1.5)),
        stop=Stop.on_text("END")
        | Stop.after_seconds(9)
        | Stop.when(shop.enough) & Stop.on_tool("refund"),
        history=History(turns=1),
        store=folder / "t.db",
    )
    again = load_team(save_team(team, folder / name), trust=True)
    assert team_to_dict(again, folder=folder) == team_to_dict(team, folder=folder)
    for option in ("mode", "handoffs", "limits", "rules", "stop", "history"):
        assert getattr(again, option) == getattr(team, option)
    loaded = again.members[0]
    for option in ("instructions", "rules", "output_schema", "reasoning", "hooks", "knowledge"):
        assert getattr(loaded, option) == getattr(billing, option)
    assert [t.function for t in loaded.tools[:3]] == [t.function for t in billing.tools[:3]]
    assert [t.name for t in loaded.tools[3:]] == ["list_files", "read_file"]
    assert (type(loaded.model[0]), loaded.model[0].temperature) == (OpenAIResponses, 0.5)
    assert (again.members[1].mode, again.members[1].given["limits"]) == (later.mode, Limits())
    assert (again.lead.instructions, again.lead.given["tools"]) == ("One.\nTwo.", shop.kit)
    assert str(folder) not in (folder / name).read_text()


def test_defaults_and_inherited_models_are_left_out():
    inner = Team("inner", [Agent("a", tools=[fetch_page])], model="ollama:x")
    assert team_to_dict(Team("t", [inner], model="ollama:x")) == {
        "name": "t",
        "model": "ollama:x",
        "members": [{"name": "inner", "members": [{"name": "a", "tools": ["fetch_page"]}]}],
    }


def test_a_guard_that_was_added_to_a_tool_is_saved(shop, folder):
    tools = [
        tool(shop.look_up, approval=shop.is_large, user_input="pin", category="payment"),
        tool(shop.refund, name="pay_back", timeout=5),
        tool(shop.refund.function, name="unguarded"),
        tool(shop.till.count, external=True),
        tool(fetch_page, approval=True, idempotent=False),
    ]
    team = load_team(save_team(solo(tools=tools), folder / "t.yaml"), trust=True)
    guards = ("name", "approval", "user_input", "category", "timeout", "external", "idempotent")
    for saved, loaded in zip(tools, team.all_tools(), strict=True):
        assert [getattr(loaded, g) for g in guards] == [getattr(saved, g) for g in guards]


def test_a_rule_about_a_guests_tool_is_saved(shop):
    team = load_team(save_team(solo().replace(rules=Rules(never=[shop.refund])), "t.yaml"))
    assert team.rules.forbids(shop.refund)


@pytest.mark.parametrize(
    ("outer", "minutes"), [(Rules(), 120), (Rules(approval_timeout=timedelta(minutes=30)), 30)]
)
def test_a_timeout_of_30_minutes_is_saved_only_if_it_was_given(outer, minutes):
    team = solo(rules=Rules(approval_timeout=timedelta(hours=2))).replace(rules=outer)
    loaded = load_team(save_team(team, "t.yaml"))
    assert approval_wait([loaded.rules, loaded.members[0].rules]) == timedelta(minutes=minutes)


def test_a_saved_file_holds_no_secrets():
    url = "https://me:hunter2@models.test/v1?api-key=hunter2"
    model = OpenAIChat("x", base_url=url, api_key="hunter2", headers={"X-Key": "hunter2"})
    tools = [
        WebSearch("brave", api_key="hunter2"),
        Mailbox(password="hunter2"),
        MCPTools("https://mcp.test", headers={"Authorization": "Bearer hunter2"}),
    ]
    store = "postgresql://me:hunter2@db.test/x?password=hunter2&sslmode=require"
    text = save_team(solo(model=model, tools=tools).replace(store=store), "t.yaml").read_text()
    assert "hunter2" not in text
    assert "postgresql://me@db.test/x?sslmode=require" in text


def local_tool():
    @tool
    def inner() -> str:
        """Known only here."""

    return inner


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (lambda: {"tools": [local_tool()]}, "`tools` of 't/a'.*'inner'"),
        (lambda: {"tools": [tool(fetch_page, approval=lambda ctx, a: True)]}, "<lambda>"),
        (lambda: {"tools": [MCPTools("serve --token hunter2")]}, "MCPTools"),
        (lambda: {"instructions": lambda ctx: ""}, "`instructions`.*<lambda>"),
        (lambda: {"hooks": Hooks(pre=[lambda ctx, task: None])}, "`hooks`"),
        (lambda: {"model": ScriptedModel()}, "`model`.*only in code"),
        (lambda: {"model": OpenAIChat("x", extra_body={"api_key": "hunter2"})}, "a secret"),
    ],
)
def test_what_a_file_cannot_hold_is_an_error_and_the_old_file_stays(write, options, words):
    path = write("as it was")
    with pytest.raises(DefinitionError, match=words) as caught:
        save_team(solo(**options()), path)
    assert path.read_text() == "as it was"
    assert "hunter2" not in str(caught.value)


def test_only_a_team_files_name_is_written_to(folder):
    with pytest.raises(InvalidInput, match="ends in"):
        save_team(solo(), folder / "shop.py")


def test_a_script_saves_its_own_tools_and_another_process_loads_them(write, folder):
    script = write(
        "from teamgraph import Agent, Team, load_team, save_team, tool\n"
        "def greet(): return 'Hello'\n"
        "if __name__ == '__main__':\n"
        "    greet = tool(greet, approval=True)\n"
        "    path = save_team(Team('t', [Agent('a', tools=[greet])], mode='swarm'), 't.yaml')\n"
        "    assert load_team(path, trust=True).members[0].tools[0]() == greet()\n",
        "maker.py",
    )
    subprocess.run([sys.executable, script], cwd=folder, check=True)
    [greet] = load_team(folder / "t.yaml", trust=True).all_tools()
    assert (greet(), greet.approval) == ("Hello", True)


@pytest.mark.parametrize("name", ["team.yaml", "team.json"])
def test_any_text_comes_back_as_it_was(name):
    pieces = [*" \n\t\r:#-'\"\\{[&*!|%@é😀\x85\u2028\ufeff\x1b\0", "no", "1e5", "08", "null", "<<"]
    chance = random.Random(3)
    texts = ["".join(chance.choices(pieces, k=chance.randint(1, 5))) for _ in range(200)]
    schema = {"enum": texts, "default": dict.fromkeys(texts, 1e-7)}
    agents = [Agent(f"a{n}", role=text, instructions=[text, text]) for n, text in enumerate(texts)]
    team = Team("t", [*agents, Agent("b", output_schema=schema)], mode="pipeline")
    *loaded, last = load_team(save_team(team, name)).members
    assert [(a.role, a.instructions) for a in loaded] == [(a.role, a.instructions) for a in agents]
    assert last.output_schema == schema


def test_a_lone_agent_is_saved_as_a_team_that_has_its_threads(tmp_path):
    agent = Agent("clerk", role="Orders", instructions="Be brief.", store=tmp_path / "shop.db")
    agent.replace(model=AutoModel()).run("Hello", thread_id="t")

    loaded = load_team(save_team(agent, tmp_path / "clerk.yaml"), trust=True, model=AutoModel())

    assert [(member.name, member.instructions) for member in loaded.members] == [
        ("clerk", "Be brief.")
    ]
    assert loaded.run("Again", thread_id="t").content == "Done by clerk."
    assert len(loaded.thread("t").messages) == 4
