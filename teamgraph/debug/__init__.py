"""What reads and reuses a stored thread: its steps, forks, replays and exports."""
