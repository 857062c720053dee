"""CPU in ms for each feature through each interface, at the usual size and at ten times that.

python benchmarks/interfaces.py [ROW ...] [--through INTERFACE ...]

The teams are in interface_teams.py. HTTP, MCP and A2A count the server's process. The command line
counts whole processes, once each. A dash is a way that the feature does not have, or is not timed.
"""

import argparse
import asyncio
import contextlib
import functools
import importlib
import itertools
import json
import os
import sys
import tempfile
import uuid
from statistics import median

import interface_clients as clients
from compare import model_server
from finding import fill
from workloads import TASK

from teamgraph import Case, evaluate
from teamgraph.background import wait

SIZES = (1, 10)
BATCHES, BATCH_SECONDS = 3, 0.06
"""A server's clock is coarse, so short work is repeated until a batch has taken this long."""


def cpu_ms(way, work, prepare):
    """The median of some batches, after one run to warm up. `prepare` is not timed."""

    def once():
        prepared = prepare()
        began = way.clock()
        work(prepared)
        return way.clock() - began

    def batch():
        if is_served:
            ways["HTTP"].wait_until_idle()
        times = [once()]
        while sum(times) < BATCH_SECONDS:
            times.append(once())
        return sum(times) / len(times)

    is_served = isinstance(way, clients.Http | clients.Mcp | clients.A2a)
    first = once()
    if isinstance(way, clients.CommandLine):
        return first * 1e3
    return median(batch() for _ in range(BATCHES)) * 1e3


@functools.cache
def team(name, size):
    return getattr(teams, f"{name}_{size}")


def copies_of(thread):
    """Gives a function that stores the thread again, under a new id."""
    path = thread.export(teams.FOLDER / f"{thread.id}.json")
    owner = team(*thread.row.team.rsplit("_", 1))
    return lambda: owner.import_thread(path, thread_id=uuid.uuid4().hex)


def expect_done(content):
    assert "done" in content, content


# A row gives, for one size, what to prepare for each run, and the work by each interface.


def task_row(name, size):
    return lambda: team(name, size), each_way("finish", lambda finish, team: finish(team))


def each_way(method, call):
    def work(way, prepared):
        expect_done(call(getattr(way, method), prepared))

    return {
        name: functools.partial(work, way)
        for name, way in ways.items()
        if getattr(way, method, None)
    }


def files_in(size):
    """2 or 20 new files of 5 KB."""

    def write():
        paths = [teams.FOLDER / f"in-{number}.txt" for number in range(2 * size)]
        for path in paths:
            path.write_text(uuid.uuid4().hex + teams.LINE * 100)
        return paths

    return write, each_way("attach", lambda attach, paths: attach(team("chat", size), paths))


def steering_message(size):
    """To a run that has paused at its 10th or 100th call."""
    paused = team("steering", size)
    prepare = copies_of(paused.thread(paused.run(TASK).thread_id))
    return prepare, each_way("steer", lambda steer, thread: steer(paused, thread))


def edit(size):
    """Of the last of 5 or 50 messages."""
    chat, thread_id = team("chat", size), uuid.uuid4().hex
    for _ in range(5 * size):
        chat.run(TASK, thread_id=thread_id)
    prepare = copies_of(chat.thread(thread_id))
    return prepare, each_way("edit", lambda edit, thread: edit(thread, 10 * size - 2))


def evaluation(size):
    """Of 5 or 50 cases, each with a lead and three members."""
    tasks = [f"{TASK} {number}" for number in range(5 * size)]
    (path := teams.FOLDER / "cases.json").write_text(json.dumps(tasks))
    judged, cases = team("delegate", 1), [Case(task) for task in tasks]
    words = (
        "eval",
        clients.source(judged),
        path,
        "--live=lookup",
        f"--scorer={clients.TEAMS}:is_done",
    )

    def in_python(_):
        report = evaluate(judged, cases, [teams.is_done], live=["lookup"])
        assert report.scores == {"is_done": 1}

    return dict, three_ways(in_python, None, words)


