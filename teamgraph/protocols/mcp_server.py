"""An MCP server that offers each team as a tool."""

import importlib.metadata
import re
from collections.abc import Awaitable, Callable, Sequence

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from teamgraph.errors import suggest
from teamgraph.protocols.mcp_call import Arguments, Context, Result, ToolCall
from teamgraph.protocols.mcp_results import OUTPUT_SCHEMA
from teamgraph.protocols.served_team import ServedTeam
from teamgraph.spec.json_schemas import compact
from teamgraph.state.values import digest

TeamsFor = Callable[[Context], Awaitable[Sequence[ServedTeam]]]
"""The teams that the sender of a request may use."""

_LONGEST_NAME = 64


def mcp_server(teams_for: TeamsFor) -> Server[object]:
    input_schema = compact(Arguments.model_json_schema())

    async def by_tool_name(ctx: Context) -> dict[str, ServedTeam]:
        return {tool_name(served.team.name): served for served in await teams_for(ctx)}

    async def list_tools(ctx: Context, _: object) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=name,
                title=served.team.name,
                description=served.description,
                input_schema=input_schema,
                output_schema=OUTPUT_SCHEMA,
            )
            for name, served in (await by_tool_name(ctx)).items()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(ctx: Context, params: types.CallToolRequestParams) -> Result:
        teams = await by_tool_name(ctx)
        if params.name not in teams:
            message = f"There is no tool {params.name!r:.80}. {suggest(params.name[:80], teams)}"
            raise MCPError(types.INVALID_PARAMS, message)
        return await ToolCall(teams[params.name], ctx).result(params)

    return Server(
        "teamgraph",
        version=importlib.metadata.version("teamgraph"),
        get_tool_input_schema=lambda _: input_schema,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def tool_name(team: str) -> str:
    """A name that every provider accepts. One that loses more than its spaces gets a hash."""
    spaceless = team.replace(" ", "_")
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", spaceless)
    if plain == spaceless and len(plain) <= _LONGEST_NAME:
        return plain
    return f"{plain[: _LONGEST_NAME - 9]}_{digest(team.encode())[:8]}"
