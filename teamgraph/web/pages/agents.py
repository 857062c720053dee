"""The agents that a new team, or a thread, can take in."""

import asyncio
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from teamgraph.errors import TeamGraphError
from teamgraph.library.made_teams import Listed
from teamgraph.library.setups import for_a_file, parts_of
from teamgraph.state.values import Json
from teamgraph.web.site import Visitor


@dataclass(frozen=True)
class KnownAgent:
    team: str
    data: Json
    """As in a team file, less what needs code or trust."""


async def agents_by_name(visitor: Visitor) -> dict[str, KnownAgent]:
    """Copies of the agents in the visitor's teams."""
    if not visitor.site.trusts_users:  # a copy would take its tools out from under its team's rules
        return {}
    teams = await visitor.teams()
    files = await asyncio.to_thread(lambda: [_file_of(visitor, listed) for listed in teams])
    agents: dict[str, KnownAgent] = {}
    for listed, data in zip(teams, files, strict=True):
        agents |= {agent["name"]: KnownAgent(listed.name, agent) for agent in _agents_in(data)}
    return agents


async def known_agents(visitor: Visitor, besides: Collection[str] = ()) -> dict[str, Json]:
    agents = await agents_by_name(visitor)
    return {name: agent.data for name, agent in agents.items() if name not in besides}


def _file_of(visitor: Visitor, listed: Listed) -> Json:
    if listed.is_editable:
        return for_a_file(listed.setup.data)
    try:
        return visitor.site.registry.builder.portable(listed.team)[0]
    except TeamGraphError:  # such as one whose members are chosen as it runs
        return {}


def _agents_in(data: Json) -> Iterator[Json]:
    for part in parts_of(data):
        if "members" in part:
            yield from _agents_in(part)
        else:
            yield part
