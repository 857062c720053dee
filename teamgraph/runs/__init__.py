"""A run, from its request to its result: claiming the thread, the run loop, and its events."""
