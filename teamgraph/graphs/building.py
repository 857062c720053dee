"""From a team's shape to its LangGraph graph."""

import functools
from typing import Any

from langgraph.constants import END, START
from langgraph.graph.state import CompiledStateGraph, StateGraph

from teamgraph.graphs.blocks import (
    Block,
    Conversation,
    Messages,
    Place,
    and_return,
    own_node,
    own_router,
    team_node,
    team_router,
)
from teamgraph.graphs.shape import APPROVAL, CLOSE, OPEN, Part, Shape, node_name

Graph = CompiledStateGraph[Any, Any, Any, Any]
Builder = StateGraph[Any, Any, Any, Any]


@functools.lru_cache(maxsize=256)
def run_graph(shape: Shape) -> Graph:
    """The graph that our own run loop drives. It is handed a run that is already open."""
    return _compiled(_team(StateGraph(Place), shape, START, END, outermost=True), shape)


@functools.lru_cache(maxsize=256)
def message_graph(shape: Shape) -> Graph:
    """The same graph between two nodes that take and give LangChain messages."""
    builder = StateGraph(Conversation, input_schema=Messages, output_schema=Messages)
    builder.add_node(OPEN, Block(OPEN, lambda host, state, config: host.open(state, config)))
    builder.add_node(CLOSE, Block(CLOSE, lambda host, state, config: host.close(state, config)))
    retried = Block("next", lambda host, state, config: host.after_close(state, config))
    builder.add_edge(START, OPEN).add_conditional_edges(CLOSE, retried, [END, APPROVAL])
    return _compiled(_team(builder, shape, OPEN, CLOSE, outermost=True), shape)


@functools.lru_cache(maxsize=1024)
def _subgraph(name: str, has_tools: bool, team: Shape | None) -> Graph:
    # Where a member stands is in the journal, so checkpoints of its own would only cost.
    builder = StateGraph(Place)
    if team:
        return _compiled(
            _team(builder, team, START, END, outermost=False), team, checkpointer=False
        )
    _agent(builder, name, has_tools)
    return builder.compile(checkpointer=False, name=name)


def _compiled(builder: Builder, shape: Shape, checkpointer: Any = None) -> Graph:
    graph = builder.compile(checkpointer, name=shape.name)
    for part in shape.parts:
        if part.boxed:  # LangGraph cannot find a subgraph inside a block, to draw or list it
            inner = _subgraph(part.name, part.has_tools, part.team)
            graph.nodes[shape.entry(part.name)].subgraphs = [inner]
    return graph


def _agent(builder: Builder, name: str, has_tools: bool) -> None:
    model, tools = node_name(name, "model"), node_name(name, "tools")
    builder.add_node(model, Block(model, own_node("model"))).add_edge(START, model)
    ways = {"model": model}
    if has_tools:
        builder.add_node(tools, Block(tools, own_node("tools"))).add_edge(tools, model)
        ways["tools"] = tools
    builder.add_conditional_edges(model, Block("next", own_router(ways)), [*ways.values(), END])


def _team(builder: Builder, shape: Shape, first: str, last: str, *, outermost: bool) -> Builder:
    router = Block("next", route := team_router(shape, last, outermost=outermost))
    ways_out = [APPROVAL, last] if outermost else [last]
    builder.add_conditional_edges(first, router, [*map(shape.entry, shape.starters), *ways_out])
    parts = {part.name: part for part in shape.parts}
    for (member, job), node in shape.nodes.items():
        part = parts[member]
        inner = _subgraph(part.name, part.has_tools, part.team) if part.boxed else None
        work, onward = team_node(job, inner), (*_onward(shape, part, job), *ways_out)
        if part.boxed and shape.collector and not part.targets:
            # It has no edge in the map to decide on. LangGraph copies a channel for every node
            # at each conditional edge, which would make a wide team cost its size squared.
            block = Block(node, and_return(work, route))
            builder.add_node(node, block, input_schema=Place, destinations=onward)
        else:
            builder.add_node(node, Block(node, work), input_schema=Place)
            builder.add_conditional_edges(node, router, [*onward])
    if outermost:
        approval = Block(APPROVAL, lambda host, state, config: host.approval(state, config))
        builder.add_node(APPROVAL, approval, input_schema=Place)
        builder.add_conditional_edges(APPROVAL, router, [*shape.nodes.values(), *ways_out])
    return builder


def _onward(shape: Shape, part: Part, job: str) -> list[str]:
    """Where work goes from a node: along the map, back to the lead, or to the agent's own tools."""
    if job == "tools":
        return [shape.entry(part.name)]
    own = [shape.nodes[part.name, "tools"]] if (part.name, "tools") in shape.nodes else []
    back = [shape.collector] if shape.collector and shape.collector != part.name else []
    return own + [shape.entry(member) for member in dict.fromkeys([*part.targets, *back])]
