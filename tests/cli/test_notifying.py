"""`serve --notify` and `worker --notify`, as processes."""

import contextlib
import re
import subprocess
import sys
import urllib.request

import pytest
from support.notices import SECRET, Receiver
from support.processes import until


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("TEAMGRAPH_WEBHOOK_SECRET", SECRET)
    with Receiver() as running:
        yield running


@contextlib.contextmanager
def service(cli, *words):
    """Gives a function that reads all that it has printed. It ends by `kill -9`."""
    printed = cli.folder / "printed.txt"
    with printed.open("a") as output:
        command = [sys.executable, "-m", "teamgraph", *words]
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        yield printed.read_text
    finally:
        process.kill()
        process.wait()


def test_what_a_killed_worker_could_not_post_a_server_does(cli, receiver):
    receiver.status = 503
    thread = cli("run", "shop.py", cli.task("17"), "--submit").stdout.strip()
    notify = ["shop.py", "--notify", receiver.url]
    with service(cli, "worker", *notify, "--public-url", "https://desk.example") as printed:
        until(lambda: "it answered 503" in printed() and cli.json("threads", "--status", "paused"))
    assert b"https://desk.example/inbox/shop/" in receiver.tried[0][1]

    receiver.status = 200
    with service(cli, "serve", *notify, "--port", "0") as printed:
        [posted] = until(lambda: receiver.taken)
        token = re.search(r"\?token=(\S+)", printed())[1]
        card = urllib.request.Request(posted["link"], headers={"Authorization": f"Bearer {token}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(card) as page:
            assert b"refund" in page.read()
        cli("approve", thread, "--submit")
        until(lambda: receiver.taken[-1]["type"] == "run_completed")

    assert posted["data"]["id"] == receiver.tried[0][0]
    for file in filter(lambda path: path.is_file(), cli.folder.rglob("*")):
        assert SECRET[6:].encode() not in file.read_bytes() and b"hush" not in file.read_bytes()


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_it_does_not_start_without_a_secret(cli, command, monkeypatch):
    monkeypatch.delenv("TEAMGRAPH_WEBHOOK_SECRET", raising=False)
    refusal = cli.refused(command, "shop.py", "--notify", "http://127.0.0.1/hook")
    assert "TEAMGRAPH_WEBHOOK_SECRET" in refusal
