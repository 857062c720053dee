"""One changed instruction, tried on 50 recorded threads: which did it make worse?"""

import re
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from teamgraph import Agent, Team, evaluate, tool
from teamgraph.testing import ScriptedModel, call

tool_calls = []
GIFT_CARD_ORDERS = {7, 23, 41}


def find_order(order: int) -> str:
    """How much an order cost, and how it was paid."""
    tool_calls.append("find_order")
    return f"${order + 10}, by {'gift card' if order in GIFT_CARD_ORDERS else 'credit card'}"


@tool(approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    tool_calls.append("refund")
    return "Refunded."


def model_reply(request):
    """Stands in for a model, which does as it is told."""
    instructions, task, *rest = request.messages
    order = int(re.search(r"\d+", task["content"])[0])
    results = [message["content"] for message in rest if message["role"] == "tool"]
    if len(results) < 2:
        return call("refund" if results else "find_order", order=order)
    amount, _, paid_by = results[0].partition(", by ")
    if "one short sentence" in instructions["content"]:
        return f"{amount} is on its way to your credit card."
    return f"I am sorry about order {order}. We have sent {amount} back to your {paid_by}."


billing = Agent("billing", instructions="Refund the order.", tools=[find_order, refund])
store = Path(tempfile.mkdtemp()) / "support.db"
team = Team("support", [billing], mode="pipeline", model=ScriptedModel(model_reply), store=store)

# Fifty real conversations, each with a refund that a person approved.
for order in range(1, 51):
    paused = team.run(f"Please refund order {order}.", thread_id=f"order-{order}")
    team.resume(paused.thread_id, paused.requirements[0].approve())


def same_facts(case, result):
    """The answer has the amount and the card that the recorded one had."""
    return all(fact in result.content for fact in re.findall(r"\$\d+|\w+ card", case.expected))


def contents():
    with closing(sqlite3.connect(store)) as database:
        return list(database.iterdump())


brief = billing.replace(instructions="Refund the order. Answer in one short sentence.")
tool_calls.clear()
before = contents()

report = evaluate(team.replace(members=[brief]), team.threads(), [same_facts], baseline=team)

print(report)
for case in report.worse:
    print(f"\n{case.name}\n  was: {case.expected}\n  now: {case.answer}")

assert {case.name for case in report.worse} == {"order-7", "order-23", "order-41"}
assert tool_calls == []
assert contents() == before
