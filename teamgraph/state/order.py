"""What came before what, judged by where work sits in the tree and never by the clock.

Parallel work cannot see its siblings, so no race decides what anyone is shown, and a replay sees
exactly what the run saw.
"""

from teamgraph.state.keys import position
from teamgraph.state.tree import Delegation, Turn


def _awaited(turn: Turn) -> tuple[str, ...]:
    """Key prefixes of the work that this turn depends on, though it was asked for with it."""
    found: set[str] = set()
    waiting: list[Delegation] = [need for t in turn.upward() if t.slot for need in t.slot.needs]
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


def came_before(earlier: str, turn: Turn, key: str) -> bool:
    """Whether the step at `earlier` was over before this step of the turn could begin."""
    return _precedes(earlier, key, _awaited(turn))
