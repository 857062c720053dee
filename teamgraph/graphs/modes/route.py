from dataclasses import dataclass

from teamgraph.spec.mode import Answer, Assign, Mode, Move, Work


@dataclass(frozen=True, kw_only=True)
class Route(Mode):
    """The lead picks one member, whose answer is returned unchanged. If none fits, it answers."""

    has_lead = True
    lead_tools = "route"

    def next(self, work: Work) -> Move:
        assert work.lead
        return Answer(work.last) if work.last else Assign(work.lead)
