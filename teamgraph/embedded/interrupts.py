"""A pause as a LangGraph interrupt, and a resume value as decisions."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from langgraph.constants import START
from langgraph.types import StateSnapshot, interrupt

from teamgraph.embedded.long_integers import for_display
from teamgraph.errors import InvalidInput, StaleDecision
from teamgraph.graphs.shape import CLOSE, OPEN
from teamgraph.langgraph_internals import resuming_with
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.state.values import Json

_INTERRUPT_ID = re.compile("[0-9a-f]{32}")
_REQUIREMENT_ID = re.compile("[0-9a-f]{16}")


def interrupt_for(requirements: Sequence[Requirement]) -> NoReturn:
    schema = None
    if _is_one_question(requirements) and requirements[0].tool is None:
        schema = for_display(requirements[0].arguments.get("response_schema"))
    with resuming_with([]):  # whatever resume values LangGraph has stored
        interrupt(for_display([*map(_described, requirements)]), response_schema=schema)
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


def resume_value(given: Any, snapshot: StateSnapshot) -> Any:
    """From a `Command`, which may have it under the id of the interrupt."""
    if not snapshot.interrupts and set(snapshot.next) <= {START, OPEN, CLOSE}:
        raise StaleDecision("Nothing waits for a decision at this checkpoint.")
    if not _is_keyed_by(_INTERRUPT_ID, given):
        return given
    pending = [pause.id for pause in snapshot.interrupts]
    for interrupt_id in given:
        if interrupt_id not in pending:
            raise StaleDecision(f"The interrupt {interrupt_id!r} is not open at this checkpoint.")
    return given[pending[0]]


def decisions_in(value: Any, waiting: Sequence[Requirement]) -> list[Decision]:
    """Decisions; answers by their requirements' ids; or the answer to the one question."""
    if _is_keyed_by(_REQUIREMENT_ID, value):
        answers = ({"id": name, "action": "answer", "value": one} for name, one in value.items())
        return [*map(Decision.read, answers)]
    items = value if isinstance(value, list | tuple) else [value]
    are_decisions = bool(items) and all(map(_is_decision, items))
    if _is_one_question(waiting) and not are_decisions:
        return [waiting[0].answer(value)]
    if all(isinstance(item, Mapping) for item in items):
        return [Decision.read(item) for item in items]
    if not waiting:
        raise StaleDecision("Nothing waits for an answer. Go on with `invoke(None, config)`.")
    ids = ", ".join(requirement.id for requirement in waiting)
    raise InvalidInput(
        f"Resume with a decision, or a list of them, or a dict of answers by id. Open now: {ids}."
    )


def _is_one_question(waiting: Sequence[Requirement]) -> bool:
    return len(waiting) == 1 and waiting[0].kind == "input"


def _is_decision(item: Any) -> bool:
    return isinstance(item, Mapping) and "id" in item and "action" in item


def _is_keyed_by(ids: re.Pattern[str], value: Any) -> bool:
    if not isinstance(value, Mapping) or not value:
        return False
    return all(ids.fullmatch(str(key)) for key in value)


def with_new_ids(decisions: Sequence[Decision], renewed: Mapping[str, str]) -> list[Decision]:
    """A spent approval cannot be given again. Any other decision on it still holds."""
    kept = []
    for decision in decisions:
        if decision.id not in renewed:
            kept.append(decision)
        elif decision.action != "approve":
            kept.append(Decision.read({**decision, "id": renewed[decision.id]}))
    return kept
