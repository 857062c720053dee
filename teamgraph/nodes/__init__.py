"""What the graph's nodes do: think, use tools, pass work on, and ask a person."""
