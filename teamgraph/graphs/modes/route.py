from dataclasses import dataclass

from teamgraph.spec.mode import Answer, Assign, Mode, Move, Work


@dataclass(frozen=True, kw_only=True)
class Route(Mode):
    """The lead picks one member, whose answer is returned unchanged. If none fits, it answers."""

    moves_directly = True
    has_lead = True
    lead_tools = "route"

    def next(self, work: Work) -> Move:
        assert work.lead
        if work.last:
            return Answer(work.last)
        return Assign(work.lead)
