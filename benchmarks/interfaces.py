"""CPU for each feature through each interface, at the usual size and at ten times that."""

import asyncio
import importlib
import json
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import httpx
import psutil
from compare import model_server
from workloads import TASK

TEAMS = Path(__file__).with_name("interface_teams.py")
COMMAND = [sys.executable, "-m", "teamgraph"]
RUNS = 9


def through_python(send, team):
    result = send(team, TASK)
    if result.requirements:
        result = send(team, [r.approve() for r in result.requirements], thread_id=result.thread_id)
    assert result.content.startswith("done")
    assert all(response.status == "finished" for response in result.member_responses)
    return result


def through_cli(team):
    def run(*arguments):
        done = subprocess.run([*COMMAND, *arguments, "--json"], capture_output=True, check=False)
        return json.loads(done.stdout)

    source = f"{TEAMS}:{team.name}"
    if (result := run("run", source, TASK))["requirements"]:
        result = run("approve", result["thread_id"], "--all", "--team", source)
    assert result["content"].startswith("done")


def through_http(client, team):
    result = client.post(f"/api/teams/{team.name}/runs", json={"task": TASK}).json()
    if decisions := [{"id": r["id"], "action": "approve"} for r in result["requirements"]]:
        result = client.post(f"/api/threads/{result['thread_id']}/decisions", json=decisions).json()
    assert result["content"].startswith("done")


@contextmanager
def served(teams):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--port", str(port), "--store", str(teams[0].store)]
    command = [*COMMAND, "serve", *(f"{TEAMS}:{team.name}" for team in teams), *options]
    quiet = {"stdout": subprocess.DEVNULL}
    headers = {"Authorization": f"Bearer {os.environ['TEAMGRAPH_TOKEN']}"}
    with (
        subprocess.Popen(command, **quiet) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60) as client,
    ):
        try:
            while server.poll() is None:
                with suppress(httpx.ConnectError):
                    client.get("/api/teams")
                    break
                time.sleep(0.1)
            yield client, lambda: sum(psutil.Process(server.pid).cpu_times()[:2])
        finally:
            server.terminate()


def cpu_ms(work, clock=time.process_time, runs=RUNS, batch=1):
    """The median of some runs. Another process's clock is coarse, so is read once a batch."""
    work()
    times = []
    for _ in range(runs):
        began = clock()
        for _ in range(batch):
            work()
        times.append((clock() - began) / batch)
    return median(times) * 1e3


def children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def row(name, pairs):
    print(f"| {name} |", " | ".join(f"{small:,.0f} / {large:,.0f}" for small, large in pairs), "|")


def features(teams, names):
    print("| Feature | Sync | Async | Stream | HTTP | Command line |\n" + "|---" * 6 + "|")
    pairs = {name: [getattr(teams, f"{name}_{size}") for size in (1, 10)] for name in names}
    with (
        asyncio.Runner() as runner,
        served([t for p in pairs.values() for t in p]) as (http, clock),
    ):
        ways = [
            lambda team, task, **ids: team.run(task, **ids),
            lambda team, task, **ids: runner.run(team.arun(task, **ids)),
            lambda team, task, **ids: list(team.stream(task, events="all", **ids))[-1].result,
        ]
        measures = [
            *(lambda t, way=way: cpu_ms(lambda: through_python(way, t)) for way in ways),
            lambda t: cpu_ms(lambda: through_http(http, t), clock, runs=3, batch=5),
            lambda t: cpu_ms(lambda: through_cli(t), children, runs=1),
        ]
        for name, pair in pairs.items():
            row(name.replace("_", " "), [map(measure, pair) for measure in measures])


def debugging(teams):
    print("\n| On a thread of 21 / 201 steps | Python |\n|---|---|")
    pair = [(t, t.run(TASK).thread_id) for t in (teams.tool_loop_1, teams.tool_loop_10)]
    for name, work in {
        "steps": lambda team, thread: thread.steps(),
        "events": lambda team, thread: list(thread.events()),
        "replay": lambda team, thread: team.replay(thread),
        "fork": lambda team, thread: thread.fork(-1),
        "export": lambda team, thread: thread.export(teams.FOLDER / "thread.json"),
        "draw": lambda team, thread: team.draw(teams.FOLDER / "team.svg", thread=thread),
    }.items():
        row(name, [[cpu_ms(lambda t=t, i=i, work=work: work(t, t.thread(i))) for t, i in pair]])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, model_server() as environment:
        own = {"BENCH_FOLDER": folder, "XDG_CONFIG_HOME": folder, "TEAMGRAPH_TOKEN": "b" * 32}
        os.environ.update(environment | own)
        teams = importlib.import_module(TEAMS.stem)
        features(teams, sys.argv[1:] or teams.FEATURES)
        debugging(teams)
