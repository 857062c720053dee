"""The demo's team: a support desk with a research team inside it, and a script to play it."""

import asyncio
import sys
from itertools import pairwise

from teamgraph import Agent, Team, tool
from teamgraph.models.base import Listener, Reply, Request
from teamgraph.state.values import to_json
from teamgraph.testing import AutoModel, ScriptedModel, call
from teamgraph.testing.script import Line


def look_up_order(order: str) -> str:
    """Look up an order.

    Args:
        order: The order's number.
    """
    if "17" not in order:
        return "No such order."
    return "Order 17: a kettle, $49, delivered 3 days ago."


def read_policy() -> str:
    """Read the shop's policy on returns."""
    return "Damaged goods are refunded in full within 30 days."


@tool(approval=True)
def refund(order: str, amount: float) -> str:
    """Refund an order. In this demo, no money moves.

    Args:
        order: The order's number.
        amount: In dollars.
    """
    return f"Refunded ${amount:g} for order {order}."


def support() -> Team:
    """The team, with its scripted model."""
    research = Team(
        "research",
        [
            Agent("orders", instructions="Look up the order and report it.", tools=[look_up_order]),
            Agent("policy", instructions="Say what the policy allows here.", tools=[read_policy]),
        ],
        mode="pipeline",
        role="Checks an order against the policy",
    )
    billing = Agent("billing", role="Makes refunds", instructions="Use refund.", tools=[refund])
    return Team(
        "support",
        [research, billing],
        instructions="Ask research first. If a refund is due, ask billing. Then tell the customer.",
        model=ScriptedModel(_reply),
    )


async def _reply(request: Request) -> Line:
    """Each agent's next line, from how many results it has had since it was given its task."""
    if request.path[-1] == "lead" and not request.tools:  # the user wrote while the run waits
        return "The refund is waiting for an approval."
    results: list[str] = []
    for before, message in pairwise(request.messages):
        if message["role"] == "user" and before["role"] != "tool":  # else it only steers
            results = []
        elif message["role"] == "tool":
            results.append(message["content"])
    last = results[-1] if results else ""
    refunded, outcome = "", "**No refund was made.**"
    if "Refunded $" in last:
        refunded = last[last.index("Refunded $") :]
        outcome = f"**{refunded}** You can keep the kettle."
    script: dict[str, list[Line]] = {
        "lead": [
            call("delegate", member="research", task="Is order 17 due a refund? It came damaged."),
            call("delegate", member="billing", task="Refund $49 for order 17."),
            f"I am sorry about the cracked lid. {outcome}",
        ],
        "orders": [call("look_up_order", order="17"), last],
        "policy": [call("read_policy"), "It came damaged 3 days ago, so $49 is due."],
        "billing": [call("refund", order="17", amount=49), refunded or "It was not approved."],
    }
    lines = script.get(request.path[-1], ["I only know the script for order 17."])
    if sys.stderr.isatty():
        await asyncio.sleep(0.5)  # slow enough to watch
    return lines[min(len(results), len(lines) - 1)]


class StandIn(AutoModel):
    """Runs a visitor's own teams, and answers any description with one scripted suggestion."""

    async def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        if request.path:  # only a request for a suggestion comes from no agent
            return await super().complete(request, listener)
        jobs = {"researcher": "Gathers the facts", "writer": "Turns them into a short answer"}
        members = [
            {"name": name, "role": role, "instructions": f"{role}.", "tools": []}
            for name, role in jobs.items()
        ]
        role = "A scripted suggestion. With --model, it would fit your description."
        team = {"name": "desk", "role": role, "mode": "pipeline", "instructions": ""}
        return Reply(to_json(team | {"members": members}))
