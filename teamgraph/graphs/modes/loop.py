import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise

from teamgraph.errors import DefinitionError, InvalidInput, suggest
from teamgraph.spec.limits import check_number
from teamgraph.spec.mode import Answer, Assign, HandoffMap, Mode, Move, Work, check_function_of_work
from teamgraph.state.tree import Outcome


@dataclass(frozen=True)
class Round(Work):
    """The `Work` at the end of a round, which always has a `last`."""

    @property
    def last(self) -> Outcome:
        """The latest outcome."""
        return self.outcomes[-1]


@dataclass(frozen=True)
class Loop(Mode):
    """Members work in order, round after round. Each sees the last result, and its own before.

    Args:
        until: A plain function from the `Work` to whether it is done. It is asked after each round.
        max_rounds: After this many, the result is `partial`. If that stops the run, `run(None)`
            allows as many again.
        answer: The member whose latest result is the answer. By default, the last.
        mentions: As for every `Mode`, but off, so that a user cannot go round your code.
        guests: Likewise.

    Examples:
        >>> from teamgraph import Loop, Member, Team
        >>> double = Member(lambda given: int(given.input) * 2, name="double")
        >>> mode = Loop(until=lambda work: work.last.output > 10)
        >>> Team("grow", [double], mode=mode).run("1").output
        16
    """

    until: Callable[[Round], object]
    max_rounds: int = 5
    _: KW_ONLY
    answer: str | None = None
    mentions: bool = False
    guests: bool = False

    moves_directly = True
    repeats_members = True
    keeps_order = True

    def __post_init__(self) -> None:
        check_function_of_work("Loop(until=...)", self.until)
        check_number("Loop(max_rounds=...)", self.max_rounds, 1)
        if self.review:
            raise DefinitionError("A Loop has no lead to review it. Make the reviewer a member.")

    def check_members(self, team: str, members: Sequence[str]) -> None:
        if self.answer is not None and self.answer not in members:
            raise DefinitionError(
                f"Loop(answer={self.answer!r}) names nobody in {team!r}. "
                + suggest(str(self.answer), members)
            )

    def default_map(self, members: Sequence[str], lead: str | None) -> HandoffMap:
        steps = pairwise([*members, *members[:1]])
        return {member: [following] for member, following in steps if following != member}

    def starters(self, members: Sequence[str], lead: str | None) -> Sequence[str]:
        return members[:1]

    def next(self, work: Work) -> Move:
        members, latest = work.members, work.outcomes[-len(work.members) :]
        rounds, place = divmod(len(work.outcomes), len(members))
        answering = self.answer or members[-1]
        shown = latest[-1:]
        if rounds and len(members) > 1:
            shown = [latest[0], latest[-1]]
        turn = Assign(members[place], results=shown, may_answer=members[place] == answering)
        if place or not rounds:
            return turn
        result = latest[members.index(answering)]
        is_done = self.until(Round(**vars(work)))
        if inspect.iscoroutine(is_done):
            is_done.close()
            raise InvalidInput("`until` cannot be async. Put that work in a function member.")
        if is_done:
            return Answer(result)
        if rounds % self.max_rounds:
            return turn
        return Answer(result, partial=f"It ran out of rounds ({rounds}).", go_on=turn)
