"""Toolboxes, skills, folders for each user, and deadlines, in team files."""

import pytest
import yaml

from teamgraph import Agent, Team, load_team
from teamgraph.library.files import TrustNeeded, read_team, team_from_dict, team_to_dict
from teamgraph.testing import ScriptedModel, call

SKILL = "---\nname: refunds\ndescription: How to refund.\n---\nBe quick.\n"


def with_tools(tools):
    return f"name: t\nmode: pipeline\nmembers:\n  - name: a\n    tools: {tools}\n"


@pytest.mark.parametrize(
    ("tools", "asks"),
    [
        ("[{toolbox: [fetch_page, {web_search: {provider: brave}}]}]", 0),
        ("[{toolbox: {description: Orders, tools: [shop:refund, {mcp: {server: shop}}]}}]", 2),
        ("[{toolbox: [{tool: fetch_page, approval: true}]}]", 0),
        ("[{skills: {folder: skills}}]", 1),
        ("[{files: {per: thread}}]", 0),
        ("[{tool: shop:look_up, external: true, timeout: 3600}]", 2),
    ],
)
def test_it_saves_as_it_was_written_and_asks_for_trust(write, folder, tools, asks):
    (folder / "skills" / "refunds").mkdir(parents=True)
    write(SKILL, "skills/refunds/SKILL.md")
    path = write(with_tools(tools))
    team = load_team(path, trust=True)
    assert team_to_dict(team, folder=folder) == yaml.safe_load(with_tools(tools))
    if asks:
        with pytest.raises(TrustNeeded) as caught:
            load_team(path)
        assert len(caught.value.asks) == asks
    else:
        load_team(path)


def test_skills_are_found_beside_the_file(write, folder):
    (folder / "skills" / "refunds").mkdir(parents=True)
    write(SKILL, "skills/refunds/SKILL.md")
    model = ScriptedModel([call("load_skill", name="refunds"), "Done."])
    load_team(write(with_tools("{skills: skills}")), trust=True, model=model).run("Refund")
    assert "Be quick." in model.requests[-1].messages[-1]["content"]


def test_a_toolbox_hides_nothing_from_the_rule_against_leaks():
    team = read_team(with_tools("[{toolbox: [read_file, fetch_page]}]"))
    assert list(team.rules.ask) == ["new_site"]


def test_a_tool_that_was_taken_from_a_toolbox_is_saved_in_one():
    (boxed,) = read_team(with_tools("{toolbox: [fetch_page]}")).members[0].tools
    data = team_to_dict(Team("t", [Agent("a", tools=[boxed])], mode="pipeline"))
    assert data["members"][0]["tools"] == [{"toolbox": ["fetch_page"]}]
    assert team_to_dict(team_from_dict(data)) == data
