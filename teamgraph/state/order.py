"""What came before what, judged by where work sits in the tree and never by the clock.

Parallel work cannot see its siblings' turns, so no race decides what an agent is shown, and a
replay sees exactly what the run saw.
"""

from bisect import bisect_left
from collections.abc import Sequence

from teamgraph.state.keys import Key
from teamgraph.state.past import UNLOADED
from teamgraph.state.tree import ThreadState, Turn
from teamgraph.state.values import Path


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
    awaited, number = _awaited(team), team.run.number
    first, end = turns_before(turns, number), turns_before(turns, number + 1)
    before = [turn for turn in turns[first:end] if _precedes(turn.key, team.key, awaited)]
    return turns[:first] + in_order(before)


def in_order(turns: Sequence[Turn]) -> list[Turn]:
    """Those of a run's turns that began, in the order asked."""
    return sorted((turn for turn in turns if turn.started_at), key=lambda turn: turn.key.position)


def turns_before(turns: Sequence[Turn], run: int) -> int:
    """How many of a conversation's turns come before a run that is loaded."""
    return bisect_left(turns, run, key=lambda turn: 0 if turn is UNLOADED else turn.run.number)


def last_speaker(thread: ThreadState, conversation: Path, turns: Sequence[Turn]) -> str | None:
    """The member that spoke last in these first turns of a conversation."""
    for team in reversed(turns):
        if thread.past and team is UNLOADED:
            return dict(thread.past.last_speakers)[conversation]
        for turn in team.member_turns_backward():
            if turn.replies or turn.outcome:
                return turn.member
    return None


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
