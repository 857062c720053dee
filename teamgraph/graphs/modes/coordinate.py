from dataclasses import dataclass

from teamgraph.spec.mode import Answer, Assign, Mode, Move, Work


@dataclass(frozen=True, kw_only=True)
class Coordinate(Mode):
    """The lead answers, uses its own tools or delegates, then writes one answer."""

    moves_directly = True
    has_lead = True
    lead_tools = "delegate"
    parallel = True

    def next(self, work: Work) -> Move:
        return lead_answers(work)


def lead_answers(work: Work) -> Move:
    """The lead writes the answer, and is shown every outcome so far."""
    assert work.lead
    if work.last and work.last.member == work.lead:
        return Answer(work.last)
    return Assign(work.lead, results=work.outcomes)
