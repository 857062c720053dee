from dataclasses import dataclass

from teamgraph.spec.mode import Answer, Assign, Mode, Move, Work


@dataclass(frozen=True, kw_only=True)
class Solo(Mode):
    """One agent, which is offered only its own tools. `Agent.run` uses it."""

    mentions: bool = False
    guests: bool = False

    moves_directly = True
    offers_report = False

    def next(self, work: Work) -> Move:
        if work.last:
            return Answer(work.last)
        return Assign(work.members[0])
