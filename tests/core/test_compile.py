"""A team as an ordinary LangGraph graph."""

import asyncio
import contextlib

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command
from support.teams import echo, first, handoff, restarted

from teamgraph import (
    Checkpointer,
    InvalidInput,
    Limits,
    ModelError,
    Rules,
    RunContext,
    RunFailed,
    StaleDecision,
    ThreadNotFound,
)
from teamgraph.testing import call

GO = {"messages": [("user", "Go")]}
CONFIG = {"configurable": {"thread_id": "outer"}}


def payer(stage, name="a"):
    return stage.agent(
        name, first(call("pay", item=name)), tools=[stage.tool("pay", approval=True)]
    )


def waiting(state):
    (pause,) = state["__interrupt__"]
    return pause.value


def approving(*requirements):
    return Command(resume=[{"id": wanted["id"], "action": "approve"} for wanted in requirements])


def answer(state):
    assert "__interrupt__" not in state
    return state["messages"][-1].content


def as_a_node(team, checkpointer=None):
    graph = StateGraph(MessagesState).add_node("team", team.compile()).add_edge(START, "team")
    graph.add_node("sign", lambda state: {"messages": [AIMessage(answer(state) + " Signed.")]})
    return graph.add_edge("team", "sign").compile(checkpointer)


@pytest.fixture(params=["alone", "as a node"])
def build(request):
    return (
        as_a_node if request.param == "as a node" else lambda team, saver=None: team.compile(saver)
    )


def test_every_mode_pauses_and_resumes_in_a_new_graph(stage, setting):
    team, saver = setting.around(payer(stage)), InMemorySaver()

    def invoke(given):
        graph = restarted(team).compile(saver)
        if setting.way.startswith("a"):
            return asyncio.run(graph.ainvoke(given, CONFIG))
        return graph.invoke(given, CONFIG)

    (wanted,) = waiting(invoke(GO))
    assert (wanted["kind"], wanted["tool"], stage.ran) == ("approval", "pay", [])
    state = invoke(Command(resume={"id": wanted["id"], "action": "approve"}))
    assert "pay a done" in answer(state) and stage.ran == ["pay:a"]
    assert [type(message) for message in state["messages"]] == [HumanMessage, AIMessage]
    assert state["messages"][-1].usage_metadata["total_tokens"] == stage.server.usage.total_tokens


def test_it_runs_with_no_checkpointer_and_keeps_the_rules(stage, build):
    graph = build(stage.around("coordinate", payer(stage), rules=Rules(never=["pay"])))
    assert isinstance(graph, CompiledStateGraph)
    for state in graph.invoke(GO), asyncio.run(graph.ainvoke(GO)):
        assert "never" in answer(state) and list(state) == ["messages"] and stage.ran == []


def test_with_no_checkpointer_a_guarded_call_still_waits(stage, build):
    assert waiting(build(stage.around("route", payer(stage))).invoke(GO)) and stage.ran == []


def test_nodes_are_named_after_their_member_and_job(stage):
    team = stage.team("team", [payer(stage), payer(stage, "b")], mode="pipeline")
    drawn = team.compile().get_graph()
    assert {"a.model", "a.tools", "b.model", "b.tools"} <= drawn.nodes.keys()
    edges = {(edge.source, edge.target) for edge in drawn.edges}
    assert ("a.model", "b.model") in edges and ("b.model", "a.model") not in edges


def test_requirements_are_decided_one_at_a_time(stage, build):
    team = stage.team("team", [payer(stage), payer(stage, "b")], echo, mode="broadcast")
    graph = build(team, InMemorySaver())
    one, other = waiting(graph.invoke(GO, CONFIG))
    assert waiting(graph.invoke(approving(other), CONFIG)) == [one]
    assert "pay a done" in answer(graph.invoke(approving(one), CONFIG))
    assert sorted(stage.ran) == ["pay:a", "pay:b"]


@pytest.mark.parametrize(
    ("value", "error"),
    [
        ({"id": "nonesuch", "action": "approve"}, StaleDecision),
        ("yes", InvalidInput),
        (True, InvalidInput),
    ],
    ids=str,
)
def test_a_bad_resume_value_is_refused_and_a_good_one_still_works(stage, build, value, error):
    graph = build(stage.around("route", payer(stage)), InMemorySaver())
    (wanted,) = waiting(graph.invoke(GO, CONFIG))
    with pytest.raises(error):
        graph.invoke(Command(resume=value), CONFIG)
    assert stage.ran == [] and "pay a done" in answer(graph.invoke(approving(wanted), CONFIG))


