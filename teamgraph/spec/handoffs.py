"""The handoff map: who may pass work to whom."""

from collections.abc import Mapping, Sequence

from teamgraph.errors import DefinitionError, suggest
from teamgraph.spec.mode import HandoffMap, Mode
from teamgraph.state.values import USER

Edges = dict[str, tuple[str, ...]]


def default_edges(mode: Mode, members: Sequence[str], lead: str | None) -> Edges:
    default = mode.default_map(members, lead)
    senders = list(members)
    if lead:
        senders.insert(0, lead)
    edges = {name: tuple(default.get(name, ())) for name in senders}
    if lead and mode.review:
        edges[lead] = tuple(members)
    return edges


def with_given(team: str, lead: str | None, default: Edges, given: HandoffMap | None) -> Edges:
    """The default map, with each list that the user gave in place of its default."""
    if given is None:
        return default
    if not isinstance(given, Mapping):
        raise DefinitionError(f"`handoffs` of {team!r} maps each name to a list of names.")

    def known(name: str, *others: str) -> str:
        if name in default or name in others:
            return name
        if lead and name in ("lead", team):
            return lead
        raise DefinitionError(
            f"The handoff map of {team!r} names {name!r}, who is not in the team. "
            + suggest(str(name), [*default, *others])
        )

    edges = dict(default)
    for name, listed in given.items():
        targets = [known(to, USER) for to in listed_targets(listed)]
        sender = known(name)
        edges[sender] = tuple(dict.fromkeys(targets))
        if sender in edges[sender]:
            raise DefinitionError(f"In the handoff map of {team!r}, {name!r} hands to itself.")
    return edges


def listed_targets(listed: str | Sequence[str] | None) -> list[str]:
    """One sender's value in a map that a user wrote. It may be one name alone."""
    if isinstance(listed, str):
        return [listed]
    return list(listed or ())


def reachable(edges: HandoffMap, starters: Sequence[str]) -> set[str]:
    reached, frontier = set(starters), list(starters)
    while frontier:
        new = set(edges.get(frontier.pop(), ())) - reached
        reached |= new
        frontier += new
    return reached


def out_of_reach(
    mode: Mode, edges: HandoffMap, members: Sequence[str], lead: str | None
) -> list[str]:
    """The members to whom no work can come, in their order."""
    if mode.keeps_order:
        places = {name: place for place, name in enumerate(members)}
        edges = {
            name: [to for to in edges[name] if places.get(to, -1) > place]
            for name, place in places.items()
        }
    starters = [lead] if lead and mode.has_lead else mode.starters(members, lead)
    reached = reachable(edges, starters)
    return [name for name in members if name not in reached]


def check_reachable(
    team: str, mode: Mode, edges: Edges, members: Sequence[str], lead: str | None
) -> None:
    for name in out_of_reach(mode, edges, members, lead):
        where = "a list"
        if mode.keeps_order:
            where = "the list of a member that comes before it"
        raise DefinitionError(
            f"Nothing in {team!r} can reach {name!r}. Add it to {where} in `handoffs`, or take "
            "it out of the team."
        )
