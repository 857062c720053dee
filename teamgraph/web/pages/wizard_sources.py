"""What the wizard can start from. Each gives a setup."""

from teamgraph.agent import Agent
from teamgraph.library.builder import Builder
from teamgraph.library.made_teams import Listed
from teamgraph.library.setups import Setup
from teamgraph.library.suggestions import design_team, team_from_thread
from teamgraph.library.templates import load_template
from teamgraph.library.trust import TrustNeeded
from teamgraph.models.default import DEFAULT_MODELS, DefaultModel
from teamgraph.spec.names import loosely
from teamgraph.state.values import Json
from teamgraph.team import Team
from teamgraph.web.conversation import Conversation
from teamgraph.web.pages.agents import KnownAgent
from teamgraph.web.pages.sections import namesakes
from teamgraph.web.problems import Problem


def from_template(builder: Builder, name: str) -> Setup:
    return _setup(*builder.portable(load_template(name)))


def from_file(builder: Builder, content: bytes, name: str) -> Setup:
    try:
        return _setup(*builder.read(content, name))
    except TrustNeeded as error:
        asks = "".join(f"\n  - {ask}" for ask in error.asks)
        message = (
            f"A team that is made here can use only ready-made tools and known providers. {name} "
            f"asks to:{asks}\nTake that out of the file, and import it again."
        )
        raise Problem(400, message, field="file") from None


async def from_description(
    builder: Builder, description: str, agents: dict[str, KnownAgent]
) -> Setup:
    """Its members are new. Where one has the name of a known agent, that one is offered."""
    if isinstance(builder.model, DefaultModel) and builder.model.find() is None:
        raise Problem(
            409,
            "This server has no model to suggest a team. Start from a template, or start the "
            f"server with a provider's key, such as {next(iter(DEFAULT_MODELS))}.",
        )
    existing = _distinct([builder.agent(agent.data) for agent in agents.values()])
    team = await design_team(description, existing, builder.model, takes_agents=False)
    setup = Setup(_without_model(builder.portable(team)[0]))
    setup.data["suggested"] = [part["id"] for part in setup.parts]
    setup.data["notes"] = [
        f"Your team {known.team} has an agent named {known.data['name']} too. At the next step, "
        "you can use that one in place of the suggested one."
        for known in namesakes(setup, agents).values()
    ]
    return setup


def from_thread(builder: Builder, thread: Conversation, listed: Listed) -> Setup:
    """`listed` is the thread's team without its uploads, which are not copied."""
    team = thread.options.applied_to(listed.team)
    name = f"{listed.name[:95]} copy"
    data, left_out = builder.portable(team_from_thread(thread.thread, team, name=name))
    if listed.is_editable and "model" not in listed.setup.data:
        data = _without_model(data)
    setup = _setup(data, left_out)
    if thread.in_use.team is not listed.team:
        note = f"The documents and skills of {listed.name} are not copied."
        setup.data.setdefault("notes", []).append(note)
    return setup


def _setup(data: Json, left_out: list[str]) -> Setup:
    setup = Setup(data)
    if left_out:
        note = f"Left out, since a team made here cannot hold code: {', '.join(left_out)}."
        setup.data["notes"] = [note]
    return setup


def _distinct(agents: list[Agent]) -> list[Agent | Team]:
    return list({loosely(agent.name): agent for agent in agents}.values())


def _without_model(data: Json) -> Json:
    """The server's model stays the server's: a team that names none follows it."""
    return {key: value for key, value in data.items() if key != "model"}
