"""A way of working: a pure function from what has been done to what comes next."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal

from teamgraph.background import is_async
from teamgraph.errors import DefinitionError
from teamgraph.spec.mentions import mentions as mentions
from teamgraph.state.tree import Outcome
from teamgraph.state.values import Json

ModeName = Literal["coordinate", "route", "broadcast", "tasks", "pipeline", "swarm", "open_table"]
HandoffMap = Mapping[str, Sequence[str]]
NO_ITEM: Any = object()
"""An item may be `None`."""


@dataclass(frozen=True)
class Work:
    """What a mode decides from. The functions of `Map`, `Branch` and `Loop` are given it too."""

    task: str
    """The team's task."""
    members: Sequence[str]
    """The names of its members, in order."""
    lead: str | None
    """The name of its lead, if it has one."""
    handoffs: HandoffMap
    """Who may hand work to whom."""
    outcomes: Sequence[Outcome]
    """How this task's assignments have ended so far, in the order asked."""
    last_speaker: str | None = None
    """Who ended the team's previous turn."""
    input: Any = None
    """The `output` or text of the result before the team. With none, it is the task."""
    state: Json = field(default_factory=dict)
    """A copy of the thread's `state`."""

    @property
    def last(self) -> Outcome | None:
        """The latest outcome. It is `None` at the start, and never in a `Loop`'s `until`."""
        return self.outcomes[-1] if self.outcomes else None


@dataclass(frozen=True)
class Assign:
    """A mode's move that gives a member, or the lead, a turn. It always sees the team's task.

    Args:
        member: The name of whoever is to work.
        task: What it is to do about the team's task, if more needs saying.
        results: The outcomes that it is shown.
        sees_all: Show it everything that was said in this turn of the team.
        sender: Who passes the work. The edge must be in the map. By default, whoever spoke last.
        chosen: A model chose this move, so it counts toward the limit on handoffs.
        may_answer: Its result may be the team's answer, so is streamed as such.
        lead_reads: The lead will read its outcome, so its failure does not fail the run.
        item: A value to work on, in place of `task`, apart from all other items and earlier work.
    """

    member: str
    task: str = ""
    _: KW_ONLY
    results: Sequence[Outcome] = ()
    sees_all: bool = False
    sender: str | None = None
    chosen: bool = False
    may_answer: bool = True
    lead_reads: bool = False
    item: Any = NO_ITEM


@dataclass(frozen=True)
class Answer:
    """A mode's move that ends the team's turn.

    Args:
        result: The team's answer: one of its outcomes, a list of them, or this text.
        partial: Why the result is not a finished one, if it is not.
        go_on: What `run(None)` does, once a partial answer has stopped the run.
    """

    result: Outcome | Sequence[Outcome] | str
    _: KW_ONLY
    partial: str = ""
    go_on: Assign | None = None


Move = Assign | Sequence[Assign] | Answer


@dataclass(frozen=True, kw_only=True)
class Mode(ABC):
    """The base of all modes. Subclass it, as a frozen dataclass, for a mode of your own.

    Only `next` must be written. Limits, rules, the map, pauses, streams, crashes and replay are
    looked after for it.

    Args:
        review: The lead checks the result, and passes it or sends it back with a reason.
        mentions: `@member` at the start of the user's message goes straight to that member.
        guests: A thread may invite guests.

    Examples:
        >>> from dataclasses import dataclass
        >>> from teamgraph import Agent, Answer, Assign, Mode, Team
        >>> from teamgraph.testing import AutoModel
        >>> @dataclass(frozen=True, kw_only=True)
        ... class LastOnly(Mode):
        ...     def next(self, work):
        ...         return Answer(work.last) if work.last else Assign(work.members[-1])
        >>> team = Team("desk", [Agent("a"), Agent("b")], mode=LastOnly(), model=AutoModel())
        >>> team.run("Go").content
        'Done by b.'
    """

    review: bool = False
    mentions: bool = True
    guests: bool = True

    has_lead: ClassVar[bool] = False
    """Whether the team has a lead, who then has the first turn."""
    lead_tools: ClassVar[Literal["delegate", "route", "plan"] | None] = None
    """How the lead passes work: it waits for results, hands over, or uses a task board."""
    parallel: ClassVar[bool] = False
    """Whether members run at once. Each is then a subgraph, so that none delays another."""
    models_choose: ClassVar[bool] = False
    """Whether the default edges are offered as `handoff`. Edges that a user adds always are."""
    moves_directly: ClassVar[bool] = False
    """Whether each assignment follows from the turn just before it, or from a mention, which
    makes for a smaller graph. It is not inherited."""
    keeps_order: ClassVar[bool] = False
    """Whether members work in their order, so that only an earlier one can reach a later one."""
    reads_mentions: ClassVar[bool] = False
    """Whether the mode itself acts on mentions."""
    repeats_members: ClassVar[bool] = False
    """Whether a member may have one turn straight after another."""
    offers_report: ClassVar[bool] = True
    """Whether members are told of their team, and can report that they could not finish."""

    @property
    def name(self) -> str:
        """Its class's name in snake case, such as `open_table`."""
        return re.sub(r"(?<=.)([A-Z])", r"_\1", type(self).__name__).lower()

    def check_members(self, team: str, members: Sequence[str]) -> None:  # noqa: B027
        """Raise `DefinitionError` if the mode cannot work with these members.

        Args:
            team: The team's name, for the message.
            members: The members' names.
        """

    def default_map(self, members: Sequence[str], lead: str | None) -> HandoffMap:
        """Say who may pass work to whom, unless the team's `handoffs` says otherwise.

        By default the lead reaches each member or, with no lead, everyone reaches everyone.

        Args:
            members: The members' names.
            lead: The lead's name, if there is one.
        """
        if lead and self.has_lead:
            return {lead: members}
        return everyone_to_everyone(members)

    def starters(self, members: Sequence[str], lead: str | None) -> Sequence[str]:
        """Say who may have the first turn. By default that is the lead or, with none, any member.

        Args:
            members: The members' names.
            lead: The lead's name, if there is one.
        """
        if lead and self.has_lead:
            return [lead]
        return members

    @abstractmethod
    def next(self, work: Work) -> Move:
        """Say what comes next. It is called at the start, and each time that all assignments end.

        It may be called again for the same `work`, so it must be a pure function.

        Args:
            work: The task, and the outcomes so far.

        Returns:
            An `Assign`, a list of them if the mode is `parallel`, or the `Answer`.
        """


def everyone_to_everyone(names: Sequence[str], *also: str) -> HandoffMap:
    edges = {}
    for name in names:
        others = [other for other in names if other != name]
        edges[name] = [*others, *also]
    return edges


def check_function_of_work(option: str, function: Any) -> None:
    if not callable(function) or is_async(function):
        raise DefinitionError(
            f"{option} takes a plain function of the Work, not {function!r}. It may be called "
            "again, so put anything slow or async in a function member before it."
        )
