from collections.abc import Sequence
from dataclasses import dataclass

from teamgraph.errors import DefinitionError
from teamgraph.spec.mode import Answer, Assign, HandoffMap, Mode, Move, Work, everyone_to_everyone
from teamgraph.state.values import USER


@dataclass(frozen=True, kw_only=True)
class Swarm(Mode):
    """No lead. A handoff moves the conversation, and plain text ends the run."""

    moves_directly = True
    models_choose = True

    def __post_init__(self) -> None:
        if self.review:
            raise DefinitionError("A swarm has no lead to review it. Nest it in a team that has.")

    def default_map(self, members: Sequence[str], lead: str | None) -> HandoffMap:
        return everyone_to_everyone(members, USER)

    def starters(self, members: Sequence[str], lead: str | None) -> Sequence[str]:
        return members[:1]

    def next(self, work: Work) -> Move:
        if work.last:
            return Answer(work.last)
        return Assign(work.last_speaker or work.members[0], sees_all=True)
