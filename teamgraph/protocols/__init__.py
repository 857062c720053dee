"""Teams as MCP tools and as A2A agents. Only the `mcp_` and `a2a_` modules need those extras."""
