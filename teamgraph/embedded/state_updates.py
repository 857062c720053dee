"""`update_state` on a team's graph: checked, and written so that the same work is due after it."""

from collections.abc import Mapping
from typing import Any

from langgraph.constants import END, START
from langgraph.types import StateSnapshot, StateUpdate

from teamgraph.embedded.checkpoint import CheckpointValues
from teamgraph.embedded.edits import Edits, edits_in
from teamgraph.embedded.inputs import WRITABLE, check_removals, removed_ids, writes_in
from teamgraph.errors import InvalidInput
from teamgraph.graphs.shape import APPROVAL, CLOSE, OPEN
from teamgraph.langgraph_internals import merge_messages


def checked_update(snapshot: StateSnapshot, update: StateUpdate, *, is_latest: bool) -> StateUpdate:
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
        goes_on = CheckpointValues(snapshot.values).goes_on(snapshot.metadata)
        changes["updates_latest"] = is_latest and goes_on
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


def edits_after(
    current: Mapping[str, Any], writes: Mapping[str, Any], *, opens_a_run: bool
) -> Edits:
    """What would differ from the records, once these messages were written."""
    check_removals(removed_ids(writes), current)
    messages = merge_messages(list(current.get("messages", ())), [writes.get("messages", [])])
    checkpoint = CheckpointValues({**current, "messages": messages})
    return edits_in(checkpoint, checkpoint.thread, opens_a_run=opens_a_run)


def _check_edits(
    current: Mapping[str, Any], values: Mapping[str, Any], *, opens_a_run: bool
) -> None:
    if "messages" not in values:
        return
    checkpoint = CheckpointValues(current)
    if "thread" in current and not checkpoint.saved.items:
        raise InvalidInput("This checkpoint is of format 1, whose messages cannot be edited.")
    edits = edits_after(current, values, opens_a_run=opens_a_run)
    if edits.runs and not opens_a_run and checkpoint.thread.run.status == "completed":
        raise InvalidInput(
            "The team has its answer at this checkpoint, so no model would see the edit. "
            "Update an earlier one, or the one after `close`."
        )


def _check_node(given: str | None, allowed: list[str]) -> None:
    if given is not None and given not in allowed:
        what = "end a run" if given == END else f"stand in for the node {given!r}"
        raise InvalidInput(
            f"An update cannot {what} here, because what comes next follows from the team's "
            "records. Leave out `as_node`, or give a step another output with `thread.fork`."
        )
