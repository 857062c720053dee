"""The nodes from which every mode's graph is made. Each returns an update to the state."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.constants import START, TAG_NOSTREAM

from teamgraph.graphs import scheduler
from teamgraph.graphs.invocation import INVOCATION, Invocation
from teamgraph.graphs.scheduler import next_moves, no_moves, own_job, perform
from teamgraph.graphs.shape import APPROVAL, CLOSE, DISPATCH, OPEN, Shape, node_name
from teamgraph.graphs.state import Next, Update
from teamgraph.graphs.superstep import Superstep
from teamgraph.langgraph_internals import QuietGraph, starting_afresh, write_channel
from teamgraph.nodes.asides import run_aside, unfinished_aside
from teamgraph.nodes.bound import Job
from teamgraph.nodes.coordinator import coordinate
from teamgraph.nodes.function import run_function
from teamgraph.nodes.model import run_model
from teamgraph.nodes.runtime import Runtime
from teamgraph.nodes.tools import run_tools
from teamgraph.state.keys import Key
from teamgraph.state.tree import Turn
from teamgraph.state.values import Json

SUPERSTEPS = 10**9
"""Our own limits end a run, never LangGraph's."""
JOBS: dict[Job, Callable[[Runtime, Turn], Awaitable[None]]] = {
    "model": run_model,
    "tools": run_tools,
    "function": run_function,
}
"""What a member's node does, unless it holds a subgraph."""
_TEAM = Key("")
"""Stands for a delegation, where one of the team's own nodes has just run."""


class Router(Runnable[Any, Any]):
    """A router that adds no tracing span of its own, and needs no thread."""

    def __init__(self, route: Callable[[Any], Any]) -> None:
        self.name = "next"
        self._route = route

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        return self._route(input)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        return self._route(input)


class Node(Runnable[Any, Any]):
    name: str

    def invoke(self, input: Json, config: RunnableConfig | None = None, **_: Any) -> Any:
        raise NotImplementedError("A team's graph drives its nodes with `astream`.")

    async def ainvoke(self, input: Json, config: RunnableConfig | None = None, **_: Any) -> Any:
        assert config
        _set_inherited_config(config)
        update = await self.run(config["configurable"][INVOCATION], input, config)
        if "records" in update:  # hooks have not seen their text, so no stream may
            write_channel(config, "records", update.pop("records"))
        return update

    @abstractmethod
    async def run(self, invocation: Invocation, state: Json, config: RunnableConfig) -> Update: ...


class OpenNode(Node):
    """Starts the run, and asks the mode for its first moves."""

    def __init__(self, shape: Shape) -> None:
        self.name, self._shape = OPEN, shape

    async def run(self, invocation: Invocation, state: Json, config: RunnableConfig) -> Update:
        runtime = await invocation.open(config)
        root = runtime.run.root
        if root.delegations or runtime.run.asked:
            upcoming = no_moves("resuming", [OPEN])
        else:
            upcoming = await next_moves(invocation, runtime, self._shape, root, {_TEAM: OPEN})
        return _team_update(invocation, upcoming) | {"turn": str(root.key)}


class ApprovalNode(Node):
    """Interrupts while a person is needed, and has the user's messages answered meanwhile.

    A run goes on from here after any pause.
    """

    def __init__(self, shape: Shape) -> None:
        self.name, self._shape = APPROVAL, shape

    async def run(self, invocation: Invocation, state: Json, config: RunnableConfig) -> Update:
        status = (state.get("next") or {}).get("status", "waiting")
        runtime = await invocation.wait_for_decisions(config, status)
        if runtime is None:
            return _team_update(invocation, no_moves(await invocation.come_to_rest(), [APPROVAL]))
        scheduler.look_again(runtime)
        root, aside = runtime.run.root, unfinished_aside(runtime.run)
        if aside:
            await perform(runtime, aside, run_aside(runtime, aside))
        upcoming = await next_moves(invocation, runtime, self._shape, root, {_TEAM: APPROVAL})
        return _team_update(invocation, upcoming)


class DispatchNode(Node):
    """Sends on work that was passed before the last superstep, or before a pause."""

    def __init__(self) -> None:
        self.name = DISPATCH

    async def run(self, invocation: Invocation, state: Json, config: RunnableConfig) -> Update:
        upcoming: Next = state["next"]
        moves = [move | {"source": None} for move in upcoming["moves"]]
        return {"next": upcoming | {"moves": moves, "after": [DISPATCH]}}


class CloseNode(Node):
    """Gives the run's answer, or raises its failure."""

    def __init__(self) -> None:
        self.name = CLOSE

    async def run(self, invocation: Invocation, state: Json, config: RunnableConfig) -> Update:
        output = await invocation.close(config)
        if output is None:
            return _team_update(invocation, no_moves("resuming", [CLOSE]))
        return _team_update(invocation, None) | output


def _team_update(invocation: Invocation, upcoming: Next | None) -> Update:
    update = invocation.update(None, 0, is_outermost=True) | invocation.progress()
    return update | {"next": upcoming}


class AgentNode(Node):
    """An agent's model or tools, inside the agent's own subgraph."""

    def __init__(self, member: str, job: Job, *, is_first: bool) -> None:
        self.name, self._job = node_name(member, job), job
        self._member, self._is_first = member, is_first

    async def run(self, invocation: Invocation, state: Json, config: RunnableConfig) -> Update:
        runtime = await invocation.resume(config)
        assert runtime
        turn, since = runtime.thread.turns[state["turn"]], invocation.mark()
        await _do_job(runtime, turn, self._job)
        await _commit(runtime, turn)
        update = invocation.update(turn, since, is_outermost=False)
        if self._is_first:  # the others go back to it by a plain edge
            job = own_job(runtime, turn)
            update["next"] = node_name(self._member, job) if job else None
        return update


