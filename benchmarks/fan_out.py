"""The CPU and the request bytes of a `Map`, for more and more items, on SQLite."""

import tempfile
import time
from pathlib import Path

from teamgraph import Agent, Limits, Map, Member, Team
from teamgraph.testing import ScriptedModel

SIZES = (50, 500, 5000)


def measure(kind: str, count: int) -> tuple[float, int]:
    model = ScriptedModel(lambda request: "Found.")
    agent = Agent("researcher", model=model)
    member = {
        "function": Member(lambda given: given.input.upper(), name="upper"),
        "agent": agent,
        "team": Team("inner", [agent], mode="pipeline"),
    }[kind]
    plan = Member(lambda given: [f"topic {number:05}" for number in range(count)], name="plan")
    each = Team("each", [member], mode=Map(over=lambda work: work.input))
    limits = Limits(steps=None, tokens=None, parallel=8)
    store = Path(tempfile.mkdtemp(), "store.db")
    team = Team("report", [plan, each], mode="pipeline", limits=limits, store=store)
    began = time.process_time()
    assert len(team.run("Research").output) == count
    seconds = time.process_time() - began
    return seconds, sum(len(str(request.messages)) for request in model.requests)


if __name__ == "__main__":
    print("| member | items | CPU, s | ms an item | kB sent |\n|---|---|---|---|---|")
    for kind in ("function", "agent", "team"):
        measure(kind, 5)
        for count in SIZES:
            seconds, sent = measure(kind, count)
            each = seconds / count * 1000
            print(
                f"| {kind} | {count} | {seconds:.2f} | {each:.2f} | {sent / 1000:.0f} |", flush=True
            )
