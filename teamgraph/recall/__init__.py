"""What outlives a thread: remembered facts, and documents to search."""
