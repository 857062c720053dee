from collections.abc import Sequence
from dataclasses import dataclass

from teamgraph.graphs.modes.coordinate import lead_answers
from teamgraph.spec.mode import Assign, Mode, Move, Work


@dataclass(frozen=True, kw_only=True)
class Broadcast(Mode):
    """Every member gets the task at once, and the lead merges the results.

    If a member fails, the lead is told, and the others' work is kept. It takes the options of every
    `Mode`.

    Examples:
        >>> from teamgraph import Agent, Broadcast, Team
        >>> from teamgraph.testing import AutoModel
        >>> members = [Agent("legal"), Agent("risk")]
        >>> team = Team("panel", members, mode=Broadcast(), model=AutoModel())
        >>> [response.content for response in team.run("Should we sign?").member_responses]
        ['Done by legal.', 'Done by risk.']
    """

    moves_directly = True
    has_lead = True
    parallel = True

    def starters(self, members: Sequence[str], lead: str | None) -> Sequence[str]:
        return members

    def next(self, work: Work) -> Move:
        assert work.lead
        if work.outcomes:
            return lead_answers(work)
        return [
            Assign(member, sender=work.lead, may_answer=False, lead_reads=True)
            for member in work.members
            if member in work.handoffs[work.lead]
        ]
