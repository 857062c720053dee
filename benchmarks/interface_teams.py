"""A team for each feature, at its usual size and at ten times that: `delegate_1`, `delegate_10`."""

import asyncio
import os
from pathlib import Path

from finding import clerk
from workloads import lead, lookup, workers

from teamgraph import (
    Agent,
    Branch,
    File,
    Hooks,
    Knowledge,
    Limits,
    Loop,
    Map,
    Member,
    Team,
    Toolbox,
    tool,
)

FOLDER = Path(os.environ["BENCH_FOLDER"])
LIFTED = Limits(steps=None, handoffs=None, tokens=None, parallel=None)
LINE = "A line of a log, or of a report, with fifty bytes.\n"


def agents(count, script="steps=1", **options):
    options.setdefault("tools", [lookup])
    return [Agent(n, model=f"openai:{m}", **options) for n, m in workers(count, script).items()]


def led(members, **options):
    return {"members": members, "model": f"openai:{lead(len(members))}", **options}


def alone(script, **options):
    return {"members": agents(1, script, **options), "mode": "swarm"}


def function(name):
    async def work(given):
        return "done"

    return Member(work, name=name)


def nested_approvals(size):
    """Departments that each route to a clerk, whose one call needs approval."""
    clerks = agents(1, tools=[tool(lookup, approval=True)])
    return led([Team(f"m{n + 1}", **led(clerks, mode="route")) for n in range(2 * size)])


def hooked_pipeline(size):
    """A pipeline that passes long drafts along, and is hooked at every stage."""

    async def trim(ctx, text):
        ctx.state["seen"] = ctx.state.get("seen", 0) + 1
        return text.strip()

    hooks = Hooks(pre=[trim], post=[trim])
    return {"members": agents(3 * size, "words=300", hooks=hooks), "mode": "pipeline"}


def knowledge(size):
    (folder := FOLDER / f"documents-{size}").mkdir(exist_ok=True)
    for number in range(20 * size):
        if not (path := folder / f"{number}.md").exists():
            path.write_text(f"item {number} " + "some detail, " * 400)
    search = Knowledge([folder])

    async def lookup(key: str) -> list:
        return await asyncio.to_thread(search.search, FOLDER / "bench.db", key)

    return alone("steps=1", tools=[lookup])


def mapped(member, items):
    return {"members": [member], "mode": Map(over=lambda work: range(items))}


def loop(size):
    """An agent writes and a function checks, for 3 or 30 rounds."""
    rounds = 3 * size
    mode = Loop(until=lambda work: len(work.outcomes) == 2 * rounds, max_rounds=rounds)
    return {"members": [*agents(1, "steps=0"), function("check")], "mode": mode}


def files_out(size):
    """A tool makes 2 or 20 files of 50 KB."""

    async def lookup(key: str) -> File:
        return File((key + LINE * 1000).encode(), f"{key}.txt")

    return alone(f"steps={2 * size}", tools=[lookup])


def large_results(size):
    """Three results, each of 100 KB or 1 MB."""

    async def lookup(key: str) -> str:
        return key + LINE * 2000 * size

    return alone("steps=3", tools=[lookup])


def toolbox(size):
    """An agent finds its tool among 50 or 500."""
    others = [tool(lookup, name=f"t{n}", description=f"Do job {n}.") for n in range(50 * size)]
    return alone("find=1,steps=3", tools=[Toolbox([lookup, *others], description="Jobs.")])


def steering(size):
    """It pauses at its 10th or 100th call."""
    last = f"item-{10 * size - 1}"
    guarded = tool(lookup, approval=lambda ctx, arguments: arguments["key"] == last)
    return alone(f"steps={10 * size}", tools=[guarded])


def shop(size):
    """Its store is filled with 1,000 or 10,000 threads."""
    return {"members": [clerk], "mode": "pipeline", "store": FOLDER / f"shop-{size}.db"}


def is_done(case, result):
    return result.content.startswith("done")


RUNS = {
    "delegate": lambda size: led(agents(3 * size)),
    "nested_approvals": nested_approvals,
    "hooked_pipeline": hooked_pipeline,
    "tool_loop": lambda size: alone(f"steps={10 * size}"),
    "long_answer": lambda size: alone(f"words={1000 * size}"),
    "memory_and_plans": lambda size: led(agents(size, reasoning="openai:worker"), memory=True),
    "knowledge": knowledge,
    "map_of_agents": lambda size: mapped(*agents(1, "steps=0"), 15 * size),
    "map_of_functions": lambda size: mapped(function("each"), 30 * size),
    "branch": lambda size: {"members": agents(3 * size), "mode": Branch(choose=lambda work: "m2")},
    "loop": loop,
    "function_pipeline": lambda size: {
        "members": [function(f"f{n}") for n in range(5 * size)],
        "mode": "pipeline",
    },
    "lone_agent": lambda size: {"model": f"openai:worker,steps={2 * size}", "tools": [lookup]},
    "files_out": files_out,
    "large_results": large_results,
    "toolbox": toolbox,
}
"""Those that are timed as one task, with any approvals that it needs."""

OTHERS = {"chat": lambda size: alone("steps=0"), "steering": steering, "shop": shop}


def __getattr__(name):
    feature, _, size = name.rpartition("_")
    if feature not in RUNS | OTHERS:
        raise AttributeError(name)
    options = {"store": FOLDER / "bench.db"} | (RUNS | OTHERS)[feature](int(size))
    if "members" not in options:
        return Agent(name, **options)
    return Team(name, limits=LIFTED, **options)
