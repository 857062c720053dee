"""How cost grows, and what does not depend on size. Usage: scaling.py [NAME...]"""

import asyncio
import gc
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from statistics import mean, median

import psutil
import with_teamgraph
from compare import model_server
from peers import with_bare_langgraph
from workloads import TASK, Workload, lead, lookup, workers

from teamgraph import Agent, History, Limits, Team, tool
from teamgraph.models.base import Model, Reply
from teamgraph.testing import AutoModel, call

LIFTED = Limits(steps=None, handoffs=None, tokens=None, parallel=None)


class Instant(Model):
    """Replies at once without reading the prompt, so that only teamgraph's own work is timed."""

    name, context_window = "instant", 10**9

    def __init__(self, reply):
        self.reply = reply

    async def complete(self, request, listener=None):
        reply = self.reply(request)
        reply = await reply if asyncio.iscoroutine(reply) else reply
        return Reply(reply) if isinstance(reply, str) else Reply(calls=reply)


def database():
    return Path(tempfile.mkdtemp(dir=FOLDER), "bench.db")


def many_steps(count):
    def reply(request):
        done = len(request.messages) // 2 - 1
        return [call("lookup", key=str(done))] if done < count else "done"

    member = Agent("a", tools=[lookup])
    team = Team("t", [member], mode="swarm", model=Instant(reply), limits=LIFTED, store=database())
    return lambda: team.arun(TASK)


def many_members(count):
    members = [Agent(f"m{n}") for n in range(count)]
    model = Instant(lambda _: "done")
    team = Team("t", members, mode="broadcast", model=model, limits=LIFTED, store=database())
    return lambda: team.arun(TASK)


def many_turns(count):
    def reply(request):
        is_lead = request.path[-1] == "lead" and request.purpose == "model"
        delegates = is_lead and request.messages[-1]["role"] == "user"
        return [call("delegate", member="a", task="Go.")] if delegates else "done"

    options = {"history": History(summary=False), "store": database()}
    team = Team("t", [Agent("a")], model=Instant(reply), **options)

    async def converse():
        thread_id = (await team.arun(TASK)).thread_id
        for _ in range(count - 1):
            await team.arun(TASK, thread_id=thread_id)

    return converse


def many_threads(count):
    team = Team("t", [Agent("a")], mode="swarm", model=Instant(lambda _: "done"), store=database())

    async def fill():
        for _ in range(count):
            await team.arun(TASK)

    return fill


async def cost_of(work, repeats):
    """The mean time, since a median would leave out the full garbage collections."""
    await work()
    times = []
    for _ in range(repeats):
        began = time.process_time()
        await work()
        times.append(time.process_time() - began)
    gc.collect()
    tracemalloc.start()
    await work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return mean(times), peak


async def growth():
    sizes = {many_steps: 100, many_members: 30, many_turns: 50, many_threads: 100}
    for make, size in sizes.items():
        small, large = await cost_of(make(size), 50), await cost_of(make(size * 10), 5)
        print(
            f"{make.__name__[5:]}, {size} to {size * 10}: CPU {small[0] * 1e3:.0f} to "
            f"{large[0] * 1e3:.0f} ms ({large[0] / small[0]:.1f}x), "
            f"peak memory {large[1] / small[1]:.1f}x"
        )


def crowded_store(others):
    """A store with copies of one finished thread, and a team that pauses."""

    @tool(approval=True)
    def pay() -> str:
        return "paid"

    team = Team("t", [Agent("a", tools=[pay])], mode="swarm", model=AutoModel(), store=database())
    paused = team.run(TASK, thread_id="first")
    team.resume("first", paused.requirements[0].approve())
    with sqlite3.connect(team.store) as db:
        db.executemany(
            "insert into threads (id, team, status, seq, created_at, updated_at)"
            " select ?, team, status, seq, created_at, updated_at from threads where number = 1",
            ((os.urandom(10).hex(),) for _ in range(others)),
        )
        db.execute(
            "insert into journal select number, journal.seq, at, key, kind, body"
            " from threads, journal where number > 1 and thread = 1"
        )
    return team


