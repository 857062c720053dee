"""The commands, in groups. Each imports what is slow to load only when it runs."""
