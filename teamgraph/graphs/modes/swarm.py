from collections.abc import Sequence
from dataclasses import dataclass

from teamgraph.errors import DefinitionError
from teamgraph.spec.mode import Answer, Assign, HandoffMap, Mode, Move, Work, everyone_to_everyone
from teamgraph.state.values import USER


@dataclass(frozen=True, kw_only=True)
class Swarm(Mode):
    """There is no lead. A handoff moves the conversation, and plain text ends the run.

    The first member starts, and the next run goes to whoever spoke last. It takes the options of
    every `Mode`, but for `review`.

    Examples:
        >>> from teamgraph import Agent, Swarm, Team
        >>> from teamgraph.testing import ScriptedModel, call
        >>> model = ScriptedModel([call("handoff", to="billing", message="A refund."), "Refunded."])
        >>> team = Team("support", [Agent("triage"), Agent("billing")], mode=Swarm(), model=model)
        >>> team.run("Refund order 17").messages[-1].name
        'billing'
    """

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
