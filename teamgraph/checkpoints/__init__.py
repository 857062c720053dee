"""Storage: the journal, leases, LangGraph checkpoints, drivers and migrations."""
