"""A team's graph inside a LangGraph program, whose checkpoints hold the thread's records."""
