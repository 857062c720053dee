"""How much a run may spend, and how much of the thread goes with a handoff."""

from dataclasses import dataclass
from typing import Literal, get_args

from teamgraph.errors import DefinitionError, suggest

Per = Literal["run", "thread"]
OnLimit = Literal["pause", "stop"]


@dataclass(frozen=True)
class Limits:
    """One budget for every member and nested team of a run. `None` lifts a limit.

    No request starts once tokens or cost are spent, so only those in flight can overshoot.

    Args:
        steps: Model calls by anyone, summaries included and retries not.
        handoffs: Passings of work that a model chose. The fixed edges of a mode are free.
        tokens: Cloud tokens. Cached input counts a tenth, and local models not at all.
        parallel: Agents that are inside a model or tool call at once. At least 1.
        cost: US dollars. Every model then needs a known price.
        per: Count over each `"run"`, or over the whole `"thread"`.
        on_limit: `"pause"` asks a person whether to go on, and `"stop"` ends the run as `stopped`.

    Examples:
        >>> from teamgraph import Agent, Limits, Team
        >>> from teamgraph.testing import AutoModel
        >>> members = [Agent("draft"), Agent("edit"), Agent("check")]
        >>> team = Team("desk", members, mode="pipeline", model=AutoModel(), limits=Limits(steps=2))
        >>> result = team.run("Write a note")
        >>> result.stop_reason
        'desk reached its limit of 2 steps.'
        >>> team.resume(result.thread_id, result.requirements[0].extend()).status
        'completed'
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
    """How much of the thread a member is shown when work is handed to it.

    Args:
        turns: How many of the latest turns go word for word. With 0, a member sees only its task.
        summary: Whether older turns go too: as a running summary, once they pass 3 kB.
    """

    turns: int = 3
    summary: bool = True

    def __post_init__(self) -> None:
        check_number("History(turns=...)", self.turns, 0)


def check_number(what: str, value: float, least: int, kinds: tuple[type, ...] = (int,)) -> None:
    if type(value) not in kinds or not least <= value < 2**63:
        kind = "number" if float in kinds else "whole number"
        raise DefinitionError(f"{what} must be a {kind} of at least {least}, not {value!r}.")
