"""Opening the turns that a mode gives out at once."""

from collections.abc import Sequence

from teamgraph.errors import InvalidInput
from teamgraph.nodes.runtime import Runtime, TurnError
from teamgraph.nodes.turns import open_turn
from teamgraph.spec.mode import NO_ITEM, Assign
from teamgraph.spec.stored_values import stored_value
from teamgraph.state.keys import Key
from teamgraph.state.records import TurnOpened
from teamgraph.state.tree import Turn


def next_key(team: Turn, place: int) -> Key:
    """Of a turn in the next batch that the team's mode gives out."""
    return team.key.delegation(len(team.delegations) + 1, place).turn(0)


def open_batch(
    runtime: Runtime, team: Turn, batch: Sequence[Assign], *, review: bool = False
) -> None:
    if not batch:
        raise TurnError("The mode gave no assignment and no answer.")
    keys = [next_key(team, place) for place in range(len(batch))]
    chosen = [key for key, assign in zip(keys, batch, strict=True) if assign.chosen]
    if chosen:
        runtime.gates.admit_handoffs(team, chosen)
    assigned = team.assigned
    previous = assigned[-1].turns[-1].member if assigned else None
    turns = {}
    for key, assign in zip(keys, batch, strict=True):
        # Results always come back to the lead: that is no handoff.
        is_handoff = assign.member not in (runtime.team(team).lead, previous)
        opened = TurnOpened(
            member=assign.member,
            task=assign.task,
            sender=assign.sender or (previous if is_handoff else None),
            chosen=assign.chosen,
            needs=[Key(result.key).parent for result in assign.results],
            sees_all=assign.sees_all,
            lead_reads=assign.lead_reads,
            may_answer=assign.may_answer and len(batch) == 1,
            review=review,
        )
        if assign.item is not NO_ITEM:
            _give_item(opened, assign.item)
        turns[key] = opened
    if batch[0].item is not NO_ITEM:
        runtime.gates.admit_items(team, list(turns.values()))
    for key, opened in turns.items():
        open_turn(runtime, team, key, opened)


def _give_item(opened: TurnOpened, item: object) -> None:
    try:
        opened.task, opened.item_schema = stored_value(item)
    except InvalidInput as error:
        raise TurnError(f"The item {item!r:.100} cannot be stored. {error}") from error
    opened.is_item = True
