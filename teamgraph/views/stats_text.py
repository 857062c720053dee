"""The figures of stats in words, for the terminal and the browser alike."""

from teamgraph.state.values import from_json
from teamgraph.views.stats import Figures


def seconds_text(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"


def dollars_text(cost: float) -> str:
    if 0 < cost < 0.0001:
        return "<$0.0001"
    if 0 < cost < 0.1:
        return f"${cost:.4f}"
    return f"${cost:,.2f}"


def cost_text(figures: Figures) -> str:
    """A `+` says that some requests had no known price."""
    if not figures.unpriced_requests:
        return dollars_text(figures.cost)
    return f"{dollars_text(figures.cost)}+" if figures.cost else "unknown"


def value_text(stored: str) -> str:
    """A metadata value, with no quotes around plain text."""
    value = from_json(stored)
    return value if isinstance(value, str) and value.strip() else stored
