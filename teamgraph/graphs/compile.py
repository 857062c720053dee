"""From a team's shape to its LangGraph graph. `team.run` and `team.compile` get the same one."""

import functools
from typing import Any, NoReturn

from langgraph.constants import END, START
from langgraph.graph.state import CompiledStateGraph, StateGraph

from teamgraph.errors import InvalidInput
from teamgraph.graphs import nodes
from teamgraph.graphs.nodes import Node, Router, Subgraph
from teamgraph.graphs.routers import Builder, TeamRouter, route_after_close, route_agent
from teamgraph.graphs.shape import APPROVAL, CLOSE, DISPATCH, OPEN, MemberShape, Shape, node_name
from teamgraph.graphs.state import OUTPUT_KEYS, Input, MemberState, NodeInput, Output, TeamState
from teamgraph.langgraph_internals import (
    QuietGraph,
    give_routers_the_update,
    trace_only_for_handlers,
)
from teamgraph.nodes.bound import Job

Graph = CompiledStateGraph[Any, Any, Any, Any]
INSIDE_A_MEMBER = (
    "LangGraph cannot edit, or go back to, a checkpoint inside a member's subgraph. "
    "Use `thread.fork`, which can cut at any step."
)


class _MemberGraph(Graph):
    def bulk_update_state(self, *_: Any, **__: Any) -> NoReturn:
        raise InvalidInput(INSIDE_A_MEMBER)

    async def abulk_update_state(self, *_: Any, **__: Any) -> NoReturn:
        self.bulk_update_state()


def attributes_of(graph: Graph) -> dict[str, Any]:
    """To make the same graph as a subclass."""
    return {name: value for name, value in vars(graph).items() if name != "__orig_class__"}


def _as_member_graph(graph: Graph) -> Graph:
    graph.stream_channels = ["steps"]
    return _MemberGraph(**attributes_of(graph)).validate()


@functools.lru_cache(maxsize=256)
def team_graph(shape: Shape) -> Graph:
    builder = StateGraph(TeamState, input_schema=Input, output_schema=Output)
    router = TeamRouter(builder, shape.name, is_outermost=True)
    exits = [APPROVAL, CLOSE]
    builder.add_edge(START, OPEN)
    _add(builder, nodes.OpenNode(shape), Router(router), _first_targets(shape) + exits)
    _add_members(builder, shape, router, exits)
    if shape.needs_dispatch:
        _add(builder, nodes.DispatchNode(), Router(router), [*shape.nodes.values()])
    _add(builder, nodes.ApprovalNode(shape), Router(router), [*shape.nodes.values(), *exits])
    _add(builder, nodes.CloseNode(), Router(route_after_close), [END, APPROVAL])
    graph = _with_subgraphs(builder, shape)
    graph.stream_channels = [*OUTPUT_KEYS, "steps"]  # not the records: hooks have not seen them
    return graph


@functools.lru_cache(maxsize=256)
def quiet_team_graph(shape: Shape) -> QuietGraph:
    return QuietGraph(team_graph(shape))


@functools.lru_cache(maxsize=1024)
def _nested_team_graph(shape: Shape) -> Graph:
    builder = StateGraph(MemberState, input_schema=NodeInput, output_schema=NodeInput)
    router = TeamRouter(builder, shape.name, is_outermost=False)
    builder.add_conditional_edges(START, Router(router), [*_first_targets(shape), DISPATCH, END])
    _add_members(builder, shape, router, [DISPATCH, END])
    _add(builder, nodes.DispatchNode(), Router(router), [*shape.nodes.values()])
    return _as_member_graph(_with_subgraphs(builder, shape))


@functools.lru_cache(maxsize=1024)
def _agent_graph(name: str, jobs: tuple[Job, ...]) -> Graph:
    builder = StateGraph(MemberState, input_schema=NodeInput, output_schema=NodeInput)
    first, *others = (nodes.AgentNode(name, job, is_first=job == jobs[0]) for job in jobs)
    builder.add_edge(START, first.name)
    _add(builder, first, Router(route_agent), [*(node_name(name, job) for job in jobs), END])
    for node in others:
        builder.add_node(node.name, node, input_schema=NodeInput).add_edge(node.name, first.name)
    return _as_member_graph(_compile(builder, name))


def _subgraph_of(member: MemberShape) -> Graph:
    if member.team:
        return _nested_team_graph(member.team)
    return _agent_graph(member.name, member.own_jobs)


def _add(builder: Builder, node: Node, router: Router, targets: list[str]) -> None:
    builder.add_node(node.name, node, input_schema=NodeInput)
    builder.add_conditional_edges(node.name, router, list(dict.fromkeys(targets)))


def _add_members(builder: Builder, shape: Shape, router: TeamRouter, exits: list[str]) -> None:
    for member in shape.members:
        for job in member.jobs:
            subgraph = None
            if job == "subgraph":
                subgraph = Subgraph(QuietGraph(_subgraph_of(member)), member.team)
            node = nodes.MemberNode(shape, member.name, job, subgraph)
            _add(builder, node, Router(router), _targets(shape, member, job) + exits)


def _first_targets(shape: Shape) -> list[str]:
    targets = [shape.entries[member] for member in (*shape.starters, *shape.addressable)]
    return [*targets, DISPATCH] if shape.needs_dispatch else targets


def _targets(shape: Shape, member: MemberShape, job: Job) -> list[str]:
    """Where work goes from a node: to the agent's own nodes, along the map, or to the lead."""
    if job != member.jobs[0]:
        return [shape.entries[member.name]]
    targets: list[str] = []
    if job == "model" or shape.needs_self_edges:
        targets += (shape.nodes[member.name, own] for own in member.jobs)
    targets += (shape.entries[name] for name in member.targets)
    if shape.collector and shape.collector != member.name:
        targets.append(shape.entries[shape.collector])
    if shape.needs_dispatch:
        targets.append(DISPATCH)
    return targets


def _with_subgraphs(builder: Builder, shape: Shape) -> Graph:
    graph = _compile(builder, shape.name)
    for member in shape.members:
        if member.jobs == ("subgraph",):  # LangGraph cannot find it inside our node
            graph.nodes[shape.entries[member.name]].subgraphs = [_subgraph_of(member)]
    return graph


def _compile(builder: Builder, name: str) -> Graph:
    graph = builder.compile(name=name)
    give_routers_the_update(graph)
    trace_only_for_handlers(graph)
    return graph
