"""A team for each feature, at its usual size and at ten times that: `delegate_1`, `delegate_10`."""

import asyncio
import os
from pathlib import Path

from workloads import lead, lookup, workers

from teamgraph import Agent, Hooks, Knowledge, Limits, Team, tool

FOLDER = Path(os.environ["BENCH_FOLDER"])
LIFTED = Limits(steps=None, handoffs=None, tokens=None, parallel=None)


def agents(count, script="steps=1", **options):
    options.setdefault("tools", [lookup])
    return [Agent(n, model=f"openai:{m}", **options) for n, m in workers(count, script).items()]


def led(members, **options):
    return {"members": members, "model": f"openai:{lead(len(members))}", **options}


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

    return {"members": agents(1, tools=[lookup]), "mode": "swarm"}


FEATURES = {
    "delegate": lambda size: led(agents(3 * size)),
    "nested_approvals": nested_approvals,
    "hooked_pipeline": hooked_pipeline,
    "tool_loop": lambda size: {"members": agents(1, f"steps={10 * size}"), "mode": "swarm"},
    "long_answer": lambda size: {"members": agents(1, f"words={1000 * size}"), "mode": "swarm"},
    "memory_and_plans": lambda size: led(agents(size, reasoning="openai:worker"), memory=True),
    "knowledge": knowledge,
}


def __getattr__(name):
    feature, _, size = name.rpartition("_")
    if feature not in FEATURES:
        raise AttributeError(name)
    return Team(name, **FEATURES[feature](int(size)), limits=LIFTED, store=FOLDER / "bench.db")
