"""mypy and pyright refuse the lines of uses.py that are marked, and no others."""

import inspect
import json
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from teamgraph import Agent, Team
from teamgraph.graphs.modes import MODES
from teamgraph.spec.agent import AgentOptions
from teamgraph.spec.mode import ModeName
from teamgraph.spec.team import TeamOptions
from teamgraph.tools.search import PROVIDERS, ProviderName

USES = Path(__file__).with_name("uses.py")
ROOT = USES.parents[2]


def run(*command):
    done = subprocess.run(
        [sys.executable, "-m", *command, USES], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 1 and done.stdout, done.stdout + done.stderr
    return done.stdout


def mypy():
    printed = run("mypy", "--output=json", "--follow-imports=silent")
    found = map(json.loads, printed.splitlines())
    return {each["line"]: each["message"] for each in found if each["severity"] == "error"}


def pyright():
    # With --outputjson, its wrapper does not go online to look for a newer version.
    printed = run("pyright", "--outputjson", "--pythonpath", sys.executable)
    found = json.loads(printed)["generalDiagnostics"]
    return {
        each["range"]["start"]["line"] + 1: each["message"]
        for each in found
        if each["severity"] == "error"
    }


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_a_checker_refuses_the_mistakes_and_nothing_else(checker):
    lines = dict(enumerate(USES.read_text("utf-8").splitlines(), 1))
    mistakes = {number for number, line in lines.items() if line.endswith("  # error")}

    errors = checker()

    assert {lines[number]: errors[number] for number in errors.keys() - mistakes} == {}
    assert [lines[number] for number in mistakes - errors.keys()] == []


@pytest.mark.parametrize(("kind", "options"), [(Agent, AgentOptions), (Team, TeamOptions)])
def test_replace_is_typed_with_every_argument_of_the_constructor(kind, options):
    assert options.__optional_keys__ == inspect.signature(kind).parameters.keys()


@pytest.mark.parametrize(("literal", "table"), [(ModeName, MODES), (ProviderName, PROVIDERS)])
def test_a_literal_has_each_name_that_is_taken(literal, table):
    assert set(get_args(literal)) == table.keys()
