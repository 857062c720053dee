"""The system prompt and the tools: the start of every request that an agent makes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

from teamgraph.prompts import templates
from teamgraph.state.values import Json, digest, from_json, to_bytes, to_json


@dataclass(frozen=True, kw_only=True)
class Profile:
    """All that the user's team puts into one agent's system prompt. A replay compares this."""

    name: str
    team: str
    """Empty for an agent that is run alone."""
    role: str
    job: str | None = None
    """For a lead, a key of `templates.LEADS`."""
    at_table: bool = False
    """Whether it is in an `open_table` team, where it picks who goes next by mentioning them."""
    members_see_thread: bool = True
    roles: dict[str, str] = field(default_factory=dict)
    """Of those that it may pass work to."""
    instructions: list[str] = field(default_factory=list)
    schema: Json | None = None
    """Its own output schema."""

    def system_prompt(self) -> str:
        paragraphs = [self._identity()]
        if self.team:
            paragraphs.append(templates.LEADS[self.job] if self.job else templates.MEMBER)
        if self.at_table:
            paragraphs.append(templates.OPEN_TABLE)
        roles = templates.role_list(self.roles)
        if roles:
            paragraphs.append(f"You can pass work to:\n{roles}")
        if self.job in ("delegate", "route", "plan") and self.roles:
            if self.members_see_thread:
                paragraphs.append(templates.MEMBERS_SEE)
            else:
                paragraphs.append(templates.MEMBERS_SEE_ONLY_THE_TASK)
        paragraphs += self.instructions
        if self.schema is not None:
            paragraphs.append(templates.SCHEMA.format(schema=to_json(self.schema)))
        return "\n\n".join(filter(None, paragraphs))

    def _identity(self) -> str:
        if self.job:
            who = f"You lead {self.team}, a team of agents."
        elif self.team:
            who = f"You are {self.name}, in the team {self.team}."
        else:
            who = f"You are {self.name}."
        if self.role:
            who += f" Your role: {self.role}"
        return who


@dataclass(frozen=True)
class Prompt:
    """The part of a request that is the same from call to call. It is stored once, by hash."""

    system: str
    tools: Sequence[Json] = ()
    schema: Json | None = None
    """The output schema that the provider is to hold the reply to."""
    idle_tools: Sequence[Json] = ()
    """The agent's tools, in a request that may not call them."""
    profile: Profile | None = None
    """What `system` was written from. A summary's prompt has none, nor has any of format 1."""

    @classmethod
    def read(cls, data: bytes) -> Prompt:
        fields = from_json(data)
        profile = fields.pop("profile", None)
        return cls(**fields, profile=profile and Profile(**profile))

    @cached_property
    def data(self) -> bytes:
        return to_bytes(asdict(self))

    @cached_property
    def hash(self) -> str:
        return digest(self.data)

    @cached_property
    def size(self) -> int:
        """The bytes that it adds to a request."""
        return len(to_bytes([self.system, self.tools, self.schema, self.idle_tools]))

    def with_tools(self, more: Sequence[Json]) -> Prompt:
        return replace(self, tools=[*self.tools, *more])

    def without_tools(self, schema: Json | None = None) -> Prompt:
        return Prompt(self.system, (), schema, self.tools, self.profile)
