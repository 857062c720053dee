"""What workers on PostgreSQL can do: runs a second, round trips a step, and time to take over.

    python benchmarks/workers.py [--runs 400]

It starts a throw-away server on loopback, with `fsync` on. The model answers at once, so the
figures are teamgraph's own cost. A run has 5 model calls, with a tool call between each two.
Round trips are counted on the wire, by a proxy between one worker and the server.
"""

import argparse
import asyncio
import contextlib
import logging
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import psutil

from teamgraph import Agent, Limits, Team
from teamgraph.background import wait
from teamgraph.testing import ScriptedModel, call
from teamgraph.workers import Worker

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.postgres import Postgres

MODEL_CALLS = 5
CONCURRENCY = 10


async def look_up() -> str:
    """Look the order up."""
    return "Shipped."


async def reply(request):
    task = request.messages[1]["content"].split()[-1]
    if task == "slow":
        await asyncio.sleep(1)
        return "Done."
    made = sum(message["role"] == "tool" for message in request.messages) + 1
    return call("look_up") if made < int(task) else "The order has been shipped."


def team_on(url):
    clerk = Agent("clerk", tools=[look_up], model=ScriptedModel(reply))
    return Team("shop", [clerk], mode="pipeline", limits=Limits(steps=None), store=url)


def work(url, ready):
    logging.disable(logging.WARNING)
    team = team_on(url)
    team.replace(store=None).run("2")  # so that imports are not timed
    ready.wait()
    Worker(team, concurrency=CONCURRENCY).run()


@contextlib.contextmanager
def workers(url, count):
    context = multiprocessing.get_context("spawn")
    ready = context.Barrier(count + 1)
    processes = [context.Process(target=work, args=(url, ready)) for _ in range(count)]
    for process in processes:
        process.start()
    try:
        ready.wait()
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.join()


def one_value(team, sql):
    return wait(team.storage.db.rows(sql))[0][0]


def finish(team, leaving=0):
    while one_value(team, "select count(*) from threads where tries is not null") > leaving:
        time.sleep(0.05)


def cpu_seconds(processes):
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)


def server_cpu_seconds(server):
    [(backend,)] = server.execute(
        "select pid from pg_stat_activity where backend_type = 'checkpointer'"
    )
    postmaster = psutil.Process(backend).parent()
    seconds = sum(postmaster.cpu_times()[:4])  # with the children that have ended
    for child in postmaster.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:2])
    return seconds


def throughput(server, count, runs):
    team = team_on(url := server.new_database())
    for _ in range(runs + 50):
        team.submit(str(MODEL_CALLS))
    with workers(url, count) as processes:

        def reading():
            left = one_value(team, "select count(*) from threads where tries is not null")
            return -left, time.monotonic(), cpu_seconds(processes), server_cpu_seconds(server)

        finish(team, leaving=runs)
        before = reading()
        finish(team)
        done, seconds, ours, servers = (b - a for a, b in zip(before, reading(), strict=True))
        connections = one_value(
            team, "select count(*) from pg_stat_activity where datname = current_database()"
        )
    assert len(team.threads(status="completed")) == runs + 50
    print(
        f"{count} worker(s): {done / seconds:.1f} runs/s. CPU a run: {1000 * ours / done:.0f} ms"
        f" in the worker, {1000 * servers / done:.0f} ms in PostgreSQL."
        f" {connections - 1} connections."
    )


class CountingProxy:
    """Counts each time that the server speaks after a client has."""

    def __init__(self, port):
        self.trips, self._target = 0, port
        listener = wait(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.port = listener.sockets[0].getsockname()[1]

    async def _serve(self, client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self._target)
        is_asked = False

        async def relay(reader, writer, is_client):
            nonlocal is_asked
            with contextlib.closing(writer), contextlib.suppress(OSError):
                while data := await reader.read(2**16):
                    self.trips += is_asked and not is_client
                    is_asked = is_client
                    writer.write(data)

        await asyncio.gather(
            relay(client_reader, server_writer, True), relay(server_reader, client_writer, False)
        )


def round_trips(server, runs=40):
    team, proxy = team_on(url := server.new_database()), CountingProxy(server.port)

    def trips_a_run(model_calls):
        before = proxy.trips
        for _ in range(runs):
            team.submit(str(model_calls))
        finish(team)
        return (proxy.trips - before) / runs

    with workers(url.replace(f":{server.port}/", f":{proxy.port}/"), 1):
        _, short, long = map(trips_a_run, (MODEL_CALLS, MODEL_CALLS, MODEL_CALLS + 20))
        before = proxy.trips
        time.sleep(8)
        idle = (proxy.trips - before) / 8
    each, steps = (long - short) / 40, 2 * MODEL_CALLS - 1
    print(
        f"Round trips: {each:.2f} for each further model or tool step; {short:.1f} for a whole run "
        f"of {steps} steps ({short / steps:.2f} a step); {idle:.1f} a second for an idle worker."
    )


def takeover(server, number, word):
    team = team_on(url := server.new_database())
    with workers(url, 2) as processes:
        threads = [team.submit("slow") for _ in range(2 * CONCURRENCY)]
        while one_value(team, "select count(distinct owner) from threads") < 2:
            time.sleep(0.01)
        os.kill(processes[0].pid, number)
        began = time.monotonic()
        assert {thread.wait(60).status for thread in threads} == {"completed"}
        print(f"A {word} worker's threads were finished in {time.monotonic() - began:.1f} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=400)
    runs = parser.parse_args().runs
    with Postgres() as server:
        for setting in ("fsync", "full_page_writes"):
            server.execute(f"alter system set {setting} = on")
        server.restart()
        print(f"{os.cpu_count()} cores, load average {psutil.getloadavg()[0]:.1f}")
        throughput(server, 1, runs)
        throughput(server, 2, runs)
        round_trips(server)
        takeover(server, signal.SIGKILL, "killed")
        takeover(server, signal.SIGSTOP, "frozen")


if __name__ == "__main__":
    main()
