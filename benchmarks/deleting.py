"""What it costs to prune many threads, or to erase their user, and how long that holds up a loop.

python benchmarks/deleting.py [--threads 10000 100000] [--store postgresql://...]

Meanwhile a task on the same event loop writes to the same store, as a run would. A stall is a time
in which that loop does nothing else. CPU is this process's, so it leaves out PostgreSQL's server.
A store that is given must be empty, so give it one size, and `--only prune` or `--only erase`.
"""

import argparse
import asyncio
import gc
import tempfile
import time
from datetime import timedelta

from finding import filled_shop

from teamgraph import Team
from teamgraph.background import wait

TICK = 0.005
WORK = {
    "prune": lambda team: team.prune(timedelta(0)),
    "erase": lambda team: team.erase("ada").threads,
}


async def repeat(work, pause: float, longest: list[float]) -> None:
    while True:
        began = time.perf_counter()
        await work()
        longest[0] = max(longest[0], time.perf_counter() - began)
        await asyncio.sleep(pause)


async def measure(team: Team, name: str) -> str:
    stall, write_wait = [0.0], [0.0]
    write = "update threads set notifies = 0 where number = 1"
    beside = [
        asyncio.create_task(repeat(lambda: asyncio.sleep(TICK), 0, stall)),
        asyncio.create_task(repeat(lambda: team.storage.db.rows(write), 0.05, write_wait)),
    ]
    cpu, wall = time.process_time(), time.perf_counter()
    deleted = await asyncio.to_thread(WORK[name], team)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    await asyncio.sleep(0.1)  # for the last stall, and the last write, to end
    for task in beside:
        task.cancel()
    waits = f"{(stall[0] - TICK) * 1e3:,.0f} ms | {write_wait[0] * 1e3:,.0f} ms"
    return f"| `{name}` | {deleted:,} | {cpu:.2f} s | {wall:.2f} s | {waits} |"


def main(name: str, threads: int, store: str) -> None:
    team = filled_shop(store, threads)
    # One thread in a hundred is paused and is not hers, so it stays.
    wait(team.storage.db.rows("update threads set user_id = 'ada' where number % 100 != 1"))
    wait(team.storage.db.rows("update threads set updated_at = 0"))
    wait(team.storage.db.flush())
    gc.collect()  # of what filling the store left
    print(asyncio.run(measure(team, name)), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--only", choices=WORK)
    parser.add_argument("--store")
    arguments = parser.parse_args()
    print(
        "| Call | Threads | CPU | Time | Longest stall | Longest wait to write |\n"
        + "|---" * 6
        + "|"
    )
    for name in [arguments.only] if arguments.only else WORK:
        for threads in arguments.threads:
            with tempfile.TemporaryDirectory() as folder:
                main(name, threads, arguments.store or f"{folder}/store.db")
