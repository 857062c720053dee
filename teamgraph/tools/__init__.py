"""Ready-made tools, MCP servers as tools, and resources that a thread's members share."""
