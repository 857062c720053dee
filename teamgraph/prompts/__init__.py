"""Building a request: what each agent is told, and shown."""
