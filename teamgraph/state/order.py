"""What came before what, judged by where work sits in the tree and never by the clock.

Parallel work cannot see its siblings' turns, so no race decides what an agent is shown, and a
replay sees exactly what the run saw.
"""

from teamgraph.state.keys import Key
from teamgraph.state.tree import ThreadState, Turn


def came_before(earlier: Key, turn: Turn, key: Key) -> bool:
    """Whether the work at `earlier` was over before this turn, or this step of it, could begin."""
    return _precedes(earlier, key, _awaited(turn))


def comes_after(turn: Turn, other: Turn) -> bool:
    """Whether a turn is new to an agent whose last turn was `other`."""
    return turn is not other and not came_before(turn.key, other, other.key)


def earlier_turns(thread: ThreadState, team: Turn) -> list[Turn]:
    """Those of a team's turns that were over before this one of them began."""
    turns = team.run.conversations[team.conversation]
    if team.team is None:
        return turns[: team.run.earlier]
    awaited = _awaited(team)
    before = [turn for turn in turns if turn.started_at and _precedes(turn.key, team.key, awaited)]
    return sorted(before, key=lambda turn: turn.key.position)


def _awaited(turn: Turn) -> tuple[str, ...]:
    """Key prefixes of the work that this turn depends on, though it was asked for with it."""
    found: set[str] = set()
    waiting = [need for t in turn.upward() if t.delegation for need in t.delegation.needs]
    while waiting:
        delegation = waiting.pop()
        prefix = f"{delegation.key}/"
        if prefix not in found:
            found.add(prefix)
            waiting += delegation.needs
    return tuple(found)


def _precedes(earlier: Key, later: Key, awaited: tuple[str, ...]) -> bool:
    for one, other in zip(earlier.position, later.position, strict=False):
        if one != other:
            return one[0] < other[0] or earlier.startswith(awaited)
    return False
