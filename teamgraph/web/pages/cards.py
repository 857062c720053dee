"""The card of an open requirement, as a thread's page and Needs you show it."""

from dataclasses import dataclass
from typing import Self

from teamgraph.spec.team import TeamSpec
from teamgraph.state.requirements import Requirement
from teamgraph.state.values import Json
from teamgraph.views.team_outline import recipients_of
from teamgraph.web.conversation import Conversation
from teamgraph.web.pages.argument_form import Field, fields_of


@dataclass(frozen=True)
class Card:
    thread: Conversation
    requirement: Requirement
    may_decide: bool
    arguments: Json
    """With secrets masked."""
    fields: list[Field]
    recipients: list[str]

    @classmethod
    def of(cls, thread: Conversation, requirement: Requirement, *, may_decide: bool) -> Self:
        """The thread must have been read."""
        team, arguments = thread.team_with_guests(), thread.reader.masked(requirement)
        fields = fields_of(arguments, _parameters(team, requirement))
        recipients = recipients_of(team, requirement)
        return cls(thread, requirement, may_decide, arguments, fields, recipients)

    @property
    def allowance(self) -> float:
        """What Continue adds to a limit."""
        return self.thread.reader.allowance(self.requirement)


def _parameters(team: TeamSpec, requirement: Requirement) -> Json:
    """The schema of each. A tool that is chosen as the team runs is not known here."""
    member = dict(team.walk()).get(requirement.path)
    if member is None or member.as_agent is None:
        return {}
    for tool in member.as_agent.tools:
        if tool.name == requirement.tool:
            properties = tool.parameters.get("properties", {})
            return {name: one for name, one in properties.items() if isinstance(one, dict)}
    return {}
