"""Giving the default model to a team that lacks one, without needing a key to do so."""

from teamgraph.errors import DefinitionError
from teamgraph.models.default import WHAT_TO_SET, DefaultModel
from teamgraph.spec.agent import Agent
from teamgraph.spec.base import Definition
from teamgraph.spec.team import TeamSpec
from teamgraph.team import Team


def lacks_model(part: object) -> bool:
    """Whether an agent, or one inside a team, is given no model there."""
    if isinstance(part, TeamSpec):
        return part.model is None and any(map(lacks_model, part.parts))
    return isinstance(part, Agent) and part.model is None


def with_default_model(team: Team) -> Team:
    """The team, with the default model for each agent that has none."""
    if not lacks_model(team):
        return team
    return Definition.replace(team, model=DefaultModel())


def check_default_model(team: Team) -> None:
    """Say what to set, if the team needs the default model and there is none."""
    for seat in team.bound.agents():
        if isinstance(seat.model, DefaultModel) and seat.model.find() is None:
            raise DefinitionError(f"{team.name!r} has no model. {WHAT_TO_SET}")
