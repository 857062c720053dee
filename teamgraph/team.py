"""A team: its definition, and the methods that run it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

from teamgraph.agent import Agent
from teamgraph.checkpoints.connect import Location
from teamgraph.checkpoints.store import Store
from teamgraph.graphs.modes import mode_of
from teamgraph.graphs.modes.solo import Solo
from teamgraph.nodes.bound import BoundTeam
from teamgraph.spec.agent import AgentSpec
from teamgraph.spec.context import RunContext
from teamgraph.spec.function_member import Member
from teamgraph.spec.hooks import Hooks
from teamgraph.spec.limits import History, Limits
from teamgraph.spec.mode import HandoffMap, Mode
from teamgraph.spec.options import Instructions, ModelSource, Tools
from teamgraph.spec.rules import Rules
from teamgraph.spec.stop import Stop
from teamgraph.spec.team import TeamOptions, TeamSpec
from teamgraph.state.values import Json
from teamgraph.team_methods import TeamMethods

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable


Members = Sequence["AgentSpec | Team | Member | Runnable[Any, Any] | Callable[..., Any]"]


class Team(TeamMethods, TeamSpec):
    """Agents, and other teams, with a way of working. One team serves any number of threads.

    Args:
        members: Agents, teams, functions, runnables and remote agents. Or a sync or async function
            of the `RunContext` that lists them.
        mode: A mode's name, or its options, such as `Tasks(max_iterations=6)`.
        model: For the lead, and for each agent inside that has none.
        lead: Without one, `model`, `instructions`, `tools` and `reasoning` make the lead.
        role: What the team is for. An outer team's lead reads this.
        instructions: For the lead or, in a mode that has none, for every member.
        handoffs: Who may hand work to whom. A named agent's list replaces its default.
        limits: One budget for all that is inside. A nested team's apply only if given.
        rules: Which tools must ask, or never run, anywhere inside.
        stop: Conditions that end a run early.
        history: The slice of the thread that goes with a handoff.
        hooks: Run before each task, after each answer and around each tool call.
        memory: Let every agent inside remember facts for the team.
        knowledge: What every agent inside can search.
        store: A path (SQLite), a `postgresql://` URL, or `None` for memory. A nested team uses
            the outermost store.
    """

    lead_class = Agent

    def __init__(
        self,
        name: str,
        members: Members | Callable[[RunContext], Members | Awaitable[Members]],
        *,
        mode: str | Mode = "coordinate",
        model: ModelSource = None,
        lead: AgentSpec | None = None,
        role: str = "",
        instructions: Instructions = "",
        tools: Tools = (),
        reasoning: bool | ModelSource = False,
        handoffs: HandoffMap | None = None,
        limits: Limits | None = None,
        rules: Rules | None = None,
        stop: Stop | None = None,
        history: History | None = None,
        hooks: Hooks | None = None,
        memory: bool = False,
        knowledge: Any = None,
        store: Location | Store = None,
    ) -> None:
        options = TeamOptions(
            name=name,
            members=members,
            mode=mode,
            model=model,
            lead=lead,
            role=role,
            instructions=instructions,
            tools=tools,
            reasoning=reasoning,
            handoffs=handoffs,
            limits=limits,
            rules=rules,
            stop=stop,
            history=history,
            hooks=hooks,
            memory=memory,
            knowledge=knowledge,
            store=store,
        )
        super().__init__(options, mode_of(mode))
        self._bound = BoundTeam(self)
        if self.lead or model is not None:  # any other may yet take the model of an outer team
            self._bound.check_models()
        self._use_store(store)
        self._freeze()

    @property
    def seats(self) -> BoundTeam:
        """`bound`, under the name by which `drawing.render` takes it."""
        return self.bound

    def _repr_mimebundle_(self, **_: Any) -> Json:
        from teamgraph.views.drawing import mime_bundle

        return mime_bundle(self._bound)


def team_of(agent: Agent) -> Team:
    """The team of one that an agent runs as, for workers, servers and the terminal."""
    return Team(agent.name, [agent], mode=Solo(), role=agent.role, store=agent.store_location)
