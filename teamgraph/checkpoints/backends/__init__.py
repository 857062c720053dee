"""The two databases that a store can be in: SQLite and PostgreSQL."""
