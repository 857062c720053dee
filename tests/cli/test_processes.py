"""`teamgraph` as a process of its own: in a real terminal, as a service, and from a wheel."""

import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
import urllib.request
import venv
from contextlib import contextmanager
from pathlib import Path

import httpx
import pexpect
import pytest

from teamgraph.checkpoints.store import Store
from teamgraph.cli.stores import DEFAULT_STORE, find_thread

ROOT = Path(__file__).parents[2]


@contextmanager
def terminal(*words):
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
    arguments = ["-m", "teamgraph", *words]
    with pexpect.spawn(
        sys.executable, arguments, 90, env=environment, encoding="utf-8", preexec_fn=hear_ctrl_c
    ) as child:
        yield child


def hear_ctrl_c():
    """Tests that a script starts with `&` ignore it, and so would their children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def exit_code(child):
    child.expect(pexpect.EOF)
    assert "Traceback" not in child.before
    return child.wait()


def test_a_person_presses_ctrl_c_and_then_continues_and_approves(cli):
    with terminal("run", "shop.py", cli.task("17", "hang"), "--thread", "t") as child:
        child.expect(r"hang\(\)")
        child.sendintr()
        child.expect("Cancelled.*teamgraph continue t")
        assert exit_code(child) == 4
    with terminal("continue", "t") as child:
        for _ in range(2):
            is_refund = child.expect_exact(["Run it again? [y]es", "Run it? [y]es"])
            child.sendline("y" if is_refund else "r\nIt ended.")
        assert exit_code(child) == 0
    assert cli.ledger == ["17 5"]
    assert "It ended." in cli.json("show", "t")["result"]["content"]


def test_a_worker_takes_submitted_tasks_and_decisions(cli):
    id = cli("run", "shop.py", cli.task("17"), "--submit").stdout.strip()
    thread = find_thread(Store.at(DEFAULT_STORE), id)
    assert thread.status == "queued"
    with terminal("worker", "shop.py", "--concurrency", "2") as child:
        assert thread.wait(90).status == "paused"
        cli("approve", id, "--submit")
        assert thread.wait(90).content == "Refunded 5 for 17."
        child.kill(signal.SIGTERM)
        assert exit_code(child) == 0


@pytest.mark.parametrize(
    ("words", "team", "status"),
    [(["serve", "shop.py"], "shop", "completed"), (["demo", "--web"], "support", "paused")],
)
def test_a_served_team_answers(cli, words, team, status):
    with terminal(*words, "--port", "0") as child:
        child.expect(r"(http://127\.0\.0\.1:\d+)/\S*\?token=(\S+)\s")
        address, token = child.match.groups()
        request = urllib.request.Request(
            f"{address}/api/teams/{team}/runs",
            b'{"task": "Hello"}',
            {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            assert json.load(response)["status"] == status
        child.sendintr()
        assert exit_code(child) == 0
    assert [thread["status"] for thread in cli.json("threads")] == [status]


def test_behind_a_proxy_only_a_decider_approves(cli):
    words = ("--user-header", "X-User", "--decider", "manager", "--port", "0")
    with terminal("serve", "shop.py", *words) as child:
        child.expect(r"(http://127\.0\.0\.1:\d+)/\S*\?token=(\S+)\s")
        address, token = child.match.groups()

        def post(user, path, body):
            headers = {"Authorization": f"Bearer {token}", "X-User": user}
            url = f"{address}/api/{path}"
            return httpx.post(url, json=body, headers=headers, timeout=60, trust_env=False)

        task = {"task": cli.task("17"), "thread_id": "t"}
        [asked] = post("customer", "teams/shop/runs", task).json()["requirements"]
        decisions = [{"id": asked["id"], "action": "approve"}]
        answers = [
            post(user, "threads/t/decisions", decisions) for user in ("", "customer", "manager")
        ]
        assert [answer.status_code for answer in answers] == [401, 403, 200]
        child.sendintr()
        assert exit_code(child) == 0


READING = """
show THREAD
show THREAD --step 1
show THREAD --json
diff THREAD THREAD
waiting
threads --search refund
stats
stats --by tool
stats --threads
files THREAD
export THREAD
draw --thread THREAD
draw --thread THREAD -o way.svg
templates
check hosted.yaml
draw hosted.yaml
threads --team hosted.yaml
memory list hosted.yaml
routines list hosted.yaml
"""


def test_help_and_reading_import_neither_langgraph_nor_an_sdk(cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    hosted = {"name": "a", "model": "openai:gpt-4o", "memory": True, "members": [{"name": "b"}]}
    Path("hosted.yaml").write_text(json.dumps(hosted))
    commands = READING.replace("THREAD", cli.pause("17")).strip().splitlines()
    script = f"""
import sys
from teamgraph.cli import app
for words in ["--help"], ["threads"]:
    app(words, standalone_mode=False)
assert "pydantic" not in sys.modules  # it validates records, and these read none
for command in {commands}:
    assert not app(command.split(), standalone_mode=False), command
    heavy = {{"langgraph", "langchain_core", "openai", "anthropic", "rich"}} & sys.modules.keys()
    assert not heavy, (command, heavy)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_demo_runs_from_a_wheel(cli, tmp_path):
    """The wheel gets an environment of its own, which borrows only the dependencies from ours."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    venv.create(home := tmp_path / "env", symlinks=True)
    (wheel,) = tmp_path.glob("*.whl")
    install = ["uv", "pip", "install", "--offline", "--no-deps", "--python", home, wheel]
    subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert (packages / "teamgraph/py.typed").exists()

    def teamgraph(*words):
        command = [home / "bin/teamgraph", *words]
        done = subprocess.run(command, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    demo = teamgraph("demo")
    assert "Refunded $49 for order 17." in demo.stdout
    assert "scripted" in demo.stderr and "so the demo approves" in demo.stderr
    assert "billing" in Path(re.search(r"\.teamgraph/demo\.\w+", demo.stderr)[0]).read_text()
    assert "trip-crew" in teamgraph("templates").stdout
