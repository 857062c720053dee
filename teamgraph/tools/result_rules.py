"""What a tool may know of how its result will be treated."""

from contextvars import ContextVar
from dataclasses import dataclass

from teamgraph.state.redaction import Redact


@dataclass(frozen=True, slots=True)
class ResultRules:
    """What a run will do to the result of the tool that it is calling."""

    most_bytes: int = 60_000
    """Past this, the model is shown only a preview."""
    redact: Redact | None = None


result_rules = ContextVar("result_rules", default=ResultRules())  # noqa: B039 (it is frozen)
