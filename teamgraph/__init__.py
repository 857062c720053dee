"""Teams of AI agents, compiled to LangGraph state graphs."""