async def crowding():
    teams = {count: await asyncio.to_thread(crowded_store, count) for count in (10, 100_000)}
    times = {count: ([], []) for count in teams}
    for _ in range(200):
        for count, team in teams.items():
            paused = await team.arun(TASK)
            team.storage.take_cached_state(paused.thread_id)  # as another process would find it
            began = time.perf_counter()
            [requirement] = team.thread(paused.thread_id).requirements
            opened = time.perf_counter()
            await team.aresume(paused.thread_id, requirement.approve())
            times[count][0].append(opened - began)
            times[count][1].append(time.perf_counter() - opened)
    for count, (opening, resuming) in times.items():
        print(
            f"{count} threads stored: open {median(opening) * 1e3:.2f} ms, "
            f"resume {median(resuming) * 1e3:.2f} ms"
        )


async def stalls_of(name, build, store):
    run = await build(Workload(workers(1, "steps=1,delay=1"), 4, lead(1, "delay=1")), store)
    await run("warm-up")
    gc.collect()
    stalls, memory, collections, process = [], [], [], psutil.Process()

    def collecting(phase, _):
        now = time.perf_counter()
        collections.append((now, 0) if phase == "start" else (collections.pop()[0], now))

    async def watch():
        while True:
            began = time.perf_counter()
            await asyncio.sleep(0.01)
            ended = time.perf_counter()
            collected = sum(stop - start for start, stop in collections)
            collections.clear()
            stalls.append((ended - began - 0.01, collected))
            memory.append(process.memory_info().rss)

    watcher, began = asyncio.create_task(watch()), time.perf_counter()
    gc.callbacks.append(collecting)
    answers = await asyncio.gather(*(run(f"t{n}") for n in range(1000)))
    gc.callbacks.remove(collecting)
    watcher.cancel()
    print(
        f"1,000 threads at once, {name}: {sum(a.startswith('done') for a in answers)} completed in "
        f"{time.perf_counter() - began:.1f} s, {max(memory) / 1e6:.0f} MB, longest stall "
        f"{max(stalls)[0] * 1e3:.0f} ms, or {max(a - b for a, b in stalls) * 1e3:.0f} ms "
        "without garbage collection"
    )


async def at_once():
    with model_server() as environment:
        os.environ.update(environment)
        await stalls_of("teamgraph", with_teamgraph.build, database())
        await stalls_of("the floor", with_bare_langgraph.build, None)
        await with_bare_langgraph.client().close()


async def board():
    """Uneven plans: wall time against the longest chain of dependencies."""
    ratios = []
    for seed in range(10):
        rng, plan, ends = random.Random(seed), [], {}
        for name in map(str, range(20)):
            needs = rng.sample(list(ends), min(len(ends), rng.randint(0, 2)))
            seconds = rng.choice([0.05, 0.1, 0.2, 0.8])
            ends[name] = seconds + max((ends[need] for need in needs), default=0)
            plan.append(call("add_task", id=name, member="a", task=f"{seconds}", depends_on=needs))

        async def reply(request, plan=plan):
            if request.path[-1] == "lead":
                return plan if len(request.messages) == 2 else "done"
            await asyncio.sleep(float(request.messages[-1]["content"].split()[-1]))
            return "done"

        team = Team("t", [Agent("a")], mode="tasks", model=Instant(reply), limits=LIFTED)
        await team.replace(model=AutoModel()).arun(TASK)
        began = time.perf_counter()
        await team.arun(TASK)
        ratios.append((time.perf_counter() - began) / max(ends.values()))
    print(f"task board: {median(ratios):.3f}x the critical path, at worst {max(ratios):.3f}x")


async def start_up():
    for name, arguments in {
        "import teamgraph": ["-c", "import teamgraph"],
        "from teamgraph import Team": ["-c", "from teamgraph import Team"],
        "teamgraph --help": ["-m", "teamgraph", "--help"],
    }.items():
        times = []
        for _ in range(9):
            began = time.perf_counter()
            subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
            times.append(time.perf_counter() - began)
        print(f"{name}: {median(times):.2f} s")


async def building():
    store, times = database(), []
    for _ in range(500):
        began = time.perf_counter()
        members = [Agent(f"m{n}", role="Looks up", tools=[lookup]) for n in range(3)]
        assert Team("t", members, model="openai:gpt-6.1-terra", store=store).storage
        times.append(time.perf_counter() - began)
    print(f"building a team of three: {median(times) * 1e3:.2f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as FOLDER:
        for measure in (at_once, growth, crowding, board, start_up, building):
            if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
                asyncio.run(measure())
