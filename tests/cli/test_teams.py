"""`new`, `templates`, `check` and `draw`, team files as TEAM, and the help and manual."""

import json
import re
import shlex
from pathlib import Path

import click
import pytest

from teamgraph.cli import app
from teamgraph.testing import call

MANUAL = (Path(__file__).parents[2] / "docs/cli.md").read_text()
DESK = """\
name: front desk
model: openai:m
members:
  - {name: billing, tools: [shop:refund]}
  - {name: idle}
"""


@pytest.fixture
def served(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    return server


def test_a_template_is_listed_copied_checked_and_drawn(cli, monkeypatch):
    monkeypatch.delenv("IMAP_HOST", raising=False)
    assert len(cli.json("templates")) == 6 and "Needs IMAP_HOST" in cli("templates").stdout
    assert cli("new", "inbox-zero").stdout == "inbox-zero.yaml\n"
    assert Path("inbox-zero.yaml").read_text().startswith("#")
    assert ["IMAP_HOST"] in cli.json("check", "inbox-zero.yaml")["missing_settings"]
    assert "send_mail" in cli("check", "inbox-zero").stdout
    assert "replier" in cli("draw", "inbox-zero").stdout
    cli("draw", "inbox-zero.yaml", "-o", "graph.svg", "--view", "graph")
    assert "<svg" in Path("graph.svg").read_text()
    assert ".mmd, .dot, .svg or .png" in cli.refused("draw", "inbox-zero", "-o", "team.gif")
    assert not Path(".teamgraph").exists()


def test_new_replaces_no_file_unasked(cli):
    Path("trip-crew.yaml").write_text("mine")
    assert "--force" in cli.refused("new", "trip-crew")
    assert Path("trip-crew.yaml").read_text() == "mine"
    cli("new", "trip-crew", "--force", "--model", "ollama:qwen3")
    assert "ollama:qwen3" in cli.json("check", "trip-crew.yaml")["team"]["model"]
    assert "Did you mean 'trip-crew'?" in cli.refused("new", "tripcrew")
    assert "--describe or --thread" in cli.refused("new")


def test_a_team_is_made_from_a_description(cli, served):
    members = [{"name": name, "role": name, "instructions": "Go.", "tools": []} for name in "ab"]
    proposal = {"name": "poets", "role": "Verse", "mode": "pipeline", "instructions": ""}
    served.model("m", [json.dumps(proposal | {"members": members})])
    cli("new", "--describe", "Write verse", "--model", "openai:m")
    assert [m["name"] for m in cli.json("check", "@poets")["team"]["members"]] == ["a", "b"]


def test_a_file_needs_trust_once_and_its_thread_becomes_a_team(cli, served):
    delegate = call("delegate", member="billing", task="Refund 17")
    served.model("m", [delegate, call("refund", order="17", amount=5), "Refunded.", "All done."])
    Path("teams").mkdir()
    Path("shop.py").rename("teams/shop.py")
    Path("teams/desk.yaml").write_text(DESK)
    said = cli.refused("run", "teams/desk.yaml", "Refund 17")
    assert "shop:refund" in said and "with --trust." in said and "shop is loading" not in said
    thread = cli.json("run", "@front-desk Refund 17", "--trust", code=3)["thread_id"]
    assert cli("approve", thread).stdout == "All done.\n"
    assert cli.ledger == ["17 5"]
    assert cli("draw", "--thread", thread).stdout != cli("draw", "@front-desk", "--trust").stdout
    made = cli("new", "--thread", thread, "--name", "night", "-o", "teams/night.json")
    assert "teamgraph check teams/night.json --trust" in made.stderr
    kept = cli.json("check", "@night", "--trust")["team"]
    assert [member["name"] for member in kept["members"]] == ["billing"]


def test_a_name_finds_one_team(cli):
    Path("package.json").write_text('{"name": "trip-crew"}')
    assert cli.json("check", "@trip-crew")["team"]["mode"]["name"] == "swarm"
    Path("a.yaml").write_text("name: trip-crew\nmodel: openai:m\nmembers: [{name: x}]")
    assert cli.json("check", "@trip-crew")["team"]["mode"]["name"] == "coordinate"
    assert cli.json("check", "trip-crew")["team"]["mode"]["name"] == "swarm"
    Path("b.yml").write_text(Path("a.yaml").read_text())
    assert "a.yaml, b.yml" in cli.refused("check", "@trip-crew")
    Path("job-hunt.yaml").write_text("name: [")
    assert "job-hunt.yaml, line" in cli.refused("check", "@job-hunt")
    assert "Did you mean 'shop-smart'?" in cli.refused("check", "@shop-smrt")


def test_check_gives_the_line_of_a_mistake(cli):
    Path("t.yaml").write_text("name: t\nmodel: openai:m\nmode: rout\nmembers: [{name: a}]")
    said = cli.refused("check", "t.yaml")
    assert "t.yaml, line 3" in said and "'route'" in said
    assert cli.json("check", "t.yaml", code=2)["line"] == 3


def test_the_demo_with_a_model_server(cli, server):
    delegate = call("delegate", member="billing", task="Refund 17")
    server.model("m", [delegate, call("refund", order="17", amount=49), "Refunded.", "All done."])
    result = cli("demo", "--model", "m", "--base-url", server.url)
    assert result.stdout == "All done.\n" and "scripted" not in result.stderr


def test_the_demo_tells_the_truth_about_a_rejection(cli, person):
    assert "No refund was made." in cli("demo", input="n\n\n").stdout
    (thread,) = cli.json("threads")
    assert cli.json("replay", thread["id"])["matches"] is True


def commands(group=app, above=()):
    for name, command in group.commands.items():
        yield (*above, name), command
        if isinstance(command, click.Group):
            yield from commands(command, (*above, name))


def parse(line):
    """Raises if the words are not a valid use. Nothing is run."""
    words = shlex.split(re.split(r" [<>|] ", line)[0], comments=True)[1:]
    command = app
    while isinstance(command, click.Group):
        command = command.commands[words.pop(0)]
    command.make_context(command.name, words)


def test_each_command_has_examples_that_parse(cli):
    for words, _ in commands():
        examples = re.findall(
            r"^ +(teamgraph .*)", cli(*words, "--help").stdout.partition("Example")[2], re.M
        )
        assert examples, words
        for example in examples:
            assert example.startswith(f"teamgraph {' '.join(words)}")
            parse(example)


def test_the_manual_has_every_command_and_option():
    for words, command in commands():
        assert f"`{' '.join(words)}" in MANUAL
        for name in (name for p in command.params for name in p.opts if name.startswith("--")):
            assert re.search(rf"{name}\b", MANUAL), f"{name} of {words} is not in docs/cli.md"
    for line in re.findall(r"^(?:\$ )?(teamgraph .*)", MANUAL, re.M):
        parse(line)
