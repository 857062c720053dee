"""What the wizard can start from. Each gives the data of a team file."""

from teamgraph.library.builder import Builder
from teamgraph.library.suggestions import asuggest_team, team_from_thread
from teamgraph.library.templates import load_template
from teamgraph.spec.agent import Agent
from teamgraph.spec.names import loosely
from teamgraph.state.values import Json
from teamgraph.team import Team
from teamgraph.web.conversation import Conversation


def from_template(builder: Builder, name: str) -> Json:
    return builder.portable(load_template(name))[0]


async def from_description(builder: Builder, description: str, agents: dict[str, Json]) -> Json:
    existing = [builder.agent(data) for data in agents.values()]
    team = await asuggest_team(description, agents=_distinct(existing), model=builder.model)
    return _without_model(builder.portable(team)[0])


def from_thread(builder: Builder, thread: Conversation) -> tuple[Json, list[str]]:
    """Also gives what a file cannot hold."""
    name = f"{thread.row.team[:95]} copy"
    return builder.portable(team_from_thread(thread.thread, thread.team, name=name))


def _distinct(agents: list[Agent]) -> list[Agent | Team]:
    return list({loosely(agent.name): agent for agent in agents}.values())


def _without_model(data: Json) -> Json:
    return {key: value for key, value in data.items() if key != "model"}
