"""An agent that can also be run alone, as a team of one."""

from functools import cached_property
from typing import Unpack

from teamgraph.graphs.modes.solo import Solo
from teamgraph.nodes.bound import BoundTeam
from teamgraph.spec.agent import AgentSpec
from teamgraph.spec.team import TeamOptions, TeamSpec
from teamgraph.team_methods import TeamMethods


class Agent(TeamMethods, AgentSpec):
    __doc__ = AgentSpec.__doc__

    def _finish(self) -> None:
        self._use_store(self.given["store"])
        super()._finish()

    @cached_property
    def _bound(self) -> BoundTeam:  # type: ignore[override]
        options = TeamOptions(
            name=self.name,
            members=[self],
            mode=Solo(),
            model=None,
            lead=None,
            role=self.role,
            instructions="",
            tools=(),
            reasoning=False,
            handoffs=None,
            limits=None,
            rules=None,
            stop=None,
            history=None,
            hooks=None,
            memory=False,
            knowledge=None,
            store=self.store,
        )
        return BoundTeam(_TeamOfOne(**options))


class _TeamOfOne(TeamSpec):
    """Takes its options by name, so that a run can copy it once the agent's tools are listed."""

    def __init__(self, **options: Unpack[TeamOptions]) -> None:
        super().__init__(options, Solo())
