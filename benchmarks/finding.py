"""How long it takes to find threads and requirements in a large store, and to erase a user.

python benchmarks/finding.py [--threads 100000] [--store postgresql://...]

A few real threads are run, and their rows are copied until there are enough. A store that is given
must be empty.
"""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

from teamgraph import Agent, Team, tool
from teamgraph.background import wait
from teamgraph.testing import ScriptedModel, call
from teamgraph.views.finding import find_waiting

ORIGINALS = 200
chance = random.Random(0)
WORDS = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(5000)]


@tool(approval=True)
def refund() -> str:
    return "Refunded."


def reply(request):
    if "refund" in request.messages[-1]["content"]:
        return call("refund")
    return " ".join(["thanks", *chance.choices(WORDS, k=60)])


clerk = Agent("clerk", model=ScriptedModel(reply), tools=[refund])


def fill(team: Team, threads: int) -> None:
    """One thread in a hundred waits for an approval, and each user has ten threads."""
    for number in range(ORIGINALS):
        task = " ".join(chance.choices(WORDS, k=20)) + " refund" * (number % 100 == 0)
        team.run(task, metadata={"shop": number})
    copied = {
        "threads": (
            "number, id, team, user_id, title, status, seq, created_at, updated_at",
            "number + {by}, id || '-{by}', team, 'user' || ((number + {by}) / 10), title, status,"
            " seq, created_at + {by}, updated_at + {by}",
        ),
        "journal": ("thread, seq, at, key, kind, body", "thread + {by}, seq, at, key, kind, body"),
        "thread_blobs": ("thread, hash", "thread + {by}, hash"),
        "run_labels": (
            "thread, run, name, value, digest",
            "thread + {by}, run, name, value, digest",
        ),
        "waiting": (
            "thread, id, kind, asked_at, body",
            "thread + {by}, id, kind, asked_at + {by}, body",
        ),
    }
    db = team.storage.db
    for by in range(ORIGINALS, threads, ORIGINALS):
        statements = []
        for table, (columns, values) in copied.items():
            originals = f"{columns.partition(',')[0]} <= {ORIGINALS}"
            select = f"select {values.format(by=by)} from {table} where {originals}"
            statements.append((f"insert into {table} ({columns}) {select}", ()))
        wait(db.batch(statements))
    if db.dialect == "postgres":
        wait(db.rows("analyze"))  # as its autovacuum would have


def measure(what: str, work, times: int = 5) -> None:
    """By the clock, and in this process's CPU."""
    seconds, cpu = [], []
    for _ in range(times):
        began, used = time.perf_counter(), time.process_time()
        work()
        seconds.append(time.perf_counter() - began)
        cpu.append(time.process_time() - used)
    medians = (f"{1000 * statistics.median(each):,.0f} ms" for each in (seconds, cpu))
    print(f"| {what} | {' | '.join(medians)} |", flush=True)


def filled_shop(store: str, threads: int) -> Team:
    team = Team("shop", [clerk], mode="pipeline", store=store)
    fill(team, threads)
    return team


def main(store: str, threads: int) -> None:
    team = filled_shop(store, threads)
    middle = team.threads(limit=threads // 2)[-1]

    def page(**filters):
        return lambda: team.threads(limit=50, **filters)

    measure("A page of 50 threads", page())
    measure("The same, half-way down", page(after=middle))
    measure("By last change", page(order="changed"))
    measure("By a label", page(metadata={"shop": 7}))
    measure("One user's first search", page(user_id="user500", search="absent"), 1)
    measure("The first search for a common word", page(search="thanks"), 1)
    measure("The first search for a word that no thread has", page(search="absent"), 1)
    measure("A later search for a common word", page(search="thanks"))
    measure("A later search for a word that no thread has", page(search="missing"))
    measure("A page of 50 requirements", lambda: wait(find_waiting({team.storage: None}, limit=50)))
    measure(f"All {len(team.requirements()):,} requirements", team.requirements)
    measure("Erasing a user", lambda: team.erase("user500"), 1)
    if Path(store).is_file():
        print(f"The store has {Path(store).stat().st_size / 2**20:,.0f} MB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=100_000)
    parser.add_argument("--store")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(arguments.store or f"{folder}/store.db", arguments.threads)
