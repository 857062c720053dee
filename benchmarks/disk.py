"""Disk used by a thread as it grows: `python benchmarks/disk.py`.

Fails if a thread ten times as long takes over twelve times the disk, or if an attachment is stored
more than once. Sizes are of the closed SQLite file, less that of an empty store.
"""

import functools
import itertools
import random
import sys
import tempfile
from pathlib import Path

from teamgraph import Agent, Checkpointer, File, Limits, Rules, RunContext, Team
from teamgraph.testing import ScriptedModel, call

LIMITS = Limits(steps=None, handoffs=None, tokens=None)
MOST = 12
ATTACHMENT = File(b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(2**20), "photo.png")
_numbers = itertools.count()


def words():
    """About 500 bytes, never the same twice, so that none is saved by being stored by hash."""
    return " ".join(f"w{next(_numbers):08}" for _ in range(50))


def read(page: int) -> str:
    return words()


def conversation(store, length, window=128_000, files=()):
    """Each run: the lead delegates, the member calls a tool, and both answer."""

    def reply(request):
        if request.purpose == "summary" or request.messages[-1]["role"] == "tool":
            return words()
        is_lead = request.path[-1] == "lead"
        return call("delegate", member="reader", task=words()) if is_lead else call("read", page=1)

    model = ScriptedModel(reply, context_window=window)
    team = Team("team", [Agent("reader", tools=[read])], model=model, limits=LIMITS, store=store)
    for _ in range(length):
        team.run(words(), thread_id="t", files=files)
    return team


def summarised(store, length):
    return conversation(store, length, window=4000)


def one_long_run(store, length, approval=False):
    """One agent calls a tool over and over, and is shown all its earlier calls each time."""
    pages = iter(range(length))

    def reply(request):
        page = next(pages, None) if request.purpose == "model" else None
        return words() if page is None else call("read", page=page)

    rules = Rules(ask=["read"]) if approval else None
    reader = Agent("reader", model=ScriptedModel(reply), tools=[read], rules=rules)
    team = Team("team", [reader], mode="pipeline", limits=LIMITS, store=store)
    result = team.run(words(), thread_id="t")
    while result.requirements:
        result = team.resume("t", result.requirements[0].approve())
    return team


def approvals(store, length):
    return one_long_run(store, length, approval=True)


def attached(store, length):
    """The same file comes with every task, and the thread is forked as often."""
    team = conversation(store, length, files=[ATTACHMENT])
    for _ in range(length):
        team.thread("t").fork(0)
    return team


def appended(ctx: RunContext) -> None:
    ctx.state.setdefault("notes", []).append(words())


def rebuilt(ctx: RunContext) -> None:
    ctx.state["notes"] = [*ctx.state.get("notes", []), words()]


def added_to(ctx: RunContext) -> None:
    ctx.state.setdefault("notes", [])
    ctx.state["notes"] += [{"text": words()}]


def keyed(ctx: RunContext) -> None:
    ctx.state.setdefault("notes", {})[ctx.call_id] = words()


def joined(ctx: RunContext) -> None:
    ctx.state["notes"] = ctx.state.get("notes", "") + words()


GROWING = {
    appended: "A list that is appended to",
    rebuilt: "A list that is built anew",
    added_to: "A list with `+=`",
    keyed: "A dict",
    joined: "A text",
}


def growing_state(grow, compiled, store, length):
    """In each run, a tool adds to a value in `state`."""

    def reply(request):
        is_done = request.purpose == "summary" or request.messages[-1]["role"] == "tool"
        return "Done." if is_done else call(grow.__name__)

    agent = Agent("a", model=ScriptedModel(reply), tools=[grow], store=store)
    if compiled:
        graph = agent.compile(checkpointer=Checkpointer(agent.storage.db))
        for _ in range(length):
            graph.invoke({"messages": "Go."}, {"configurable": {"thread_id": "t"}})
    else:
        for _ in range(length):
            agent.run("Go.", thread_id="t")
    return agent


def on_disk(workload, length):
    with tempfile.TemporaryDirectory() as folder:
        team = workload(Path(folder, "store.db"), length)
        steps = sum(len(thread.steps()) for thread in team.threads())
        team.storage.db.close()
        return sum(path.stat().st_size for path in Path(folder).iterdir()), steps


def measure(workload, length):
    """Bytes beyond those of an empty store, and steps."""
    size, steps = on_disk(workload, length)
    return size - on_disk(conversation, 0)[0], steps


def main():
    failures = []
    print("| Thread | Steps | Disk | Steps | Disk | Growth |\n|---|--:|--:|--:|--:|--:|")
    for name, workload, length in [
        ("A conversation", conversation, 30),
        ("A conversation that outgrows its window", summarised, 30),
        ("One run of tool calls", one_long_run, 60),
        ("One run with a pause at each call", approvals, 60),
        *(
            (
                f"{what} in state, under {way}",
                functools.partial(growing_state, grow, way != "run"),
                60 if way == "run" else 10,
            )
            for grow, what in GROWING.items()
            for way in ("run", "compile()")
        ),
    ]:
        (short, few), (long, many) = measure(workload, length), measure(workload, length * 10)
        row = (
            name,
            few,
            f"{short // 1024:,} KB",
            many,
            f"{long // 1024:,} KB",
            f"{long / short:.1f}x",
        )
        print("|", " | ".join(map(str, row)), "|")
        if long > MOST * short:
            failures.append(f"{name} grew over {MOST} times.")
    size, _ = measure(attached, 10)
    print(f"\nA 1,024 KB file attached to 10 runs, in a thread with 10 forks: {size // 1024:,} KB")
    if size > 1.5 * len(ATTACHMENT.data):
        failures.append("The attachment is stored more than once.")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
