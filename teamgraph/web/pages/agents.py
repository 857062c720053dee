"""The agents that a new team, or a thread, can take in."""

import asyncio
from collections.abc import Collection, Iterator

from teamgraph.errors import TeamGraphError
from teamgraph.library.made_teams import Listed
from teamgraph.state.values import Json
from teamgraph.web.site import Visitor


async def known_agents(visitor: Visitor, besides: Collection[str] = ()) -> dict[str, Json]:
    """Copies of the agents in the visitor's teams, by name, less what needs code or trust."""
    if not visitor.site.trusts_users:  # a copy would take its tools out from under its team's rules
        return {}
    teams = await visitor.teams()
    files = await asyncio.to_thread(lambda: [_file_of(visitor, listed) for listed in teams])
    agents: dict[str, Json] = {}
    for data in files:
        agents |= {agent["name"]: agent for agent in _agents_in(data)}
    return {name: agent for name, agent in agents.items() if name not in besides}


def _file_of(visitor: Visitor, listed: Listed) -> Json:
    if listed.is_editable:
        return listed.data
    try:
        return visitor.site.registry.builder.portable(listed.team)[0]
    except TeamGraphError:  # such as one whose members are chosen as it runs
        return {"members": []}


def _agents_in(data: Json) -> Iterator[Json]:
    for part in filter(None, (data.get("lead"), *data["members"])):
        if "members" in part:
            yield from _agents_in(part)
        else:
            yield part
