"""A pause as a LangGraph interrupt, and a resume value as decisions."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt

from teamgraph.errors import InvalidInput
from teamgraph.langgraph_internals import resuming_with
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.state.values import Json, to_json


def interrupt_for(requirements: Sequence[Requirement]) -> NoReturn:
    with resuming_with([]):  # whatever resume values LangGraph has stored
        interrupt(_for_checkpoint([*map(_described, requirements)]))
    raise AssertionError("`interrupt` had no value to return.")


def _described(requirement: Requirement) -> Json:
    """LangGraph may save a resume value before we can refuse it, so warn of that beforehand."""
    described = requirement.to_dict()
    if secret := requirement.secret_fields:
        described["message"] += (
            f"\nDo not resume with {', '.join(secret)}: LangGraph stores resume values, so a "
            "secret is refused. Let the tool take it from `deps`."
        )
    return described


def _for_checkpoint(value: Any) -> Any:
    """LangGraph's checkpoints stop at 64 bits, so a longer integer is shown as text."""

    def integer(text: str) -> int | str:
        return int(text) if -(2**63) <= int(text) < 2**64 else text

    return json.loads(to_json(value), parse_int=integer)


def latest_resume_value() -> Any:
    """From a parent graph. LangGraph hands back every earlier one too, and those are void."""
    value = None
    with contextlib.suppress(GraphInterrupt):
        while True:
            value = interrupt(None)
    return value


def decisions_in(value: Any, waiting: Sequence[Requirement]) -> list[Decision]:
    """Any value but decisions answers an `input` requirement, if nothing else waits."""
    items = value if isinstance(value, list | tuple) else [value]
    asks_one_thing = len(waiting) == 1 and waiting[0].kind == "input"
    are_decisions = all(isinstance(item, Mapping) and "action" in item for item in items)
    if asks_one_thing and not (items and are_decisions and all("id" in item for item in items)):
        return [waiting[0].answer(value)]
    if not all(isinstance(item, Mapping) for item in items):
        raise InvalidInput("Resume with a decision, or a list of them.")
    return [Decision.read(item) for item in items]


def with_new_ids(decisions: Sequence[Decision], renewed: Mapping[str, str]) -> list[Decision]:
    """A spent approval cannot be given again. Any other decision on it still holds."""
    kept = []
    for decision in decisions:
        if decision.id not in renewed:
            kept.append(decision)
        elif decision.action != "approve":
            kept.append(Decision.read({**decision, "id": renewed[decision.id]}))
    return kept
