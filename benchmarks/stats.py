"""How long `teamgraph stats` takes on 100,000 threads, and what counting costs a run.

    python benchmarks/stats.py [--store postgresql://...] [--threads N]

Fifty real threads are copied in SQL, and spread over 90 days. Each has a lead, two members, a tool
call and two metadata labels. The copies are not counted yet, as in a store of format 1, so the
first command counts them all. The clock covers the whole command, with Python's start.
"""

import argparse
import asyncio
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from teamgraph import Agent, Team
from teamgraph.checkpoints import counts
from teamgraph.testing import ScriptedModel, call

ORIGINALS, DAYS = 50, 90
COPIES = "with recursive copies(n) as (select 1 union all select n + 1 from copies where n < {})"


def look_up(order: int) -> str:
    if order % 10 == 0:
        raise LookupError("No such order.")
    return "Shipped on Monday."


def reply(request):
    if request.messages[-1]["role"] == "tool" or request.path[-1] == "writer":
        return "Your order was shipped on Monday."
    task = request.messages[-1]["content"].split()[-1]
    if request.path[-1] == "lead":
        return [call("delegate", member=member, task=task) for member in ("finder", "writer")]
    return call("look_up", order=int(task))


async def run_many(team, count):
    for n in range(count):
        metadata = {"plan": ("free", "pro")[n % 2], "customer": f"c{n}"}
        await team.arun(f"Find order {n}", user_id=f"u{n % 7}", metadata=metadata)


async def copy_threads(db, total):
    copies = COPIES.format(total // ORIGINALS - 1)
    number, earlier = f"n * {ORIGINALS}", f"n * {DAYS * 86400 * ORIGINALS / total}"
    for sql in (
        "insert into threads"
        " (number, id, team, user_id, title, status, seq, created_at, updated_at)"
        f" {copies} select number + {number}, id || n, team, user_id, title, status, seq,"
        f" created_at - {earlier}, updated_at - {earlier}"
        " from copies cross join threads order by 1",
        f"insert into journal {copies} select thread + {number}, seq, at - {earlier}, key, kind,"
        " body from copies cross join journal order by 1, 2",
        f"insert into run_labels {copies} select thread + {number}, run, name, value, digest"
        " from copies cross join run_labels order by 1",
    ):
        async with db.transaction() as tx:
            if db.dialect == "postgres":
                await tx.rows("set local statement_timeout = 0")
            await tx.rows(sql)
    await db.flush()


def timed(store, *words):
    """Seconds by the clock, and of this side's CPU."""
    command = [sys.executable, "-m", "teamgraph", "stats", "--store", store, *words]
    began, used = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    now = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - began, now.ru_utime + now.ru_stime - used.ru_utime - used.ru_stime


async def share_of_counting(team):
    """The CPU that counting takes, as a part of what the counted runs took."""
    await run_many(team, 1)  # it loads LangGraph
    began = time.process_time()
    await run_many(team, ORIGINALS - 1)
    running, costs = (time.process_time() - began) / (ORIGINALS - 1), []
    for _ in range(9):
        await team.storage.db.rows("delete from counted_threads")
        began = time.process_time()
        await counts.count_neighbours(team.storage.db, ORIGINALS)
        costs.append((time.process_time() - began) / ORIGINALS)
    counting = statistics.median(costs)
    print(
        f"A run takes {running * 1000:.2f} ms of CPU, of which counting {counting * 1000:.2f} ms."
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--store", help="An empty database.")
    parser.add_argument("--threads", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = arguments.store or str(Path(folder, "threads.db"))
        members = [Agent("finder", tools=[look_up]), Agent("writer")]
        team = Team("shop", members, model=ScriptedModel(reply, price=(1, 2)), store=store)
        asyncio.run(share_of_counting(team))
        asyncio.run(copy_threads(team.storage.db, arguments.threads))
        print("The first, which counts all: {:.2f} s ({:.2f} s of CPU)".format(*timed(store)))
        for words in ([], ["--team", "shop", "--user", "u1"], ["--tool", "look_up", "--failed"]):
            clock, cpu = sorted(timed(store, *words) for _ in range(3))[1]
            print(f"stats {' '.join(words)}: {clock:.2f} s ({cpu:.2f} s of CPU)")


if __name__ == "__main__":
    main()
