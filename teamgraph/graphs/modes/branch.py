from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

from teamgraph.errors import InvalidInput, suggest
from teamgraph.spec.mode import Answer, Assign, HandoffMap, Mode, Move, Work, check_function_of_work


@dataclass(frozen=True)
class Branch(Mode):
    """Your code picks one member, whose answer is returned unchanged.

    Args:
        choose: A plain function from the `Work` to a member's name. It may be called again, so keep
            it quick.
        mentions: As for every `Mode`, but off, so that a user cannot go round your code.
        guests: Likewise.

    Examples:
        >>> from teamgraph import Agent, Branch, Team
        >>> from teamgraph.testing import AutoModel
        >>> mode = Branch(choose=lambda work: "billing" if "invoice" in work.task else "help")
        >>> team = Team("desk", [Agent("help"), Agent("billing")], mode=mode, model=AutoModel())
        >>> team.run("Where is my invoice?").content
        'Done by billing.'
    """

    choose: Callable[[Work], str]
    _: KW_ONLY
    mentions: bool = False
    guests: bool = False

    moves_directly = True

    def __post_init__(self) -> None:
        check_function_of_work("Branch(choose=...)", self.choose)

    def default_map(self, members: Sequence[str], lead: str | None) -> HandoffMap:
        return {}

    def next(self, work: Work) -> Move:
        if work.last:
            return Answer(work.last)
        chosen = self.choose(work)
        if chosen not in work.members:
            advice = suggest(str(chosen), work.members)
            raise InvalidInput(f"`choose` gave {chosen!r:.100}, which names no member. {advice}")
        return Assign(work.members[work.members.index(chosen)])  # it may have given a `StrEnum`
