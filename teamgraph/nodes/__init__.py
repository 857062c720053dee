"""What the graph's nodes do: ask a model, run tools, pass work on, and ask a person."""
