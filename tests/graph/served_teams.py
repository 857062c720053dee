"""The graphs that test_server.py has `langgraph dev` load. This runs in the server's process."""

import asyncio
import os
from dataclasses import dataclass

from teamgraph import Agent, Knowledge, RunContext, Team, tool
from teamgraph.testing import AutoModel, ScriptedModel, call
from teamgraph.tools import Files


@dataclass
class Verdict:
    order: int
    is_refunded: bool


@tool(approval=True)
def refund(ctx: RunContext, order: int) -> str:
    """Refund an order."""
    with open(ctx.state["ledger"], "a") as ledger:
        ledger.write(f"{order}\n")
    ctx.state["refunded"] = order
    return f"Order {order} is refunded in {ctx.state.get('currency', 'euros')}."


def reply(request):
    """The lead delegates the user's words, and billing refunds the order that they end with."""
    last = request.messages[-1]
    if last["role"] == "tool":
        return last["content"]
    words = last["content"].splitlines()[-1]
    if any(offered["function"]["name"] == "delegate" for offered in request.tools):
        return call("delegate", member="billing", task=words)
    return call("refund", order=int(words.split()[-1]))


def shop(model, store):
    members = [Agent("billing", tools=[refund]), Agent("shipping")]
    return Team("shop", members, model=model, store=store).compile()


async def wait_for_release(ctx: RunContext) -> None:
    """End once there is a file that is named after the thread."""
    while not await asyncio.to_thread(os.path.exists, f"{ctx.thread_id}.released"):
        await asyncio.sleep(0.05)


async def block_the_loop() -> str:
    """Make a call that the server forbids."""
    return os.getcwd()


def solo(function):
    def use_it(request):
        last = request.messages[-1]
        return last["content"] if last["role"] == "tool" else call(function.__name__)

    member = Agent("a", tools=[function])
    return Team("solo", [member], mode="swarm", model=ScriptedModel(use_it), store="solo.db")


def equipped():
    """It uses what is loaded or set up on first use: the index, memory, files and JSON Schema."""
    replies = [
        call("search_knowledge", query="refund"),
        call("remember", fact="Ada likes tea."),
        call("write_file", path="notes/a.txt", text="Noted."),
        call("list_files"),
        '{"is_done": true}',
    ]
    member = Agent("a", tools=[Files("files")], memory=True, knowledge=Knowledge("handbook"))
    team = Team("t", [member], mode="swarm", model=ScriptedModel(replies))
    schema = {"type": "object", "properties": {"is_done": {"type": "boolean"}}}
    return team.compile(output_schema=schema)


def graphs():
    members = [Agent("a"), Team("inner", [Agent("b"), Agent("c")], mode="pipeline")]
    return {
        "scripted_memory": shop(ScriptedModel(reply), None),
        "scripted_sqlite": shop(ScriptedModel(reply), "stores/scripted.db"),
        "http_memory": shop("openai:shop", None),
        "http_sqlite": shop("openai:shop", "stores/http.db"),
        "http_postgres": shop("openai:shop", os.environ["POSTGRES_STORE"]),
        "claude": shop("anthropic:claude-sonnet-5-5", None),
        "equipped": equipped(),
        "slow": solo(wait_for_release).compile(),
        "blocking": solo(block_the_loop).compile(),
        "typed": Team("t", members, mode="broadcast", model=AutoModel()).compile(
            output_schema=Verdict
        ),
    }


if "LANGSERVE_GRAPHS" in os.environ:
    globals().update(graphs())