class MemberNode(Node):
    """A node of a team's graph: an agent's model or tools, or a member's whole subgraph."""

    def __init__(self, shape: Shape, member: str, job: Job, subgraph: "Subgraph | None") -> None:
        self.name = shape.nodes[member, job]
        self._shape, self._job, self._subgraph = shape, job, subgraph

    async def run(self, invocation: Invocation, state: Json, config: RunnableConfig) -> Update:
        key = Key(state["turn"])
        superstep = _join(invocation, key.parent, state.get("superstep", 0))
        if superstep is None:
            return {}
        runtime = await invocation.resume(config)
        turn = runtime.thread.turns[key] if runtime else None
        since = invocation.mark()
        if runtime and turn and turn.outcome is None:
            await self._take_turn(invocation, runtime, turn, superstep, config)
        superstep.finish(key.parent, self.name)
        upcoming = None
        if not superstep.unfinished:
            del invocation.supersteps[superstep.id]
            upcoming = await self._next(invocation, runtime, turn, superstep)
        is_outermost = turn is None or len(turn.path) == 2
        run_ends = is_outermost and upcoming and not upcoming["moves"]  # its end is committed
        if runtime and turn and not (run_ends or _model_follows(runtime, upcoming)):
            await _commit(runtime, turn)
        update = invocation.update(turn, since, is_outermost=is_outermost)
        if upcoming and is_outermost:
            update |= invocation.progress()
        if upcoming:
            update["next"] = upcoming
        return update

    async def _take_turn(
        self,
        invocation: Invocation,
        runtime: Runtime,
        turn: Turn,
        superstep: Superstep,
        config: RunnableConfig,
    ) -> None:
        is_whole_turn = self._job in ("subgraph", "function")
        goes_on = not is_whole_turn or await scheduler.needs_are_met(runtime, turn, superstep)
        while goes_on:
            decided = runtime.thread.decision_count
            if self._subgraph:
                await self._subgraph.run(invocation, runtime, turn, config)
            else:
                await _do_job(runtime, turn, self._job)
            goes_on = await scheduler.decided_meanwhile(runtime, turn, superstep, decided)

    async def _next(
        self,
        invocation: Invocation,
        runtime: Runtime | None,
        turn: Turn | None,
        superstep: Superstep,
    ) -> Next:
        if runtime is None or turn is None:  # the run went on without this graph
            return no_moves(await invocation.come_to_rest(), [self.name])
        assert turn.team
        upcoming = await next_moves(invocation, runtime, self._shape, turn.team, superstep.finished)
        upcoming["resumed"] |= superstep.is_restored
        return upcoming


def _join(invocation: Invocation, delegation: Key, superstep_id: int) -> Superstep | None:
    """The superstep of a send. `None` if that is over, and its work has been sent again."""
    superstep = invocation.supersteps.get(superstep_id)
    if superstep is None and invocation.is_fresh:
        # Only LangGraph knows how many tasks its checkpoint had left, so each adds itself.
        superstep = invocation.supersteps[superstep_id] = Superstep(is_restored=True)
        superstep.id, invocation.is_fresh = superstep_id, False
    if superstep:
        superstep.start(delegation)
    return superstep


class Subgraph:
    """A member's own graph. It starts afresh each time, since the records say where it stands."""

    def __init__(self, graph: QuietGraph, team: Shape | None) -> None:
        self._graph, self._team = graph, team

    async def run(
        self, invocation: Invocation, runtime: Runtime, turn: Turn, config: RunnableConfig
    ) -> None:
        given: Update = {"turn": str(turn.key)}
        if self._team:
            is_resumed = bool(turn.delegations)
            upcoming = await next_moves(invocation, runtime, self._team, turn, {_TEAM: START})
            upcoming["resumed"] |= is_resumed
            given["next"] = upcoming
        own = starting_afresh(config) | {"recursion_limit": SUPERSTEPS}
        token = var_child_runnable_config.set(None)  # or its nodes would inherit `TAG_NOSTREAM`
        try:
            await self._graph.run(given, own)
        finally:
            var_child_runnable_config.reset(token)
        if self._team and turn.outcome is None and runtime.gates.stop_reason(turn):
            await perform(runtime, turn, coordinate(runtime, turn))
        if turn.outcome is None:
            runtime.suspended.add(turn.key)


async def _do_job(runtime: Runtime, turn: Turn, job: Job) -> None:
    if own_job(runtime, turn) == job:  # a checkpoint may send work that has since been done
        await perform(runtime, turn, JOBS[job](runtime, turn))


def _set_inherited_config(config: RunnableConfig) -> None:
    """Set the config that users' LangChain models and tools inherit.

    They must not find our invocation in it, nor stream text that no hook has passed.
    """
    settings = {name: value for name, value in config["configurable"].items() if name != INVOCATION}
    tags = [*config.get("tags", ()), TAG_NOSTREAM]
    var_child_runnable_config.set(config | {"configurable": settings, "tags": tags})


async def _commit(runtime: Runtime, turn: Turn) -> None:
    """A reply that calls tools is committed with their start."""
    if runtime.journal.has_uncommitted and own_job(runtime, turn) != "tools":
        await perform(runtime, turn, runtime.commit_with_siblings(turn))


def _model_follows(runtime: Runtime, upcoming: Next | None) -> bool:
    """Then its start is committed next, before any code of the user's, and takes these records."""
    if upcoming is None or len(upcoming["moves"]) != 1:
        return False
    turn = runtime.thread.turns[Key(upcoming["moves"][0]["turn"])]
    agent = runtime.member(turn).as_agent
    return agent is not None and agent.fixed_prompt is not None and agent.next_job(turn) == "model"