def thread_row(name, size):
    """On a thread of 21 or 201 steps."""
    owner = team("tool_loop", size)
    id, out = owner.run(TASK).thread_id, teams.FOLDER / "out"
    at = "--team", clients.source(owner)
    api, page = f"/api/threads/{id}", f"/teams/{owner.name}/threads/{id}"
    python, path, words = {
        "steps": (lambda thread: thread.steps(), api, ["show", id, *at]),
        "events": (lambda thread: list(thread.events()), f"{api}/events", None),
        "thread_page": (None, page, None),
        "timeline": (None, f"{page}/debug", None),
        "replay": (owner.replay, None, ["replay", id, *at]),
        "fork": (lambda thread: thread.fork(-1), None, ["fork", id, "--step=-1", *at]),
        "export": (lambda t: t.export(out), f"{api}/export", ["export", id, "-o", out, *at]),
        "draw": (
            lambda thread: owner.draw(f"{out}.svg", thread=thread),
            None,
            ["draw", at[1], "--thread", id, "-o", f"{out}.svg"],
        ),
    }[name]
    return lambda: owner.thread(id), three_ways(python, path, words)


def three_ways(python, path, words):
    return {
        "Sync": python,
        "HTTP": path and (lambda _: ways["HTTP"].get(path)),
        "Command line": words and (lambda _: cli(*words)),
    }


@functools.cache
def shop(size):
    fill(team("shop", size), 1000 * size)
    return team("shop", size)


def store_row(name, size):
    """In a store of 1,000 or 10,000 threads. Before the first time, nothing is indexed."""
    owner = shop(size)
    at = "--store", owner.store
    if "search" in name:
        derived = ["thread_words"]
        path = f"/api/teams/{owner.name}/threads?search=absent"
        work = three_ways(
            lambda _: owner.threads(search="absent"), path, ["threads", "--search=absent", *at]
        )
    else:
        derived = ["counts", "counted_threads"]
        work = three_ways(None, f"/teams/{owner.name}/stats", ["stats", *at])
    if name.startswith("first"):
        return lambda: wait(
            owner.storage.db.batch([(f"delete from {t}", ()) for t in derived])
        ), work
    work["HTTP"](None)
    return dict, work


def erase(size):
    """A user of ten threads, in a store of 1,000 or 10,000."""
    owner = shop(size)
    return lambda: f"user{next(users)}", {
        "Sync": owner.erase,
        "Command line": lambda user: cli("erase", user, "--yes", "--store", owner.store),
    }


def all_rows():
    of_thread = "steps", "events", "thread_page", "timeline", "replay", "fork", "export", "draw"
    of_store = "first_stats", "later_stats", "first_thread_search", "later_thread_search"
    return {
        **{name: functools.partial(task_row, name) for name in teams.RUNS},
        **{row.__name__: row for row in (files_in, steering_message, edit, evaluation)},
        **{name: functools.partial(thread_row, name) for name in of_thread},
        **{name: functools.partial(store_row, name) for name in of_store},
        "erase": erase,
    }


def print_table(rows, through):
    print(f"| Feature | {' | '.join(through)} |\n|---{'|--:' * len(through)}|")
    for name, row in rows.items():
        figures = {way: [] for way in through}
        for prepare, work in map(row, SIZES):
            for way in filter(work.get, through):
                figures[way].append(f"{cpu_ms(ways[way], work[way], prepare):,.0f}")
        cells = [" / ".join(pair) or "-" for pair in figures.values()]
        print(f"| {name.replace('_', ' ')} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*")
    parser.add_argument("--through", nargs="+")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        own = {"BENCH_FOLDER": folder, "XDG_CONFIG_HOME": folder, "TEAMGRAPH_TOKEN": "b" * 32}
        server = stack.enter_context(model_server())
        own |= {name: value for name, value in server.items() if name.startswith("OPENAI")}
        own["PYTHONPATH"] = os.pathsep.join(sys.path)
        os.environ.update(own)
        stack.enter_context(contextlib.chdir(folder))
        teams = importlib.import_module(clients.TEAMS.stem)
        names = teams.RUNS | teams.OTHERS
        http = stack.enter_context(clients.served(team(n, size) for n in names for size in SIZES))
        runner, cli = stack.enter_context(asyncio.Runner()), clients.CommandLine()
        ways = {
            "Sync": clients.Sync(),
            "Async": clients.Async(runner),
            "Stream": clients.Stream(),
            "Compiled": clients.Compiled(runner),
            "HTTP": http,
            "HTTP stream": clients.HttpStream(http.client, http.server),
            "MCP": stack.enter_context(clients.mcp_session(http)),
            "A2A": clients.A2a(http),
            "Command line": cli,
        }
        users = itertools.count(20)
        rows = all_rows()
        print_table(
            {name: rows[name] for name in arguments.rows or rows}, arguments.through or ways
        )
