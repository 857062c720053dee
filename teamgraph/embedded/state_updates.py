"""`update_state` on a team's graph: checked, and written so that the same work is due after it."""

from collections.abc import Mapping
from typing import Any

from langgraph.constants import END, START
from langgraph.types import StateSnapshot, StateUpdate

from teamgraph.embedded.checkpoint import CheckpointValues
from teamgraph.embedded.edits import edits_in
from teamgraph.embedded.inputs import WRITABLE, check_removals, removed_ids, writes_in
from teamgraph.errors import InvalidInput
from teamgraph.graphs.shape import APPROVAL, CLOSE, OPEN
from teamgraph.langgraph_internals import merge_messages


def checked_update(snapshot: StateSnapshot, update: StateUpdate) -> StateUpdate:
    """Raises `InvalidInput` for a change that the team could not honour."""
    if update.as_node == "__copy__" and not update.values:
        return update
    values = _editable(update.values, snapshot.values)
    if snapshot.next == (START,):
        raise InvalidInput(
            "This checkpoint has not taken its input yet. Update the next one, before `open`."
        )
    is_between_runs = snapshot.next in ((), (OPEN,))
    _check_edits(snapshot.values, values, opens_a_run=is_between_runs)
    if not is_between_runs:
        upcoming = snapshot.values["next"]
        last_nodes = upcoming.get("before_update", upcoming["after"])
        _check_node(update.as_node, [*last_nodes, APPROVAL])
        moves = [move | {"source": None} for move in upcoming["moves"]]
        changes = {"moves": moves, "after": [APPROVAL], "before_update": last_nodes}
        return StateUpdate(values | {"next": upcoming | changes}, APPROVAL)
    _check_node(update.as_node, [START, CLOSE])
    is_finished = not snapshot.next and "thread" in snapshot.values
    return StateUpdate(values, update.as_node or (CLOSE if is_finished else START))


def _editable(values: Any, current: Mapping[str, Any]) -> dict[str, Any]:
    """The values of a snapshot may be given back, with some of them changed."""
    if not isinstance(values, Mapping | None):
        raise InvalidInput(f"An update is a dict with `messages` or `state`, not {values!r:.80}.")
    for name, value in (values or {}).items():
        if name not in WRITABLE and (name not in current or value != current[name]):
            raise InvalidInput(
                f"Only `messages` and `state` can be updated, and not {name!r}. To change what a "
                "model or a tool gave, use `thread.fork`."
            )
    return writes_in(values or {})


def _check_edits(
    current: Mapping[str, Any], values: Mapping[str, Any], *, opens_a_run: bool
) -> None:
    if "messages" in values:
        check_removals(removed_ids(values), current)
        messages = merge_messages(list(current.get("messages", ())), [values["messages"]])
        checkpoint = CheckpointValues({**current, "messages": messages})
        if "thread" in current and not checkpoint.saved.records:
            raise InvalidInput("This checkpoint is of format 1, whose messages cannot be edited.")
        edits_in(checkpoint, checkpoint.thread, opens_a_run=opens_a_run)


def _check_node(given: str | None, allowed: list[str]) -> None:
    if given is not None and given not in allowed:
        what = "end a run" if given == END else f"stand in for the node {given!r}"
        raise InvalidInput(
            f"An update cannot {what} here, because what comes next follows from the team's "
            "records. Leave out `as_node`, or give a step another output with `thread.fork`."
        )
