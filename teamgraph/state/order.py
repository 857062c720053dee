"""What came before what, judged by where work sits in the tree and never by the clock.

Parallel work cannot see its siblings, so no race decides what anyone is shown, and a replay sees
exactly what the run saw.
"""

from typing import Any

import orjson

from teamgraph.state.keys import position
from teamgraph.state.values import Json
from teamgraph.state.work import Run, Slot, Turn


def _awaited(turn: Turn) -> tuple[str, ...]:
    """Key prefixes of the work that this turn depends on, though it was asked for with it."""
    found: set[str] = set()
    waiting: list[Slot] = [need for t in turn.upward() if t.slot for need in t.slot.needs]
    while waiting:
        if (slot := waiting.pop()).key + "/" not in found:
            found.add(slot.key + "/")
            waiting += slot.needs
    return tuple(found)


def _precedes(earlier: str, later: str, awaited: tuple[str, ...]) -> bool:
    for one, other in zip(position(earlier), position(later), strict=False):
        if one != other:
            return one[0] < other[0] or earlier.startswith(awaited)
    return False


def earlier_turns(turns: list[Turn], turn: Turn) -> list[Turn]:
    """Those of a team's turns that were over before this one of them began."""
    if turn.team is None:
        return turns[: turn.run.earlier]
    awaited = _awaited(turn)
    before = (other for other in turns if _precedes(other.key, turn.key, awaited))
    return sorted((t for t in before if t.started_at), key=lambda t: position(t.key))


def note_writes(run: Run, turn: Turn, key: str, changes: Json) -> None:
    """Keep a step's changes to `state`. Each value is `[new]`, or `[]` for a deleted key."""
    for name, value in changes.items():
        writes = run.writes.setdefault((turn.key, name), {})
        # Whoever can see one of a turn's earlier replies can see the last, so only that is needed.
        for at in sorted((at for at in writes if _precedes(at, key, ())), key=position)[:-1]:
            del writes[at]
        writes[key] = value


def state_at(run: Run, turn: Turn | None = None, key: str = "") -> Json:
    """A copy of `state` as the step at `key` sees it, or with no step, as it stands."""
    writes: list[tuple[str, str, list[Any]]] = [
        (at, name, value) for (_, name), made in run.writes.items() for at, value in made.items()
    ]
    if turn and writes:
        awaited = _awaited(turn)
        writes = [write for write in writes if _precedes(write[0], key, awaited)]
    state = dict(run.state)
    for _, name, value in sorted(writes, key=lambda write: position(write[0])):
        if value:
            state[name] = value[0]
        else:
            state.pop(name, None)
    return dict(orjson.loads(orjson.dumps(state))) if state else {}
