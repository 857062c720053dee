"""The MCP server over standard input and output."""

from collections.abc import Sequence
from typing import TextIO

import anyio
from mcp.server.stdio import stdio_server

from teamgraph.protocols.mcp_server import mcp_server
from teamgraph.protocols.served_team import ServedTeam


async def serve_stdio(served: ServedTeam, output: TextIO) -> None:
    """Serve until the client closes standard input. Runs that are under way are then cancelled."""

    async def teams_for(_: object) -> Sequence[ServedTeam]:
        return [served]

    server = mcp_server(teams_for)
    try:
        async with stdio_server(stdout=anyio.wrap_file(output)) as (received, sent):
            await server.run(received, sent, server.create_initialization_options())
    finally:
        await served.runner.close()
