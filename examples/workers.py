"""Submitting work to a worker. With a postgresql:// URL, the two can be on different machines."""

import asyncio
import tempfile
from pathlib import Path

from teamgraph import Agent, Team, tool
from teamgraph.testing import ScriptedModel, call
from teamgraph.workers import Worker


@tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    return f"Refunded {order}."


async def main(store: Path) -> None:
    model = ScriptedModel([call("refund", order="17"), "Order 17 is refunded."])
    billing = Agent("billing", tools=[refund], model=model)
    team = Team("support", [billing], mode="pipeline", store=store)

    worker = Worker(team)  # or, in another process: teamgraph worker FILE.py:team
    serving = asyncio.create_task(worker.serve())

    thread = await team.asubmit("Refund order 17")
    [requirement] = (await thread.await_result(timeout=60)).requirements
    print(requirement.message)

    await team.asubmit(requirement.approve(), thread_id=thread.id)
    print((await thread.await_result(timeout=60)).content)

    worker.stop()
    await serving


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(Path(folder) / "support.db"))
