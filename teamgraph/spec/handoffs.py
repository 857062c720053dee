"""The handoff map: who may pass work to whom."""

from collections.abc import Mapping, Sequence

from teamgraph.errors import DefinitionError, suggest
from teamgraph.spec.mode import HandoffMap, Mode
from teamgraph.state.values import USER

Edges = dict[str, tuple[str, ...]]


def default_edges(mode: Mode, members: Sequence[str], lead: str | None) -> Edges:
    default = mode.default_map(members, lead)
    edges = {name: tuple(default.get(name, ())) for name in ([lead] if lead else []) + [*members]}
    if lead and mode.review:
        edges[lead] = tuple(members)
    return edges


def with_given(team: str, lead: str | None, default: Edges, given: HandoffMap | None) -> Edges:
    """The default map, with each list that the user gave in place of its default."""
    if given is None:
        return default
    if not isinstance(given, Mapping):
        raise DefinitionError(f"`handoffs` of {team!r} maps each name to a list of names.")
    aliases = {"lead": lead, team: lead} if lead else {}

    def known(name: str, *others: str) -> str:
        if name in default or name in others:
            return name
        if name in aliases:
            return aliases[name]
        raise DefinitionError(
            f"The handoff map of {team!r} names {name!r}, who is not in the team. "
            + suggest(str(name), [*default, *others])
        )

    edges = dict(default)
    for name, listed in given.items():
        targets = [listed] if isinstance(listed, str) else listed or ()
        edges[sender := known(name)] = tuple(dict.fromkeys(known(to, USER) for to in targets))
        if sender in edges[sender]:
            raise DefinitionError(f"In the handoff map of {team!r}, {name!r} hands to itself.")
    return edges


def check_reachable(
    team: str, edges: Edges, starters: Sequence[str], members: Sequence[str]
) -> None:
    reached, frontier = set(starters), list(starters)
    while frontier:
        new = set(edges.get(frontier.pop(), ())) - reached
        reached |= new
        frontier += new
    for name in members:
        if name not in reached:
            raise DefinitionError(
                f"Nothing in {team!r} can reach {name!r}. Add it to a list in `handoffs`, or take "
                "it out of the team."
            )
