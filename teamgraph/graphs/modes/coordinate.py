from dataclasses import dataclass

from teamgraph.spec.mode import Answer, Assign, Mode, Move, Work


@dataclass(frozen=True, kw_only=True)
class Coordinate(Mode):
    """The lead answers, uses its own tools or delegates, and then writes one answer.

    This is the default mode. Members that the lead names in one reply work at once. It takes the
    options of every `Mode`.

    Examples:
        >>> from teamgraph import Agent, Coordinate, Team
        >>> from teamgraph.testing import ScriptedModel, call
        >>> ask = call("delegate", member="orders", task="Find order 17")
        >>> model = ScriptedModel([ask, "Shipped.", "It is on its way."])
        >>> team = Team("support", [Agent("orders")], mode=Coordinate(), model=model)
        >>> team.run("Where is order 17?").content
        'It is on its way.'
    """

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
