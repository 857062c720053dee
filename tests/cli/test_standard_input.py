"""What is piped into `run` reaches the team, and a pipe that nobody writes to stops nothing."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

RUN = [sys.executable, "-m", "teamgraph", "run", "shop.py", "--json"]


def task_of(stdout):
    return json.loads(stdout)["messages"][0]["content"]


@pytest.fixture
def pipe():
    """Its two ends. The writing end stays open until the test closes it."""
    read, write = os.pipe()
    with open(read, "rb") as reader, open(write, "wb", buffering=0) as writer:
        yield reader, writer


@pytest.mark.parametrize(
    ("words", "task"),
    [
        ((), "Café\nline 2"),
        (("Sum", "up:"), "Sum up:\n\nCafé\nline 2"),
        (("Sum up:", "-"), "Sum up:\n\nCafé\nline 2"),
        (("-", "Sum that up"), "Café\nline 2\n\nSum that up"),
    ],
)
def test_a_task_from_a_pipe(cli, words, task):
    result = cli.json("run", "shop.py", *words, input="\ufeffCafé\r\nline 2\r\n".encode())
    assert result["messages"][0]["content"] == task


@pytest.mark.parametrize("words", [(), ("Describe this",)])
def test_bytes_from_a_pipe_are_refused(cli, words):
    assert "not UTF-8" in cli.refused("run", "shop.py", *words, input=b"\x89PNG\xff")


def test_more_than_a_pipe_can_hold_follows_the_task(cli):
    report = " ".join(map(str, range(20_000)))
    done = subprocess.run([*RUN, "Sum up"], input=report, capture_output=True, text=True)
    assert task_of(done.stdout) == f"Sum up\n\n{report}"


@pytest.mark.parametrize("words", [("Hello",), ("--file", "notes.txt")])
def test_an_idle_pipe_is_left_with_a_word(cli, pipe, words):
    Path("notes.txt").write_text("Notes")
    done = subprocess.run([*RUN, *words], stdin=pipe[0], capture_output=True, text=True)
    assert done.returncode == 0 and "Standard input is open but empty" in done.stderr


@pytest.mark.parametrize("redirection", ["< /dev/null", "<&-"])
def test_no_input_needs_no_word(cli, redirection):
    command = ["sh", "-c", f'"$@" Hello {redirection}', "sh", *RUN]
    done = subprocess.run(command, capture_output=True, text=True)
    assert task_of(done.stdout) == "Hello" and "Standard input" not in done.stderr


def test_half_of_the_input_is_not_taken_for_all_of_it(cli, pipe):
    reader, writer = pipe
    writer.write(b"The first half")
    impatient = (
        "from teamgraph.cli import main, standard_input\n"
        "standard_input._SECONDS_OF_SILENCE = 0.1\n"
        "main()"
    )
    command = [sys.executable, "-c", impatient, "run", "shop.py", "Sum up"]
    done = subprocess.run(command, stdin=reader, capture_output=True, text=True)
    assert done.returncode == 2 and "began, but has not ended" in done.stderr
    assert cli.json("threads") == []
