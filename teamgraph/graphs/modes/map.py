from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import islice
from typing import Any

from teamgraph.errors import DefinitionError, InvalidInput
from teamgraph.spec.mode import Answer, Assign, Mode, Move, Work, check_function_of_work
from teamgraph.state.values import to_text

MAX_ITEMS = 100_000


@dataclass(frozen=True)
class Map(Mode):
    """The team's one member takes each item of a list, and the output is the list of results.

    Items run at once, within `Limits.parallel`. Each is shown only the request and itself.

    Args:
        over: A plain function from the `Work` to at most 100,000 items. It may be called again, so
            keep it quick.
        skip_failed: Go on without an item that fails, whose result is then `None`, or with what one
            has if it cannot finish.
        mentions: As for every `Mode`, but off, so that a user cannot go round your code.
        guests: Likewise.

    Examples:
        >>> from teamgraph import Map, Member, Team
        >>> shout = Member(lambda given: given.input.upper(), name="shout")
        >>> Team("each", [shout], mode=Map(over=lambda work: work.task.split())).run("a b").output
        ['A', 'B']
    """

    over: Callable[[Work], Iterable[Any]]
    _: KW_ONLY
    skip_failed: bool = False
    mentions: bool = False
    guests: bool = False

    moves_directly = True
    parallel = True
    repeats_members = True

    def __post_init__(self) -> None:
        check_function_of_work("Map(over=...)", self.over)
        if self.review:
            raise DefinitionError("A Map has no lead to review it. Let its member be a team.")

    def check_members(self, team: str, members: Sequence[str]) -> None:
        if len(members) != 1:
            raise DefinitionError(
                f"{team!r} is a Map, which has one member, not {len(members)}. "
                "Put them in a team, and make that the member."
            )

    def next(self, work: Work) -> Move:
        if work.outcomes:
            return Answer(work.outcomes)
        member, items = work.members[0], _listed(self.over(work))
        return [Assign(member, item=item, may_answer=False) for item in items] or Answer([])


def _listed(items: object) -> list[Any]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InvalidInput(f"`over` must give a list of items, not {items!r:.100}.")
    listed = list(islice(items, MAX_ITEMS + 1))
    if len(listed) > MAX_ITEMS:
        raise InvalidInput(f"A Map takes at most {MAX_ITEMS:,} items.")
    if isinstance(items, set | frozenset):  # its order differs from one process to the next
        listed.sort(key=to_text)
    return listed
