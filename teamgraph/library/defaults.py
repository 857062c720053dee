"""Giving the default model to a team that lacks one, without needing a key to do so."""

from teamgraph.errors import DefinitionError
from teamgraph.models.default import WHAT_TO_SET, DefaultModel
from teamgraph.spec.member import MemberSpec
from teamgraph.team import Team


def lacks_model(member: object) -> bool:
    """Whether an agent, or one inside a team, is given no model there."""
    if not isinstance(member, MemberSpec) or member.model is not None:
        return False
    if member.as_team:
        return any(map(lacks_model, member.as_team.parts))
    return member.as_agent is not None


def with_default_model(team: Team) -> Team:
    """The team, with the default model for each agent that has none."""
    if not lacks_model(team):
        return team
    return team.with_options(model=DefaultModel())


def check_default_model(team: Team) -> None:
    """Say what to set, if the team needs the default model and there is none."""
    for agent in team.bound.agents():
        if isinstance(agent.model, DefaultModel) and agent.model.find() is None:
            raise DefinitionError(f"{team.name!r} has no model. {WHAT_TO_SET}")
