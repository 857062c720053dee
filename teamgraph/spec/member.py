"""What a team needs to know of any member, whatever its kind."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from teamgraph.spec.hooks import Hooks
from teamgraph.spec.rules import Rules
from teamgraph.state.values import Path

if TYPE_CHECKING:
    from teamgraph.spec.agent import AgentSpec
    from teamgraph.spec.function_member import Member as FunctionMember
    from teamgraph.spec.team import TeamSpec
    from teamgraph.spec.tool import Tool


@dataclass(frozen=True)
class TeamOnlyMemory:
    """In place of an agent's `memory=True`: its facts stay in its outermost team, under `key`."""

    name: str
    key: str
    """It stays the same when the agent is renamed."""


class MemberSpec:
    """Anything that a team can give work to. A new kind sets `name`, and overrides what it has.

    The defaults describe a member with no model, no tools and nobody inside it.
    """

    name: str
    """What leads, other members and people call it."""
    role: str = ""
    """One line on what it is for."""
    model: Any = None
    """The model as it was given. An agent or a team that has `None` takes its team's."""
    rules: Rules = Rules()
    """Its own rules on which tools must ask, or never run."""
    hooks: Hooks = Hooks()
    """Its own hooks."""
    memory: bool = False
    """Whether it remembers facts about each user."""
    memory_owner: str | TeamOnlyMemory | None = None
    """Whose facts it remembers as its own."""
    knowledge: tuple[Any, ...] = ()
    """What it can search."""
    is_dynamic: bool = False
    """Whether some member or tool is known only once a run starts."""
    depth: int = 0
    """How many levels of teams it is made of."""

    @property
    def as_agent(self) -> AgentSpec | None:
        """Itself, if it is an agent."""
        return None

    @property
    def as_team(self) -> TeamSpec | None:
        """Itself, if it is a team."""
        return None

    @property
    def as_function(self) -> FunctionMember | None:
        """Itself, if it is a function, a runnable or a remote agent."""
        return None

    def walk(self, above: Path = ()) -> Iterator[tuple[Path, MemberSpec]]:
        """This member and all that is inside it, each with its path."""
        yield (*above, self.name), self

    def all_tools(self) -> Iterator[Tool]:
        """Its tools, and those of all that is inside it, as far as they are known before a run."""
        return iter(())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"
