"""The graph's edges are what a run moves along."""

from dataclasses import dataclass
from itertools import pairwise

import pytest
from support.graphs import GO
from support.teams import handoff

from teamgraph import Answer, Assign, DefinitionError, Limits, Mode


def nodes_visited(graph, task="Go"):
    updates = graph.stream({"messages": [task]}, stream_mode="updates")
    return [node for update in updates for node in update]


def edges_of(graph):
    return {(edge.source, edge.target) for edge in graph.get_graph().edges}


@pytest.mark.parametrize("way", ["run", "compile"])
def test_a_move_fails_once_its_edge_is_removed(stage, way):
    stage.compares_usage = False
    members = [stage.agent("a", lambda _: handoff("b")), stage.agent("b", lambda _: "Done.")]
    team = stage.team(f"cut_for_{way}", members, mode="swarm")
    graph = team.compile()
    assert team.run("Go").content == "Done."
    del graph.builder.branches["a.model"]["next"].ends["b.model"]
    with pytest.raises(DefinitionError, match=r"no edge from 'a\.model' to 'b\.model'"):
        team.run("Go") if way == "run" else graph.invoke(GO)
    assert stage.asked("b") == 1


def test_a_mode_cannot_begin_with_a_member_that_is_no_starter(stage):
    @dataclass(frozen=True, kw_only=True)
    class Backward(Mode):
        def starters(self, members, lead):
            return members[:1]

        def next(self, work):
            return Answer(work.last) if work.last else Assign(work.members[-1])

    team = stage.team("team", [stage.agent(name) for name in "ab"], mode=Backward(mentions=False))
    with pytest.raises(DefinitionError, match="starters"):
        team.run("Go")
    assert stage.server.requests == []


def test_a_run_at_its_limit_goes_along_an_edge_to_the_node_that_interrupts(stage):
    members = [stage.agent("a", lambda _: handoff("b")), stage.agent("b", lambda _: handoff("a"))]
    graph = stage.team("team", members, mode="swarm", limits=Limits(handoffs=1)).compile()
    assert nodes_visited(graph) == ["open", "a.model", "b.model", "__interrupt__"]
    assert ("b.model", "approval") in edges_of(graph)


def test_a_turn_that_waited_for_another_comes_by_dispatch(stage):
    members = [stage.agent("a", "From a."), stage.agent("b", "From b.")]
    handoffs = {"a": ["lead"], "b": ["lead"]}
    team = stage.team("team", members, "@a and @b", mode="open_table", handoffs=handoffs)
    graph = team.compile()
    visited = nodes_visited(graph)
    assert visited == ["open", "lead.model", "a.model", "dispatch", "b.model", "close"]
    assert set(pairwise(visited)) <= edges_of(graph)
    assert ("a.model", "b.model") not in edges_of(graph)


@pytest.mark.parametrize("task", ["Go", "@a go"])
def test_every_move_is_an_edge_of_the_drawn_graph(stage, setting, task):
    graph = setting.around(stage.agent("a", lambda _: "Done.")).compile()
    visited = ["__start__", *nodes_visited(graph, task), "__end__"]
    assert set(pairwise(visited)) <= edges_of(graph)


@pytest.mark.parametrize("nested", [False, True])
def test_a_mode_that_names_no_starters_may_begin_with_anyone(stage, nested):
    @dataclass(frozen=True, kw_only=True)
    class LeadLast(Mode):
        has_lead = True

        def next(self, work):
            order = [*work.members, work.lead]
            if len(work.outcomes) == len(order):
                return Answer(work.last)
            return Assign(order[len(work.outcomes)], sender=work.lead)

    members = [stage.agent(name, "Mine.") for name in "ab"]
    team = stage.team("inner", members, "Merged.", mode=LeadLast(mentions=False))
    assert (stage.around("route", team) if nested else team).run("Go").content == "Merged."
