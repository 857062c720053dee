"""A wrong answer: found in the timeline, tried in a fork, fixed, and kept as a regression test."""

import tempfile
from pathlib import Path

from teamgraph import Agent, Team
from teamgraph.testing import ScriptedModel, assert_replays, call


def model_reply(request):
    """Stands in for a model, which believes what its tool says."""
    last = request.messages[-1]
    return f"It costs ${last['content']}." if last["role"] == "tool" else call("price", item="pen")


def shop(price) -> Team:
    clerk = Agent("clerk", tools=[price])
    return Team(
        "shop", [clerk], mode="swarm", model=ScriptedModel(model_reply), store=folder / "db"
    )


def price(item: str) -> float:
    """An item's price in dollars."""
    return 250


folder = Path(tempfile.mkdtemp())
broken = shop(price)
print(broken.run("What does a pen cost?", thread_id="complaint").content)

# Find it: the tool gave cents.
thread = broken.thread("complaint")
suspect = next(step for step in thread.steps() if step.kind == "tool")
print(f"Step {suspect.index}: {suspect.name}({suspect.input}) gave {suspect.output}")

# Try it: with the right figure there, is the answer right?
fork = thread.fork(suspect.index, output=2.5)
assert broken.run(None, thread_id=fork.id).content == "It costs $2.5."
print(thread.diff(fork))

# Keep it: the fork is what should have happened, and the test holds the real tool to it.
expected = fork.export(folder / "pen_price.json")
print(broken.replay(expected, live="price").divergence)


def price(item: str) -> float:
    """An item's price in dollars."""
    return 250 / 100


assert not broken.replay(expected, live="price").matches
assert_replays(shop(price), expected, live="price")
