"""The part of a team that decides its graph. Teams of one shape share one compiled graph."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

from teamgraph.nodes.bound import BoundTeam, Job
from teamgraph.spec.mode import Mode

OPEN, APPROVAL, DISPATCH, CLOSE = "open", "approval", "dispatch", "close"
_RESERVED = (OPEN, APPROVAL, DISPATCH, CLOSE, "__start__", "__end__", "__interrupt__", "__error__")
_LOOKALIKES = str.maketrans(":|", "\N{MODIFIER LETTER COLON}\N{DIVIDES}")  # LangGraph reserves them


@dataclass(frozen=True)
class MemberShape:
    name: str
    jobs: tuple[Job, ...]
    """One for each of its nodes in its team's graph."""
    own_jobs: tuple[Job, ...]
    """One for each of its own nodes, which may be inside a subgraph."""
    targets: tuple[str, ...]
    """The members that it may pass work to."""
    team: Shape | None


@dataclass(frozen=True)
class Shape:
    name: str
    members: tuple[MemberShape, ...]
    """The lead too."""
    collector: str | None
    """The lead, if results come back to it."""
    starters: tuple[str, ...]
    """Who the mode may begin with."""
    addressable: tuple[str, ...]
    """Who else may have the first turn, as by a mention."""
    needs_dispatch: bool
    """Whether a member's turn may come some turns after the work was passed to it."""
    needs_self_edges: bool
    """Whether a member that is one node may run twice running."""

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.name, self.starters, self.members))

    @cached_property
    def nodes(self) -> dict[tuple[str, Job], str]:
        """Each node's name, by member and job."""
        taken = set(_RESERVED)
        names = {}
        for member in self.members:
            for job in member.jobs:
                name = node_name(member.name, job)
                while name in taken:
                    name += "_"
                taken.add(name)
                names[member.name, job] = name
        return names

    @cached_property
    def entries(self) -> dict[str, str]:
        """The node at which each member's turn begins."""
        return {member.name: self.nodes[member.name, member.jobs[0]] for member in self.members}


def node_name(member: str, job: Job) -> str:
    name = member.translate(_LOOKALIKES)
    return name if job in ("subgraph", "function") else f"{name}.{job}"


_shapes: WeakKeyDictionary[BoundTeam, Shape] = WeakKeyDictionary()


def shape_of(team: BoundTeam) -> Shape:
    shape = _shapes.get(team)
    if shape is None:
        shape = _shapes[team] = _new_shape(team)
    return shape


def _new_shape(team: BoundTeam) -> Shape:
    mode = team.spec.mode
    members = tuple(_member_shape(team, name) for name in team.parts)
    # A subclass may move in any way, whatever its base declared.
    moves_freely = not vars(type(mode)).get("moves_directly")
    has_every_edge = all(len(member.targets) == len(members) - 1 for member in members)
    lead_lets_go = (mode.lead_tools == "route" or mode.models_choose) and not moves_freely
    results_come_back = mode.review or not lead_lets_go
    takes_mentions = mode.mentions and team is team.outermost
    names_no_starters = moves_freely and type(mode).starters is Mode.starters
    begins_anywhere = takes_mentions or mode.models_choose or names_no_starters
    repeats = mode.repeats_members or mode.lead_tools == "plan"
    sends_back = bool(team.spec.hooks.post)
    passes_work_late = moves_freely or mode.reads_mentions or (sends_back and mode.repeats_members)
    return Shape(
        name=team.spec.name,
        members=members,
        collector=team.lead if results_come_back else None,
        starters=tuple(mode.starters(team.members, team.lead)),
        addressable=tuple(team.parts) if begins_anywhere else (),
        needs_dispatch=passes_work_late and not has_every_edge,
        needs_self_edges=moves_freely or repeats or sends_back,
    )


def _member_shape(team: BoundTeam, name: str) -> MemberShape:
    member = team.parts[name]
    return MemberShape(
        name=name,
        jobs=member.jobs,
        own_jobs=member.own_jobs,
        targets=tuple(to for to in team.spec.handoffs[name] if to in team.parts),
        team=shape_of(member.as_team) if member.as_team else None,
    )
