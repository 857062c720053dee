"""Giving a team's agents the documents and skills that were uploaded for them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from teamgraph.errors import DefinitionError
from teamgraph.recall.upload_sources import SkillArchive, UploadedDocuments, UploadedFile
from teamgraph.spec.agent import AgentSpec
from teamgraph.spec.member import MemberSpec
from teamgraph.spec.options import is_factory
from teamgraph.spec.team import TeamSpec
from teamgraph.spec.tool import Tool, tool
from teamgraph.state.values import Path
from teamgraph.tools.skills import skill_tool

WHOLE_TEAM = ""


class UploadedSkill(NamedTuple):
    member: str
    description: str
    file: UploadedFile


class Given(NamedTuple):
    """What a team is given, and for whom."""

    documents: Mapping[str, UploadedDocuments]
    skills: Sequence[UploadedSkill]
    keys: Mapping[str, str]

    def member_at(self, path: Path) -> str:
        name = "/".join(path)
        return self.keys.get(name, name)

    def knowledge(self, member: MemberSpec, path: Path) -> dict[str, Any]:
        """The change to a member's options."""
        own = self.documents.get(self.member_at(path))
        return {"knowledge": [*member.knowledge, own]} if own else {}

    def skills_at(self, path: Path) -> dict[str, UploadedSkill]:
        """A member's own skill replaces its team's of that name."""
        members = [self.member_at(path[:depth]) for depth in range(len(path) + 1)]
        found = (skill for member in members for skill in self.skills if skill.member == member)
        return {skill.file.name: skill for skill in found}


def with_uploads(team: TeamSpec, given: Given, path: Path = ()) -> TeamSpec:
    changes = given.knowledge(team, path)
    if team.members:
        changes["members"] = [_member(each, given, (*path, each.name)) for each in team.members]
    if team.lead:
        lead = team.given["lead"] or AgentSpec(team.lead.name)
        if team.given["tools"]:  # they are the lead's, and only one of the two may list any
            lead = lead.with_options(tools=team.given["tools"])
        changes |= {"lead": _agent(lead, given, (*path, lead.name)), "tools": ()}
    return team.with_options(**changes)


def _member(member: MemberSpec, given: Given, path: Path) -> MemberSpec:
    if isinstance(member, TeamSpec):
        return with_uploads(member, given, path)
    if isinstance(member, AgentSpec):
        return _agent(member, given, path)
    return member


def _agent(agent: AgentSpec, given: Given, path: Path) -> AgentSpec:
    changes = given.knowledge(agent, path)
    skills = given.skills_at(path)
    if skills:
        if is_factory(agent.given["tools"]):
            raise DefinitionError(
                f"{agent.name!r} lists its tools at run time, so takes no skills."
            )
        changes["tools"] = [agent.given["tools"] or (), _skill_tool(agent, skills)]
    return agent.with_options(**changes)


def _skill_tool(agent: AgentSpec, skills: Mapping[str, UploadedSkill]) -> Tool:
    descriptions = {name: skill.description for name, skill in skills.items()}
    load = skill_tool(descriptions, lambda name: SkillArchive(skills[name].file.read(), name))
    if any(own.name == load.name for own in agent.tools):
        return tool(load, name="load_uploaded_skill")
    return load
