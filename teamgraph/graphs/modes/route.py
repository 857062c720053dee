from dataclasses import dataclass

from teamgraph.spec.mode import Answer, Assign, Mode, Move, Work


@dataclass(frozen=True, kw_only=True)
class Route(Mode):
    """The lead picks one member, whose answer is returned unchanged. If none fits, it answers.

    It takes the options of every `Mode`.

    Examples:
        >>> from teamgraph import Agent, Route, Team
        >>> from teamgraph.testing import AutoModel
        >>> members = [Agent("billing"), Agent("orders")]
        >>> Team("support", members, mode=Route(), model=AutoModel()).run("Refund me").content
        'Done by billing.'
    """

    moves_directly = True
    has_lead = True
    lead_tools = "route"

    def next(self, work: Work) -> Move:
        assert work.lead
        if work.last:
            return Answer(work.last)
        return Assign(work.lead)
