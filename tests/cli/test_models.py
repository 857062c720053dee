"""The default model in the terminal, and `check --live`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.model_server import Raw

from teamgraph.library.templates import NAMES
from teamgraph.models.default import DEFAULT_MODELS
from teamgraph.testing import call

TRIALS = ["tool call", "second message", "stream", "typed answer"]
TEAM = """
name: desk
model: [openai:first, openai:second]
members:
  - {name: a, reasoning: "openai:planner", tools: [files]}
  - {name: inner, mode: swarm, members: [{name: b, model: "openai:second"}]}
"""


def default_id(key):
    return DEFAULT_MODELS[key].partition(":")[2]


def capable(request):
    asked = next(str(m["content"]) for m in reversed(request.messages) if m["role"] == "user")
    code = re.search(r"\b\d{6}\b", " ".join(str(m.get("content")) for m in request.messages))
    if "Locker 12" in str(request.messages):
        return '{"number": 12, "is_open": true}'
    if code:
        return f"It is {code[0]}."
    return call("look_up_code", locker=7) if "locker 7" in asked else "Hello there."


@pytest.fixture
def keyed(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    return server


def statuses(report):
    return [trial["status"] for trial in report["live"]]


@pytest.mark.parametrize("name", NAMES)
def test_a_template_is_copied_checked_and_drawn_with_no_key(cli, name):
    assert "TEAMGRAPH_MODEL" in cli("new", name, "--name", "mine").stderr
    assert "model:" not in Path("mine.yaml").read_text()
    for team in (name, "mine.yaml"):
        assert "is valid" in cli("check", team).stderr
        assert cli("draw", team).stdout


def test_with_no_key_a_run_says_what_to_set_and_stores_nothing(cli):
    for words in (
        ["run", "trip-crew", "Hi"],
        ["chat", "research-desk"],
        ["worker", "trip-crew"],
        ["check", "trip-crew", "--live"],
        ["new", "--describe", "Sell tea"],
    ):
        assert re.search(r"--model.*TEAMGRAPH_MODEL.*OPENAI_API_KEY", cli.refused(*words))
    assert cli.json("threads") == []


def test_a_first_run_needs_only_a_key(cli, keyed):
    keyed.model(default_id("OPENAI_API_KEY"), ["In May."])
    cli("new", "trip-crew")
    assert cli("run", "trip-crew.yaml", "Lisbon?").stdout.strip() == "In May."


def test_each_model_is_tried_once_with_none_of_the_teams_tools(cli, keyed):
    Path("desk.yaml").write_text(TEAM)
    for id in ("first", "second", "planner"):
        keyed.model(id, capable)
    before = set(Path().rglob("*"))
    report = cli.json("check", "desk.yaml", "--live")
    assert [(t["model"], t["trial"], t["status"]) for t in report["live"]] == [
        (f"openai:{id}", trial, "passed")
        for id in ("first", "second", "planner")
        for trial in TRIALS
    ]
    assert any(request.body.get("stream") for request in keyed.requests_to("planner"))
    assert "read_file" not in json.dumps([request.body for request in keyed.requests])
    assert set(Path().rglob("*")) == before


def test_a_model_that_calls_no_tool_and_ignores_a_schema_fails_those(cli, keyed):
    keyed.model("weak", lambda request: "It is 1234.")
    words = ["check", "trip-crew", "--live", "--model", "openai:weak"]
    assert statuses(cli.json(*words, code=1)) == ["failed", "not tried", "passed", "failed"]
    said = cli(*words, code=1).stdout
    assert "openai:weak: tool call: failed" in said and "Choose a model that calls tools" in said


def test_a_server_that_refuses_a_second_message_fails_only_that(cli, keyed):
    def refusing(request):
        if "once more" in str(request.messages):
            return Raw({"error": {"message": "That block is from another conversation."}}, 400)
        return capable(request)

    keyed.model("m", refusing)
    report = cli.json("check", "trip-crew", "--live", "--model", "openai:m", code=1)
    assert statuses(report) == ["passed", "failed", "passed", "passed"]
    assert "another conversation" in report["live"][1]["problem"]


def test_a_wrong_key_is_not_tried_again_and_a_fallback_does_not_hide_it(cli, keyed):
    Path("desk.yaml").write_text(TEAM)
    keyed.model("first", [Raw({"error": {"message": "Incorrect API key provided."}}, 401)])
    keyed.model("second", capable)
    keyed.model("planner", capable)
    report = cli.json("check", "desk.yaml", "--live", code=1)
    assert statuses(report) == ["failed", *["not tried"] * 3, *["passed"] * 8]
    assert "provider's key" in report["live"][0]["advice"]


def test_make_test_live_tries_each_provider_whose_key_is_set(server):
    def run(**variables):
        script = Path(__file__).parents[1] / "real" / "live.py"
        command, env = [sys.executable, script], os.environ | variables
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    unset = run()
    assert unset.returncode and "OPENAI_API_KEY" in unset.stderr
    server.model(default_id("OPENAI_API_KEY"), capable)
    server.model(default_id("XAI_API_KEY"), [Raw({"error": {"message": "No."}}, 401)])
    both = run(**server.environment, XAI_API_KEY="k", XAI_BASE_URL=server.url)
    assert both.stdout.count(": passed") == 4
    assert both.returncode and both.stderr.endswith(f"Failed: {DEFAULT_MODELS['XAI_API_KEY']}\n")
