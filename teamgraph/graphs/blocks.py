"""The nodes and routers from which every mode's graph is made."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Protocol, TypedDict

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.constants import END, TAG_NOSTREAM
from langgraph.graph.message import add_messages
from langgraph.types import Command, Send

from teamgraph.background import wait
from teamgraph.graphs.flights import Flight
from teamgraph.graphs.shape import APPROVAL, Shape
from teamgraph.graphs.steering import (
    decided_meanwhile,
    dependencies_met,
    due,
    move_on,
    perform,
    take_off,
)
from teamgraph.nodes.directing import direct
from teamgraph.nodes.executor import use_tools
from teamgraph.nodes.runtime import Runtime
from teamgraph.nodes.thinking import think
from teamgraph.state.tree import Turn
from teamgraph.state.values import Json

HOST = "__teamgraph"
"""The key in `configurable`. LangGraph saves no key that starts with two underscores."""
SUPERSTEPS = 10**9
"""Our own limits end a run, never LangGraph's."""


class Place(TypedDict):
    """A graph's state only points into the journal."""

    thread: str
    turn: str


class Messages(TypedDict):
    messages: Annotated[list[Any], add_messages]


class Conversation(Place, Messages):
    pass


class Host(Protocol):
    """Whoever runs the graph: our own run loop, or a user's LangGraph program."""

    async def attempt(self, state: Json, config: RunnableConfig) -> Runtime: ...

    async def approval(self, state: Json, config: RunnableConfig) -> None:
        """Interrupt while a person is needed, and move the team on once they have decided."""

    def abandon(self, state: Json) -> None:
        """A node raised, so the graph will not reach its end."""


Action = Callable[[Any, Json, RunnableConfig], Awaitable[Any]]
"""Takes the `Host`, the state and the config."""


class Block(Runnable[Any, Any]):
    """A node or router that also works under `invoke`, and adds no tracing span of its own."""

    def __init__(self, name: str, action: Action) -> None:
        self.name = name
        self._action = action

    def invoke(self, input: Json, config: RunnableConfig | None = None, **_: Any) -> Any:
        return wait(self.ainvoke(input, config))

    async def ainvoke(self, input: Json, config: RunnableConfig | None = None, **_: Any) -> Any:
        assert config
        host: Host = config["configurable"][HOST]
        try:
            return await self._action(host, input, config)
        except BaseException:
            host.abandon(input)
            raise


async def _do(attempt: Runtime, turn: Turn, job: str, config: RunnableConfig) -> None:
    # Users' LangChain models and tools inherit the config. They must not find our host in it, nor
    # stream text to LangGraph that is not the answer, or that no hook has passed.
    settings = {name: value for name, value in config["configurable"].items() if name != HOST}
    tags = [*config.get("tags", ()), TAG_NOSTREAM]
    var_child_runnable_config.set(config | {"configurable": settings, "tags": tags})
    await perform(attempt, turn, think if job == "model" else use_tools)


def own_node(job: str) -> Action:
    """An agent's model or tool executor, inside the agent's own subgraph."""

    async def act(host: Host, state: Json, config: RunnableConfig) -> None:
        attempt = await host.attempt(state, config)
        turn = attempt.thread.turns[state["turn"]]
        if due(attempt, turn) == job:  # the edges into the model node are plain, and cheaper so
            await _do(attempt, turn, job, config)
            await _commit(attempt, turn)

    return act


def own_router(names: dict[str, str]) -> Action:
    async def route(host: Host, state: Json, config: RunnableConfig) -> str:
        attempt = await host.attempt(state, config)
        job = due(attempt, attempt.thread.turns[state["turn"]])
        return names[job] if job else END

    return route


def team_node(job: str, subgraph: Runnable[Any, Any] | None = None) -> Action:
    """A node of a team's graph: one job of an agent, or a member's whole subgraph."""

    async def act(host: Host, state: Json, config: RunnableConfig) -> None:
        attempt = await host.attempt(state, config)
        turn = attempt.thread.turns[state["turn"]]
        assert turn.team and turn.slot
        flight: Flight | None = attempt.flights.get(turn.team.key)
        if flight is None:  # the graph was resumed from a checkpoint: the journal knows better
            attempt.flights[turn.team.key] = Flight(())
            await move_on(attempt, turn.team)
            return
        if state["flight"] != flight.token or turn.slot not in flight.aloft:
            return
        goes_on = subgraph is None or await dependencies_met(attempt, turn, flight)
        while goes_on:
            decided = len(attempt.thread.decided)
            if subgraph is None:
                await _do(attempt, turn, job, config)
            else:
                await _run_member(attempt, turn, subgraph, config)
            goes_on = await decided_meanwhile(attempt, turn, flight, decided)
        flight.land(turn.slot)
        if not flight.aloft:
            await move_on(attempt, turn.team)
        await _commit(attempt, turn)

    return act


def and_return(work: Action, route: Action) -> Action:
    """A member's node that itself takes the way back to its lead."""

    async def act(host: Host, state: Json, config: RunnableConfig) -> Command[Any] | None:
        await work(host, state, config)
        team = (await host.attempt(state, config)).thread.turns[state["turn"]].team
        assert team
        onward = await route(host, state | {"turn": team.key}, config)
        return Command(goto=onward) if onward else None

    return act


async def _run_member(
    attempt: Runtime, turn: Turn, subgraph: Runnable[Any, Any], config: RunnableConfig
) -> None:
    if turn.is_team:
        await move_on(attempt, turn)
    # A member keeps no checkpoints, and LangGraph refuses "sync" durability without them.
    settings = config["configurable"] | {"__pregel_durability": "exit"}
    place = {"thread": attempt.thread.id, "turn": turn.key}
    await subgraph.ainvoke(
        place, config | {"configurable": settings, "recursion_limit": SUPERSTEPS}
    )
    if turn.is_team and turn.outcome is None:
        attempt.comes_to_rest(turn)
        if turn.stop_reason:
            await perform(attempt, turn, direct)
    if turn.outcome is None:
        attempt.held.add(turn.key)


async def _commit(attempt: Runtime, turn: Turn) -> None:
    """A reply that calls tools is committed with their start, and anything else at once."""
    if turn.is_team or due(attempt, turn) != "tools":
        await perform(attempt, turn, lambda *_: attempt.journal.commit())


def team_router(shape: Shape, last: str, *, outermost: bool) -> Action:
    """Sends each turn that can go on to its node. With none, the team is done or must wait."""

    async def route(host: Host, state: Json, config: RunnableConfig) -> Any:
        attempt = await host.attempt(state, config)
        team = attempt.thread.turns[state["turn"]]
        flight: Flight | None = attempt.flights.get(team.key)
        if flight is None or not flight.is_over:
            return []  # the last node of this superstep routes for all
        flight.is_over = False
        if ready := take_off(attempt, team):
            place = {"thread": state["thread"], "flight": attempt.flights[team.key].token}
            return [Send(shape.nodes[t.member, job], place | {"turn": t.key}) for t, job in ready]
        waits = outermost and not (attempt.halt or team.outcome) and attempt.run.asks
        return APPROVAL if waits else last

    return route
