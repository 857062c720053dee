"""A team: its definition, and the methods that run it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self, Unpack

from teamgraph.agent import Agent
from teamgraph.checkpoints.connect import Location
from teamgraph.checkpoints.store import Store
from teamgraph.errors import DefinitionError, refuse_unknown
from teamgraph.graphs.modes import mode_of
from teamgraph.graphs.modes.solo import Solo
from teamgraph.nodes.bound import BoundTeam
from teamgraph.spec.function_member import Member
from teamgraph.spec.hooks import Hooks
from teamgraph.spec.limits import History, Limits
from teamgraph.spec.mode import HandoffMap, Mode, ModeName
from teamgraph.spec.model_overrides import by_name, names_for, team_with_models
from teamgraph.spec.options import Instructions, KnowledgeSource, ModelSource, Tools
from teamgraph.spec.rules import Rules
from teamgraph.spec.stop import Stop
from teamgraph.spec.team import Members, TeamOptions, TeamSpec
from teamgraph.state.values import Json
from teamgraph.team_methods import TeamMethods


class Team(TeamMethods[Any], TeamSpec):
    """Agents, and other teams, with a way of working together.

    A team cannot be changed once it is built, and building one needs no key or connection. One team
    serves any number of threads at once.

    Args:
        name: What people and outer teams call it. Its threads and memories are stored under this
            name.
        members: Agents, teams, functions, LangChain runnables and remote agents. Or a sync or async
            function of the `RunContext` that lists them whenever a run starts or goes on. Teams
            nest at most 32 deep.
        mode: How they work together: a mode's name, or a mode with options, such as
            `Tasks(max_iterations=3)` or `Loop(until=...)`.
        model: For the lead, and for each agent inside that has none: a name such as `"openai:ID"`,
            a model from `teamgraph.models`, a LangChain chat model, or a list of these to try in
            order.
        lead: The agent that directs the others. By default, one named `lead` is made from `model`,
            `instructions`, `tools` and `reasoning`.
        role: One line on what the team is for. An outer team's lead reads this.
        instructions: For the lead or, in a mode that has none, for every member: text, a list of
            texts, or a sync or async function of the `RunContext`.
        tools: The lead's own tools, as for an `Agent`.
        reasoning: Have the lead write a plan before each turn: `True`, or the model that writes it.
        handoffs: Who may hand work to whom, as `{sender: [receivers]}`. A sender's list replaces
            its default in the mode, and the others keep theirs. `"user"` is the person.
        limits: One budget for all that is inside. By default, `Limits()`. A nested team's apply
            only if they are given, and only tighten.
        rules: Which tools must ask, or never run, anywhere inside.
        stop: A condition that ends a run early.
        history: How much of the thread goes with a handoff. By default, `History()`.
        hooks: Functions that run before each task, after each answer and around each tool call.
        memory: Let every agent inside remember facts about each user, for the team.
        knowledge: What every agent inside can search: a `Knowledge`, a LangChain retriever, or a
            list of these.
        store: Where threads are kept: a path (SQLite), a `postgresql://` URL, another team's
            `storage`, or by default memory. A nested team uses the outermost store.

    Raises:
        DefinitionError: An argument cannot be used, two members share a name, or the map names a
            stranger or leaves a member out of reach.

    Examples:
        >>> from teamgraph import Agent, Team
        >>> from teamgraph.testing import AutoModel
        >>> members = [Agent("billing", role="Refunds"), Agent("orders", role="Deliveries")]
        >>> team = Team("support", members, model=AutoModel())
        >>> dict(team.handoffs)
        {'lead': ('billing', 'orders'), 'billing': (), 'orders': ()}
        >>> team.run("Refund order 17").member_responses[0].content
        'Done by billing.'
    """

    members: tuple[Agent | Team | Member, ...]
    """Its members, with each function or runnable as a `Member`. Empty if a function lists them."""
    lead: Agent | None
    """The agent that directs the others. `None` in a mode that has no lead."""
    lead_class = Agent

    def __init__(
        self,
        name: str,
        members: Members,
        *,
        mode: ModeName | Mode = "coordinate",
        model: ModelSource = None,
        lead: Agent | None = None,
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
        knowledge: KnowledgeSource = None,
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

    def replace(self, **changes: Unpack[TeamOptions]) -> Self:
        """Make a copy with some arguments changed.

        `model=` reaches every agent inside, also those that have their own, which is how to test a
        team. It may also be `{name: model}`. A name is an agent's, a path such as
        `"research/lead"`, or a team's, which stands for every agent in it that is not named.

        Args:
            **changes: Any arguments of `Team`.

        Returns:
            The copy. If its `store` is memory, it has none of this team's threads.

        Examples:
            >>> from teamgraph import Agent, Team
            >>> from teamgraph.testing import AutoModel
            >>> team = Team("desk", [Agent("writer", model="openai:ID")], mode="pipeline")
            >>> team.replace(model=AutoModel()).run("Write a note").content
            'Done by writer.'
        """
        if "model" not in changes:
            return self.with_options(**changes)
        model = changes.pop("model")
        team = self
        if changes:
            team = self.with_options(**changes)
        known = {name for path, _ in team.walk() for name in names_for(path)}
        models = by_name(model, team.name, known)
        if not team.is_dynamic:
            refuse_unknown(models, known, DefinitionError, f"Nobody in {team.name!r} is named")
        return team_with_models(team, models)

    @property
    def seats(self) -> BoundTeam:
        """`bound`, under the name by which `drawing.render` takes it."""
        return self.bound

    def _repr_mimebundle_(self, **_: Any) -> Json:
        from teamgraph.views.drawing import mime_bundle

        return mime_bundle(self._bound)


Teams = Team | Agent | Iterable[Team | Agent | TeamMethods]
"""One or several. `TeamMethods` is what mypy infers for the items of `[team, agent]`."""


def team_of(agent: Agent) -> Team:
    """The team of one that an agent runs as, for workers, servers and the terminal."""
    return Team(agent.name, [agent], mode=Solo(), role=agent.role, store=agent.store_location)
