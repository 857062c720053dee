"""Short ways to drive a compiled team."""

from langgraph.types import Command
from support.teams import first

from teamgraph.testing import call

GO = {"messages": [("user", "Go")]}
CONFIG = {"configurable": {"thread_id": "outer"}}


def payer(stage, name="a"):
    pay = stage.tool("pay", approval=True)
    return stage.agent(name, first(call("pay", item=name)), tools=[pay])


def waiting(state):
    (pause,) = state["__interrupt__"]
    return pause.value


def deciding(action, *requirements):
    return Command(resume=[{"id": wanted["id"], "action": action} for wanted in requirements])


def approving(*requirements):
    return deciding("approve", *requirements)


def answer(state):
    assert "__interrupt__" not in state
    return state["messages"][-1].content


def before(graph, node, config=CONFIG):
    """The latest checkpoint at which this node was next."""
    return next(state for state in graph.get_state_history(config) if node in state.next)
