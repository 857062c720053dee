"""The value of `--at`."""

from datetime import UTC, datetime

from teamgraph.cli.options import duration


def start_time(text: str) -> datetime:
    """A date and time in ISO 8601, or a length of time from now."""
    if "-" in text or ":" in text:
        try:
            return datetime.fromisoformat(text.strip())
        except ValueError:
            raise ValueError(f"{text!r} is not a time, such as 2027-03-01T09:00.") from None
    return datetime.now(UTC) + duration(text)
