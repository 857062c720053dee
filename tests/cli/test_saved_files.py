"""Saving the files that a team's tools made."""

import json
import os

import pytest

TEAM = """
import json
from teamgraph import Agent, File, Team
from teamgraph.testing import ScriptedModel, call

def make(names: list[str]) -> list[File]:
    return [File(b"number %d" % n, name, "text/plain") for n, name in enumerate(names)]

def reply(request):
    if len(request.messages) > 2:
        return "Made."
    return call("make", names=json.loads(request.messages[1]["content"]))

team = Team("maker", [Agent("a", tools=[make])], mode="pipeline", model=ScriptedModel(reply))
"""


@pytest.fixture
def make(cli):
    (cli.folder / "maker.py").write_text(TEAM)
    return lambda names, *more: cli("run", "maker.py", json.dumps(names), "--thread", "t", *more)


def test_a_run_says_how_to_save_its_files(cli, make):
    shown = make(["a.txt", "b.txt"])
    assert shown.stdout == "Made.\n" and "It made a.txt, b.txt" in shown.stderr
    assert "teamgraph files t --save ." in shown.stderr

    assert "8 bytes  text/plain  b.txt" in cli("files", "t").stdout
    listed = cli.json("files", "t")
    assert cli("files", "t", "b.txt", listed[0]["id"], "--save", ".").stdout == "b.txt\na.txt\n"
    assert (cli.folder / "b.txt").read_text() == "number 1"
    assert "Did you mean 'a.txt'" in cli.refused("files", "t", "a.text")
    assert "Cannot save files in 'a.txt'" in cli.refused("files", "t", "--save", "a.txt")


def test_a_name_is_never_a_path(cli, make):
    outside = cli.folder / "outside.txt"
    names = ["../up.txt", str(outside), "C:\\x\\win.txt", "..", ".env", "nul.txt", "a\x1b[2J\n.txt"]
    make([*names, "é" * 300 + ".txt"], "--save", "out/files")

    assert set(os.listdir(cli.folder / "out")) == {"files"} and not outside.exists()
    assert set(os.listdir(cli.folder / "out" / "files")) == {
        *("up.txt", "outside.txt", "win.txt", "file", "env", "_nul.txt", "a[2J.txt"),
        "é" * 100 + ".txt",
    }


def test_nothing_is_replaced(cli, make):
    (cli.folder / "a.txt").write_text("mine")
    (cli.folder / "a-2.txt").symlink_to(cli.folder / "target.txt")
    make(["a.txt", "a.txt"], "--save", ".")

    saved = [(cli.folder / name).read_text() for name in ("a.txt", "a-3.txt", "a-4.txt")]
    assert saved == ["mine", "number 0", "number 1"] and not (cli.folder / "target.txt").exists()
