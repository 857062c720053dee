"""Whether a change made a team better: cases, scorers and reports."""
