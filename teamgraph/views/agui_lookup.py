"""What AG-UI must know of a thread that its events do not say."""

from dataclasses import dataclass

from teamgraph.state.keys import Key
from teamgraph.state.requirements import Requirement
from teamgraph.state.tree import Turn
from teamgraph.views.thread_reader import ThreadReader


@dataclass(frozen=True, slots=True)
class Subagent:
    """A member's turn, which AG-UI calls a sub-agent's run."""

    id: str
    """The `turn` of its events."""
    name: str
    task: str
    parent_id: str | None
    """Of the nested team's turn that it is in."""


class ThreadLookup:
    """Answers as of the reader's last `refresh`."""

    def __init__(self, reader: ThreadReader) -> None:
        self._journal = reader.journal

    def first_run_id(self) -> str:
        return self._journal.thread.runs[0].id

    def subagent(self, id: str) -> Subagent:
        turn = self._journal.thread.turns[Key(id)]
        return Subagent(turn.key, turn.member, turn.task, _member_turn_around(turn.team))

    def subagent_id_of(self, step: str) -> str | None:
        """The member's turn that a step is in. A nested lead's steps belong to its team."""
        turn = self._journal.thread.turns.get(Key(step).parent)
        return _member_turn_around(turn)

    def step_of(self, requirement: Requirement) -> str | None:
        """The call that waits for an open requirement."""
        for asked in self._journal.thread.run.asked.values():
            if asked.requirement.id == requirement.id:
                return asked.key
        return None

    def had_requirement(self, step: str) -> bool:
        """Whether a call has waited for a decision."""
        return any(asked.key == step for asked in self._journal.thread.decided.values())


def _member_turn_around(turn: Turn | None) -> str | None:
    if turn is None:
        return None
    for outer in turn.upward():
        if outer.team and not outer.opened.lead:
            return outer.key
    return None
