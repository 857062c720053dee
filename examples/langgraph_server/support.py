"""A team for LangGraph's server and Studio. It needs no key.

pip install "langgraph-cli[inmem]"
cd examples/langgraph_server && langgraph dev
"""

from teamgraph import Agent, Team, tool
from teamgraph.testing import AutoModel


@tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    return "Refunded."


billing = Agent("billing", role="Refunds and invoices", tools=[refund])
shipping = Agent("shipping", role="Parcels and delivery dates")
team = Team("support", [billing, shipping], model=AutoModel())

graph = team.compile()  # the server brings its own checkpointer
