"""Teams for the command line's tests. A task is a JSON list of the calls that `clerk` makes."""

import json
import time
from pathlib import Path

from teamgraph import Agent, Limits, Team, tool
from teamgraph.testing import ScriptedModel, call

print("shop is loading")


@tool(approval=True)
def refund(order: str, amount: float) -> str:
    """Refund an order."""
    print("refunding")
    with Path("ledger.txt").open("a") as ledger:
        ledger.write(f"{order} {amount:g}\n")
    return f"Refunded {amount:g} for {order}."


@tool(user_input=["pin"])
def unlock(pin: str) -> str:
    """Unlock the till."""
    return f"Unlocked with {pin}."


@tool(user_input=["city", "floor"])
def ship(city: str, floor: int) -> str:
    """Ship it."""
    return f"Shipped to {city}, floor {floor}."


@tool(external=True)
def locate() -> str:
    """Find the van."""


def look_up() -> str:
    """Look up the stock."""
    return "In stock."


def hang() -> str:
    """Take a long time."""
    time.sleep(60)
    return "Too late."


def reply(request):
    messages = request.messages
    said = max(n for n, message in enumerate(messages) if message["role"] == "user")
    task = messages[said]["content"]
    if Path("outage").exists():
        return RuntimeError("The model is down.")
    if results := [m["content"] for m in messages[said:] if m["role"] == "tool"]:
        return " ".join(results)
    if isinstance(task, str) and "[[" in task:
        calls = json.JSONDecoder().raw_decode(task[task.rindex("[[") :])[0]
        return [call(name, **arguments) for name, arguments in calls]
    return f"You said: {task}"


clerk = Agent(
    "clerk",
    instructions="Be brief.",
    tools=[refund, unlock, ship, locate, look_up, hang],
    memory=True,
    model=ScriptedModel(reply),
)
shop = Team("shop", [clerk], mode="pipeline")


def tight():
    return shop.replace(limits=Limits(steps=1))


def stored():
    return shop.replace(store="own.db")


def filing():
    from teamgraph.tools import Files

    return shop.replace(members=[clerk.replace(tools=[Files("notes", per="thread")])])
