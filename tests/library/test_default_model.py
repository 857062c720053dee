"""A team that names no model takes one from the environment, and never writes it down."""

import re
from pathlib import Path

import pytest
from genai_prices import Usage, calc_price

import teamgraph
from teamgraph import Agent, Team, suggest_team
from teamgraph.errors import DefinitionError, RunFailed
from teamgraph.library.files import read_team, team_to_yaml
from teamgraph.library.templates import NAMES, load_template
from teamgraph.models.default import DEFAULT_MODELS, DefaultModel, default_model
from teamgraph.models.resolve import resolve_model
from teamgraph.testing import ScriptedModel

LED = "name: desk\nlimits: {cost: 1}\nmembers: [{name: a}, {name: b, members: [{name: c}]}]"


def test_the_variable_comes_first_and_then_the_first_key(monkeypatch):
    with pytest.raises(DefinitionError, match=r"TEAMGRAPH_MODEL.*OPENAI_API_KEY, ANTHROPIC"):
        default_model()
    for key, model in reversed(DEFAULT_MODELS.items()):
        monkeypatch.setenv(key, "k")
        assert default_model() == DefaultModel().name == model
    monkeypatch.setenv("OPENAI_API_KEY", " ")
    assert default_model().startswith("anthropic:")
    monkeypatch.setenv("TEAMGRAPH_MODEL", "ollama:small")
    assert default_model() == "ollama:small"
    assert DefaultModel().local


@pytest.mark.parametrize(("key", "name"), DEFAULT_MODELS.items())
def test_each_default_is_of_its_keys_provider_and_is_priced_and_not_retired(key, name):
    provider, _, id = name.partition(":")
    assert key == f"{provider.upper()}_API_KEY"
    assert resolve_model(name).name == name
    listed_as = {"gemini": "google", "xai": "x-ai"}.get(provider, provider)
    assert not calc_price(Usage(input_tokens=1), id, provider_id=listed_as).model.deprecated


def test_no_template_page_or_command_names_a_model():
    package = Path(teamgraph.__file__).parent
    for folder in ("cli", "library", "web", "workers"):
        for path in (package / folder).rglob("*"):
            if path.suffix in (".py", ".yaml", ".html"):
                assert not re.search(r"\b(gpt|claude|gemini|grok)-", path.read_text()), path


@pytest.mark.parametrize("has_key", [False, True])
@pytest.mark.parametrize("name", [*NAMES, None])
def test_loading_drawing_and_saving_need_no_key_and_pin_no_model(name, has_key, monkeypatch):
    if has_key:
        monkeypatch.setenv("OPENAI_API_KEY", "k")
    team = load_template(name) if name else read_team(LED)
    assert team.draw() and team.draw(view="graph")
    saved = team_to_yaml(team)
    assert "model:" not in saved
    assert team_to_yaml(read_team(saved)) == saved


def test_a_key_that_is_set_after_loading_is_used(server, monkeypatch):
    team = load_template("trip-crew")
    with pytest.raises(RunFailed, match="TEAMGRAPH_MODEL"):
        team.run("Lisbon?")
    server.model(DEFAULT_MODELS["OPENAI_API_KEY"].partition(":")[2], ["In May."])
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    assert team.run("Lisbon?").content == "In May."


def test_a_file_with_no_lead_still_takes_an_outer_teams_model():
    inner = read_team("name: inner\nmode: pipeline\nmembers: [{name: a}]")
    outer = Team("outer", [inner], mode="pipeline", model=ScriptedModel(["Mine."]))
    assert outer.run("Whose?").content == "Mine."


def test_a_suggestion_uses_the_default_and_does_not_pin_it(server, monkeypatch):
    with pytest.raises(DefinitionError, match="TEAMGRAPH_MODEL"):
        suggest_team("Sell tea")
    member = '{"name": "a", "role": "", "instructions": "", "tools": []}'
    proposal = f'{{"name":"t","role":"","mode":"route","instructions":"","members":[{member}]}}'
    server.model("designer", [proposal])
    for name, value in (server.environment | {"TEAMGRAPH_MODEL": "openai:designer"}).items():
        monkeypatch.setenv(name, value)
    assert "model:" not in team_to_yaml(suggest_team("Sell tea", agents=[Agent("a")]))
