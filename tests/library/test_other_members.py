"""Functions, runnables, remote agents, the modes that take a function, and toolboxes, in files."""

import importlib
import sys

import pytest
import yaml

from teamgraph import (
    Agent,
    DefinitionError,
    Loop,
    Map,
    Member,
    RemoteAgent,
    Team,
    load_team,
    save_team,
)
from teamgraph.library.files import TeamFileError, TrustNeeded, read_team, team_to_dict

STEPS = '''
from langchain_core.runnables import RunnableLambda

from teamgraph import Agent, Member

def plan(assignment):
    """Lists the words."""
    return assignment.task.split()

def shout(assignment): return assignment.input.upper()
def items(work): return work.input
def first(work): return work.members[0]
def twice(work): return len(work.outcomes) == 2
def hide(text): return text.replace("secret", "hidden")
def tell(event): told.append(event.type)

told, clerk = [], Agent("clerk")
join = Member(lambda given: " ".join(given.input), name="join")
echo = RunnableLambda(lambda state: {"messages": [("ai", "Echo.")]})
'''
FILE = """\
name: words
mode: pipeline
hooks:
  notify: [steps:tell]
  redact: [steps:hide]
members:
  - {import: steps:plan, name: plan}
  - name: each
    mode: {name: map, over: steps:items}
    members: [{import: steps:shout, name: loud, role: Shouts, idempotent: true}]
  - name: pick
    mode: {name: branch, choose: steps:first}
    members: [{import: steps:join}, {import: steps:echo, name: echo}]
  - name: again
    mode: {name: loop, until: steps:twice, max_rounds: 3}
    members: [{import: steps:shout, name: shout}]
"""
REMOTE = "name: t\nmode: pipeline\nmembers:\n  - "


@pytest.fixture
def steps(write, folder):
    write(STEPS, "steps.py")
    sys.path.insert(0, str(folder))
    return importlib.import_module("steps")


def test_a_file_of_code_members_runs_and_saves_as_it_was(write, steps):
    team = load_team(write(FILE), trust=True)
    assert team.run("one secret").content == "ONE HIDDEN"
    assert steps.told == ["run_completed"]
    assert team_to_dict(team) == yaml.safe_load(FILE)


def test_each_piece_of_code_needs_trust(write):
    write("raise SystemExit('It was imported.')", "steps.py")
    with pytest.raises(TrustNeeded) as caught:
        load_team(write(FILE))
    assert len(caught.value.asks) == FILE.count("steps:")


def test_a_team_from_python_saves_and_loads(steps, folder):
    each = Team("each", [Member(steps.shout, name="loud")], mode=Map(over=steps.items))
    team = Team("words", [steps.plan, each, steps.join], mode="pipeline")
    loaded = load_team(save_team(team, folder / "t.json"), trust=True)
    assert loaded.run("a b").content == "A B"
    assert loaded.members[0].role == "Lists the words."


def test_an_imported_agent_can_be_renamed(write, steps):
    (agent,) = load_team(write(REMOTE + "{import: steps:clerk, name: ann}"), trust=True).members
    assert isinstance(agent, Agent) and agent.name == "ann"


def test_a_remote_agent_is_saved_without_its_keys_and_needs_trust(folder):
    headers = {"Authorization": "Bearer sk-12345678", "X-Shop": "${SHOP:-sk-12345678}"}
    remote = RemoteAgent("https://shop.example/a2a/billing", headers=headers, timeout=None)
    team = Team("t", [Member(remote, role="Refunds", idempotent=True)], mode="pipeline")
    path = save_team(team, folder / "t.yaml")

    assert "sk-" not in path.read_text()
    (member,) = load_team(path, trust=True).members
    assert (member.name, member.role, member.idempotent) == ("billing", "Refunds", True)
    assert (member.thing.url, member.thing.timeout) == (remote.url, None)
    with pytest.raises(TrustNeeded, match=r"shop\.example', with the value of AUTHORIZATION, SHOP"):
        load_team(path)


@pytest.mark.parametrize(
    ("member", "mode", "cause"),
    [
        (Member(lambda given: "", name="a"), "pipeline", "The member 't/a' cannot be saved"),
        (RemoteAgent("https://ann:pass@shop.example"), "pipeline", "holds a key"),
        (Agent("a"), Loop(until=lambda work: True), "`mode` of 't' cannot be saved"),
    ],
)
def test_what_a_file_cannot_hold_is_named(member, mode, cause):
    with pytest.raises(DefinitionError, match=cause):
        team_to_dict(Team("t", [member], mode=mode))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{name: t, mode: Map, members: [{name: a}]}", "needs a function: {name: map, over:"),
        ("{name: t, mode: {name: LOOP}, members: [{name: a}]}", "mode: `until` is missing"),
        ("{name: t, mode: {name: map, over: steps:told}, members: [{name: a}]}", "plain function"),
        (REMOTE + "{import: steps:told}", r"line 4, members\[0\]: A member is an Agent"),
        (REMOTE + "{url: shop.example}", r"line 4, members\[0\]: .*http\(s\) address"),
        (REMOTE + "{url: 'https://a.example', tools: []}", "There is no key 'tools'"),
    ],
)
def test_a_mistake_has_its_place_and_cause(steps, folder, text, cause):
    with pytest.raises(TeamFileError, match=cause):
        read_team(text, trust=True, folder=folder)
