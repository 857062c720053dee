"""The tutorial, followed as a reader follows it: save each file, and type each command."""

import os
import re
import runpy
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from support.shown import assert_shown, drawn

DOCS = Path(__file__).parent.parent / "docs"
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
REAL_MODEL = "gpt-6.1-terra"


def apply(diff, file):
    removed, added = ("".join(re.findall(rf"^\{sign}(.*\n)", diff, re.MULTILINE)) for sign in "-+")
    text = file.read_text("utf-8")
    assert text.count(removed) == 1
    file.write_text(text.replace(removed, added), "utf-8")


def type_in(command, folder, environment):
    """What a terminal shows."""
    done = subprocess.run(
        ["env", *shlex.split(command)],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode == -signal.SIGKILL:
        return f"{done.stdout}Killed\n"
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_each_part_prints_and_draws_what_the_page_shows(tmp_path, server):
    def as_the_stand_in(request):
        """A provider is not told who asks, so this goes by the tools on offer."""
        tools = [tool["function"]["name"] for tool in request.tools]
        request.path = ["lead" if "delegate" in tools else "clerk"]
        return runpy.run_path(tmp_path / "stand_in.py")["reply"](request)

    server.model(REAL_MODEL, as_the_stand_in)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | server.environment | {"PATH": path}

    for language, file, text in BLOCK.findall((DOCS / "tutorial.md").read_text("utf-8")):
        if language == "python":
            (tmp_path / file).write_text(text, "utf-8")
        elif language == "diff":
            apply(text, tmp_path / file)
        elif language == "console":
            for command, shown in COMMAND.findall(text):
                assert_shown(shown, type_in(command, tmp_path, environment))

    for picture in "team.svg", "graph.svg":
        assert drawn(tmp_path / picture) == drawn(DOCS / "images" / f"tutorial-{picture}")
    assert len(server.requests_to(REAL_MODEL)) == 4
