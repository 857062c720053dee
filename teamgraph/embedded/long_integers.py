"""LangGraph's checkpoints cannot hold an integer of more than 64 bits, which JSON can."""

import json
from typing import Any

from teamgraph.state.values import to_json


def for_display(value: Any) -> Any:
    """With each long integer as text."""

    def integer(text: str) -> int | str:
        return int(text) if -(2**63) <= int(text) < 2**64 else text

    return json.loads(to_json(value), parse_int=integer)


def for_reducer(write: Any) -> Any:
    """If it has a long integer, the whole write as JSON text, which its reducer reads back."""
    if for_display(write) == write:
        return write
    return to_json(write)
