"""What people look at: a run in the terminal, and drawings."""