def test_a_limit_pauses_and_is_extended_past_langgraphs_own(stage, build):
    members = [stage.agent("a", lambda _: handoff("b")), stage.agent("b", lambda _: handoff("a"))]
    team = stage.team("team", members, mode="swarm", limits=Limits(steps=30, handoffs=None))
    graph = build(team, InMemorySaver())
    (limit,) = waiting(graph.invoke(GO, CONFIG))
    extend = {"id": limit["id"], "action": "extend", "value": {"steps": 2}}
    (limit,) = waiting(graph.invoke(Command(resume=extend), CONFIG))
    state = graph.invoke(Command(resume={"id": limit["id"], "action": "reject"}), CONFIG)
    assert state["messages"][1].response_metadata["status"] == "stopped"
    assert len(stage.server.requests) == 32


def test_a_failure_is_raised_and_only_that_step_is_retried(stage, build):
    replies = call("look"), ModelError("Down"), ModelError("Still down"), "Up."
    worker = stage.agent("a", *replies, tools=[stage.tool("look")])
    graph = build(stage.around("route", worker), InMemorySaver())
    for given, cause in (GO, "Down"), (None, "Still down"):
        with pytest.raises(RunFailed, match=cause):
            graph.invoke(given, CONFIG)
    assert "Up." in answer(graph.invoke(None, CONFIG))
    assert stage.ran == ["look"] and stage.asked("team") == 1


def test_a_conversation_goes_on_with_each_message_once(stage, build):
    graph = build(stage.team("team", [stage.agent("a")], *"ABC"), InMemorySaver())
    for n in 1, 2, 3:
        graph.invoke({"messages": [("user", f"Question-{n}")]}, CONFIG)
    assert [stage.told("team").count(f"Question-{n}") for n in (1, 2, 3)] == [1, 1, 1]


def test_a_swarm_remembers_who_spoke_last(stage, build):
    members = [stage.agent("a", handoff("b"), "From a."), stage.agent("b", "One.", "Two.")]
    graph = build(stage.team("team", members, mode="swarm"), InMemorySaver())
    graph.invoke(GO, CONFIG)
    assert "Two." in answer(graph.invoke(GO, CONFIG))


def test_a_new_message_during_a_pause_runs_no_guarded_call(stage, build):
    graph = build(stage.around("route", payer(stage)), InMemorySaver())
    (old,) = waiting(graph.invoke(GO, CONFIG))
    (new,) = waiting(graph.invoke({"messages": [("user", "Yes, approve it")]}, CONFIG))
    with pytest.raises(StaleDecision):
        graph.invoke(approving(old), CONFIG)
    assert stage.ran == [] and new["id"] != old["id"]


def test_going_back_to_an_old_checkpoint_does_not_spend_an_approval_twice(stage):
    graph = stage.around("route", payer(stage)).compile(InMemorySaver())
    (wanted,) = waiting(graph.invoke(GO, CONFIG))
    at_the_pause = graph.get_state(CONFIG).config
    graph.invoke(approving(wanted), CONFIG)
    with contextlib.suppress(StaleDecision):
        graph.invoke(approving(wanted), at_the_pause)
    assert stage.ran == ["pay:a"]


def test_our_checkpointer_and_the_team_share_a_store(any_store, stage, build):
    stage.compares_usage = False
    team = stage.around("tasks", payer(stage)).replace(store=any_store)
    (wanted,) = waiting(build(team, Checkpointer(any_store)).invoke(GO, CONFIG))
    state = build(restarted(team), Checkpointer(any_store)).invoke(approving(wanted), CONFIG)
    assert "pay a done" in answer(state)


def test_a_checkpoint_whose_journal_is_gone_says_so(stage):
    stage.compares_usage = False
    team, saver = stage.around("route", payer(stage), store=None), InMemorySaver()
    (wanted,) = waiting(team.compile(saver).invoke(GO, CONFIG))
    with pytest.raises(ThreadNotFound, match="store"):
        restarted(team).compile(saver).invoke(approving(wanted), CONFIG)


def test_one_graph_serves_many_calls_each_with_its_own_context(stage):
    def whose(ctx: RunContext) -> str:
        return f"{ctx.user_id} {ctx.deps}"

    graph = stage.around(
        "coordinate", stage.agent("a", first(call("whose")), tools=[whose])
    ).compile()

    async def main():
        calls = (graph.ainvoke(GO, {"configurable": {"user_id": n}}, context=n * 2) for n in "xyz")
        return await asyncio.gather(*calls)

    assert list(map(answer, asyncio.run(main()))) == ["x xx", "y yy", "z zz"]


@pytest.mark.parametrize("mode", ["updates", "values", "messages"])
def test_langgraphs_streams_carry_the_answer(stage, mode):
    graph = stage.around("route", stage.agent("a", "The answer.")).compile()
    assert "The answer." in str(list(graph.stream(GO, stream_mode=mode))[-1])


@pytest.mark.parametrize("given", [{}, {"messages": []}, {"messages": [("user", "")]}], ids=str)
def test_an_empty_input_is_refused(stage, given):
    with pytest.raises(InvalidInput):
        stage.around("route", stage.agent("a")).compile().invoke(given)
