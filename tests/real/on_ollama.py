"""The command line on a real Ollama, with SmolLM2-135M. `run.sh` sets both up and runs this."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support.processes import until

from teamgraph import load_team
from teamgraph.testing import ScriptedModel

WINDOW = 2048
TEAM = "{name: desk, mode: pipeline, members: [{name: geographer, role: Answers briefly}]}"
CUT = "truncating input"
"""What Ollama logs when it drops messages, or the start of one."""


class Ollama:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.log = folder / "server.log"
        self.environment = os.environ | {
            "HOME": str(folder),
            "OLLAMA_HOST": f"127.0.0.1:{self.port}",
            "OLLAMA_MODELS": str(folder / "models"),
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_CONTEXT_LENGTH": str(WINDOW),
            "OLLAMA_DEBUG": "1",
        }

    def is_ready(self):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0

    def cuts(self):
        lines = self.log.read_text().splitlines()
        return [line for line in lines if CUT in line]


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    folder, program = tmp_path_factory.mktemp("ollama"), os.environ["OLLAMA"]
    shutil.copy(Path(__file__).with_name("Modelfile"), folder)
    (folder / "model.gguf").symlink_to(os.environ["SMALL_MODEL"])
    server = Ollama(folder)
    place = {"env": server.environment, "cwd": folder}
    with (
        server.log.open("w") as out,
        subprocess.Popen([program, "serve"], stdout=out, stderr=out, **place) as process,
    ):
        try:
            until(server.is_ready)
            subprocess.run([program, "create", "small"], check=True, capture_output=True, **place)
            yield server
        finally:
            process.terminate()  # so that it ends its model's process too
            process.wait()
            shutil.rmtree(folder / "models")


def history(turns):
    return [
        f"Note {turn}. " + "The sea is wide and the hill is green. " * 20 for turn in range(turns)
    ]


def test_a_thread_longer_than_the_window_is_answered_and_nothing_is_cut(ollama, tmp_path):
    (tmp_path / "desk.yaml").write_text(TEAM)
    scripted = ScriptedModel(lambda request: "Noted.")
    team = load_team(tmp_path / "desk.yaml", model=scripted, store=tmp_path / "threads.db")
    for task in history(14):
        team.run(task, thread_id="t")
    assert sum(len(task.split()) for task in history(14)) > WINDOW
    before = len(ollama.cuts())

    command = [
        sys.executable,
        "-m",
        "teamgraph",
        "run",
        "desk.yaml",
        "What is the capital of France?",
    ]
    options = ["--thread", "t", "--store", "threads.db", "--model", "ollama:small", "--json"]
    done = subprocess.run(
        [*command, *options], env=ollama.environment, cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads(done.stdout)
    assert result["status"] == "completed" and result["content"]
    assert ollama.cuts()[before:] == []
    steps = [step for step in team.thread("t").steps() if step.name != scripted.name]
    assert all(step.usage.input_tokens < WINDOW for step in steps)
    sent = json.dumps([step.input for step in steps if not step.error])
    assert all(task.strip() in sent for task in history(14))  # to be summarised, or as it is


def test_ollama_logs_what_it_cuts_for_a_client_that_does_not_look(ollama):
    from openai import OpenAI

    before = len(ollama.cuts())
    messages = [
        message
        for task in history(14)
        for message in ({"role": "user", "content": task}, {"role": "assistant", "content": "Ok."})
    ]
    with OpenAI(base_url=f"http://127.0.0.1:{ollama.port}/v1", api_key="none") as client:
        client.chat.completions.create(model="small", messages=messages[:-1], max_tokens=1)
    assert ollama.cuts()[before:]
