"""The one run loop, and what reads and reuses a thread: steps, forks, replays and exports."""
