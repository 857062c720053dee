from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from teamgraph.spec.mode import (
    Answer,
    Assign,
    HandoffMap,
    Mode,
    Move,
    Work,
    everyone_to_everyone,
    mentions,
)
from teamgraph.state.values import USER


@dataclass(frozen=True, kw_only=True)
class OpenTable(Mode):
    """Whoever is @mentioned speaks next, and the lead does if the user mentions nobody.

    It ends when no mention is open, and the last words are the answer. It takes the options of
    every `Mode`.

    Examples:
        >>> from teamgraph import Agent, OpenTable, Team
        >>> from teamgraph.testing import ScriptedModel
        >>> model = ScriptedModel(["Here is a draft. @critic?", "It is good."])
        >>> team = Team("table", [Agent("writer"), Agent("critic")], mode=OpenTable(), model=model)
        >>> team.run("@writer A title, please").content
        'It is good.'
    """

    moves_directly = True
    has_lead = True
    models_choose = True
    reads_mentions = True

    def default_map(self, members: Sequence[str], lead: str | None) -> HandoffMap:
        return everyone_to_everyone([lead, *members] if lead else members)

    def next(self, work: Work) -> Move:
        assert work.lead
        waiting = deque((name, USER) for name in self._addressed(work) or [work.lead])
        for outcome in work.outcomes:
            if waiting:
                waiting.popleft()
            already_waiting = {name for name, _ in waiting}
            allowed = set(work.handoffs.get(outcome.member, ())) - already_waiting
            mentioned = mentions(outcome.content, work.handoffs)
            waiting.extend((name, outcome.member) for name in mentioned if name in allowed)
        if not waiting:
            return Answer(work.outcomes[-1])
        name, sender = waiting[0]
        return Assign(name, sender=sender, sees_all=True, chosen=sender != USER)

    def _addressed(self, work: Work) -> list[str]:
        """Whom the user mentioned."""
        if not self.mentions:
            return []
        return mentions(work.task, work.handoffs)
