"""Definitions: immutable, and checked when built."""
