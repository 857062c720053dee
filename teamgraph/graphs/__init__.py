"""The graphs that teams compile to: shared blocks, and one file a mode."""
