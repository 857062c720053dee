"""An MCP server's tools, under the team's approvals. Needs the `mcp` extra, and no key.

The server is this same file, started with the argument `serve`.
"""

import sys

from teamgraph import Agent, Team
from teamgraph.testing import ScriptedModel, call
from teamgraph.tools import MCPTools


def serve() -> None:
    from mcp.server.mcpserver import MCPServer
    from mcp.types import ToolAnnotations

    server = MCPServer("shop")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))  # so it need not ask
    def look_up(order: int) -> str:
        """Say what became of an order."""
        return f"Order {order} was lost in the post."

    @server.tool()
    def refund(order: int) -> str:
        """Refund an order."""
        return f"Refunded order {order}."

    server.run()


def main() -> None:
    shop = MCPTools([sys.executable, __file__, "serve"], guards={"refund": {"category": "payment"}})
    model = ScriptedModel(
        [call("look_up", order=17), call("refund", order=17), "It was lost, so I refunded it."]
    )
    team = Team("support", [Agent("billing", tools=[shop], model=model)], mode="pipeline")

    paused = team.run("Where is order 17?")
    [asked] = paused.requirements
    print(f"Approving {asked.tool} {asked.arguments}")
    print(team.resume(paused.thread_id, asked.approve()).content)


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["serve"] else main()
