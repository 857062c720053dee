"""How much a run may spend, and how much of the thread goes with a handoff."""

from dataclasses import dataclass
from typing import Literal, get_args

from teamgraph.errors import DefinitionError, suggest

Per = Literal["run", "thread"]
OnLimit = Literal["pause", "stop"]


@dataclass(frozen=True)
class Limits:
    """One budget for every member and nested team. `None` lifts a limit.

    Args:
        steps: Model calls, summaries included and retries not.
        handoffs: Passings of work that a model chose.
        tokens: Cloud tokens. Cached input counts a tenth, and local models not at all.
        parallel: Agents that are inside a model or tool call at once.
        cost: US dollars. Every model needs a known price.
        per: Count over each `"run"`, or over the whole `"thread"`.
        on_limit: `"pause"` asks a person whether to go on; `"stop"` ends the run.
    """

    steps: int | None = 60
    handoffs: int | None = 12
    tokens: int | None = 200_000
    parallel: int | None = 2
    cost: float | None = None
    per: Per = "run"
    on_limit: OnLimit = "pause"

    def __post_init__(self) -> None:
        for name, least in (("steps", 0), ("handoffs", 0), ("tokens", 0), ("parallel", 1)):
            value = getattr(self, name)
            if value is not None:
                check_number(f"Limits({name}=...)", value, least)
        if self.cost is not None:
            check_number("Limits(cost=...)", self.cost, 0, (int, float))
        for name, choices in (("per", get_args(Per)), ("on_limit", get_args(OnLimit))):
            value = getattr(self, name)
            if value not in choices:
                raise DefinitionError(
                    f"Limits({name}={value!r}) is not valid. {suggest(str(value), choices)}"
                )


@dataclass(frozen=True)
class History:
    """The slice of the thread that goes with a handoff.

    Args:
        turns: How many of the latest turns go word for word.
        summary: Whether older turns go too, as a running summary once they outgrow one.
    """

    turns: int = 3
    summary: bool = True

    def __post_init__(self) -> None:
        check_number("History(turns=...)", self.turns, 0)


def check_number(what: str, value: float, least: int, kinds: tuple[type, ...] = (int,)) -> None:
    if type(value) not in kinds or not least <= value < 2**63:
        kind = "number" if float in kinds else "whole number"
        raise DefinitionError(f"{what} must be a {kind} of at least {least}, not {value!r}.")
