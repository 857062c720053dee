"""Models: adapters for providers, and their prices."""
