"""A team as one node of your own LangGraph graph, with its approval as an interrupt."""

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command

from teamgraph import Agent, Team, tool
from teamgraph.testing import ScriptedModel, call


@tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    return "Refunded."


def triage(state: MessagesState) -> str:
    return "support" if "refund" in state["messages"][-1].text.lower() else END


def sign_off(state: MessagesState) -> dict:
    return {"messages": [("ai", "Is there anything else?")]}


model = ScriptedModel([call("refund", order="17"), "Order 17 is refunded."])
support = Team("support", [Agent("billing", tools=[refund])], mode="swarm", model=model)

builder = StateGraph(MessagesState)
builder.add_node("support", support.compile()).add_node(sign_off)
builder.add_conditional_edges(START, triage).add_edge("support", "sign_off")
graph = builder.compile(InMemorySaver())

config = {"configurable": {"thread_id": "1"}}
paused = graph.invoke({"messages": [("user", "Refund order 17")]}, config)
requirements = paused["__interrupt__"][0].value
print("Waiting:", *(requirement["message"] for requirement in requirements))

decisions = [{"id": requirement["id"], "action": "approve"} for requirement in requirements]
said = [message.text for message in graph.invoke(Command(resume=decisions), config)["messages"]]
print(*said, sep="\n")
assert said == ["Refund order 17", "Order 17 is refunded.", "Is there anything else?"]
