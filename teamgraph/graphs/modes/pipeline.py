from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from teamgraph.spec.mode import Answer, Assign, HandoffMap, Mode, Move, Work


@dataclass(frozen=True, kw_only=True)
class Pipeline(Mode):
    """Members work in order, each with the request and the previous result.

    The last result is the answer. It takes the options of every `Mode`, and with `review=True` it
    gains a lead.

    Examples:
        >>> from teamgraph import Agent, Pipeline, Team
        >>> from teamgraph.testing import AutoModel
        >>> members = [Agent("writer"), Agent("editor")]
        >>> Team("desk", members, mode=Pipeline(), model=AutoModel()).run("Write a note").content
        'Done by editor.'
    """

    moves_directly = True
    keeps_order = True

    def default_map(self, members: Sequence[str], lead: str | None) -> HandoffMap:
        return {member: [following] for member, following in pairwise(members)}

    def starters(self, members: Sequence[str], lead: str | None) -> Sequence[str]:
        return members[:1]

    def next(self, work: Work) -> Move:
        if work.last is None:
            return Assign(work.members[0], may_answer=_after(work, work.members[0]) is None)
        following = _after(work, work.last.member)
        if following:
            is_last = _after(work, following) is None
            return Assign(following, results=[work.last], may_answer=is_last)
        return Answer(work.last)


def _after(work: Work, member: str) -> str | None:
    """The next in order, if the map allows that step."""
    if member not in work.members[:-1]:
        return None
    following = work.members[work.members.index(member) + 1]
    return following if following in work.handoffs[member] else None
