"""What one more message costs after 100 turns, and after 1,500: `python long_threads.py`.

Teams have default settings and SQLite, and their model answers at once. Figures are the mean CPU
time of a message, over enough messages to include the summaries and snapshots that fall due.
"""

import argparse
import asyncio
import gc
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

from teamgraph import Agent, Hooks, Team, tool
from teamgraph.models.base import Model, Reply
from teamgraph.testing import call

LENGTHS = 100, 1500
MESSAGES = 48
PROCESSES = 8
WORDS = {"long": 50, "short": 1}
"""Of ten bytes each. With long texts the history is full by turn 100; with short ones it grows."""


@tool(approval=True)
def pay() -> str:
    return "paid"


async def allow(ctx, text):
    return None


class Instant(Model):
    """Delegates or hands off each task, without reading the prompt."""

    name = "instant"

    def __init__(self, size):
        self.words, self.numbers, self.sent = WORDS[size], itertools.count(), []

    def text(self):
        return f"w{next(self.numbers):08} " * self.words

    async def complete(self, request, listener=None):
        last, member = request.messages[-1], request.path[-1]
        if request.purpose != "model" or last["role"] == "tool":
            return Reply(self.text())
        self.sent.append(len(request.messages))
        if member == "lead":
            return Reply(calls=[call("delegate", member="a", task=self.text())])
        if last["content"].endswith("Pay."):
            return Reply(calls=[call("pay")])
        if last["content"].endswith("Pass it on."):
            return Reply(
                calls=[call("handoff", to="b" if member == "a" else "a", message="Yours.")]
            )
        return Reply(self.text())


def build(name, size, store):
    options = {"model": Instant(size), "store": store}
    if name == "agent":
        return Agent("a", tools=[pay], **options)
    if name == "guarded":
        return Agent("a", hooks=Hooks(pre=[allow]), memory=True, **options)
    if name == "nested":
        return Team("t", [Team("a", [Agent("b")], mode="swarm")], **options)
    if name == "swarm":
        return Team("s", [Agent("a"), Agent("b")], mode="swarm", **options)
    return Team("t", [Agent("a"), Agent("b")], **options)


async def send(team, turn):
    """In a swarm, every fifth message is handed to the other agent."""
    ending = "Pass it on." if team.name == "s" and turn % 5 == 0 else ""
    result = await team.arun(team.model.text() + ending, thread_id="long")
    assert result.status == "completed"


async def timed(work):
    began = time.process_time()
    await work
    return (time.process_time() - began) * 1e3


def forget(team):
    """As the store does with a thread that 32 others have followed."""
    team.storage.take_cached_state("long")


async def warm(team, turn):
    return await timed(send(team, turn))


async def cold(team, turn):
    forget(team)
    return await timed(send(team, turn))


async def result(team, turn):
    await send(team, turn)
    return await timed(asyncio.to_thread(lambda: team.thread("long").result))


async def resume(team, turn):
    paused = await team.arun("Pay.", thread_id="long")
    forget(team)
    return await timed(team.aresume("long", paused.requirements[0].approve()))


async def first_message(name, size, store, turn):
    """In a new process, once a message to another thread has paid for the imports."""
    team = build(name, size, store)
    await team.arun("Hello.")
    print(await timed(send(team, int(turn))))


def in_new_processes(name, size, store):
    command = [sys.executable, __file__, "--child", name, size, store]
    outputs = (subprocess.check_output([*command, str(turn)]) for turn in range(PROCESSES))
    return mean(map(float, outputs))


async def figures(name, size, store, processes):
    """Each is measured on its own copy of the store."""
    found = {}
    for measure in (warm, cold, result, resume)[: 4 if name == "agent" else 3]:
        team = build(name, size, shutil.copy(store, f"{store}.{measure.__name__}"))
        await send(team, 1)
        gc.collect()
        gc.freeze()  # or a collection would walk what earlier figures left
        found[measure.__name__] = mean([await measure(team, turn) for turn in range(MESSAGES)])
        found.setdefault("messages sent", max(team.model.sent))
    if processes:
        found["new process"] = in_new_processes(name, size, shutil.copy(store, f"{store}.new"))
    return found


async def compare(name, size, folder, processes):
    store, columns = Path(folder, f"{name}-{size}.db"), []
    team = build(name, size, store)
    for begun, length in itertools.pairwise([0, *LENGTHS]):
        for turn in range(begun, length):
            await send(team, turn)
        team.storage.db.close()
        columns.append(await figures(name, size, shutil.copy(store, f"{store}{length}"), processes))
    for what, short in columns[0].items():
        long = columns[1][what]
        print(f"| {name} | {size} | {what} | {short:.1f} | {long:.1f} | {long / short:.1f}x |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["lead", "agent", "swarm", "nested", "guarded"])
    parser.add_argument("--size", choices=list(WORDS), action="append")
    parser.add_argument("--no-processes", action="store_true", help="Leave out new processes.")
    parser.add_argument("--child", nargs=4, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        asyncio.run(first_message(*given.child))
        return
    print("| Team | Texts | ms | 100 turns | 1,500 turns | Growth |\n|---|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, size in itertools.product(given.names, given.size or WORDS):
            asyncio.run(compare(name, size, folder, not given.no_processes))


if __name__ == "__main__":
    main()
