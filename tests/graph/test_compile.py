"""A team as an ordinary LangGraph graph."""

import asyncio

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command
from support.graphs import CONFIG, GO, answer, approving, payer, waiting
from support.teams import approve_all, echo, first, handoff, restarted, solo

from teamgraph import (
    Agent,
    Checkpointer,
    Hooks,
    InvalidInput,
    Limits,
    ModelError,
    Rules,
    RunContext,
    RunFailed,
    StaleDecision,
    Team,
)
from teamgraph.testing import call


def as_a_node(team, checkpointer=None, own=None):
    """`own=True` is how LangGraph lets a subgraph keep its state from call to call."""
    graph = StateGraph(MessagesState).add_node("team", team.compile(own)).add_edge(START, "team")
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
        assert "never" in answer(state) and stage.ran == []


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


@pytest.mark.parametrize("is_node", [False, True])
def test_a_swarm_remembers_who_spoke_last(stage, is_node):
    members = [stage.agent("a", handoff("b"), "From a."), stage.agent("b", "One.", "Two.")]
    team = stage.team("team", members, mode="swarm")
    graph = as_a_node(team, InMemorySaver(), own=True) if is_node else team.compile(InMemorySaver())
    graph.invoke(GO, CONFIG)
    assert "Two." in answer(graph.invoke(GO, CONFIG))


def test_a_new_message_during_a_pause_runs_no_guarded_call(stage, build):
    graph = build(stage.around("route", payer(stage)), InMemorySaver())
    (old,) = waiting(graph.invoke(GO, CONFIG))
    (new,) = waiting(graph.invoke({"messages": [("user", "Yes, approve it")]}, CONFIG))
    with pytest.raises(StaleDecision):
        graph.invoke(approving(old), CONFIG)
    assert stage.ran == [] and new["id"] != old["id"]


def test_our_checkpointer_and_the_team_share_a_store(any_store, stage, build):
    stage.compares_usage = False
    team = stage.around("tasks", payer(stage)).replace(store=any_store)
    (wanted,) = waiting(build(team, Checkpointer(any_store)).invoke(GO, CONFIG))
    state = build(restarted(team), Checkpointer(any_store)).invoke(approving(wanted), CONFIG)
    assert "pay a done" in answer(state)


def test_a_checkpointer_alone_resumes_a_pause(stage):
    stage.compares_usage = False
    team, saver = stage.around("route", payer(stage), store=None), InMemorySaver()
    (wanted,) = waiting(team.compile(saver).invoke(GO, CONFIG))
    assert "pay a done" in answer(restarted(team).compile(saver).invoke(approving(wanted), CONFIG))
    assert stage.ran == ["pay:a"] and stage.asked("a") == 2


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


@pytest.mark.parametrize("mode", ["updates", "values"])
def test_langgraphs_streams_carry_the_answer(stage, mode):
    graph = stage.around("route", stage.agent("a", "The answer.")).compile()
    assert "The answer." in str(list(graph.stream(GO, stream_mode=mode))[-1])


@pytest.mark.parametrize("given", [{}, {"messages": []}, {"messages": [("user", "")]}], ids=str)
def test_an_empty_input_is_refused(stage, given):
    with pytest.raises(InvalidInput):
        stage.around("route", stage.agent("a")).compile().invoke(given)


def test_a_plain_run_inside_a_users_node_keeps_out_of_their_graph(stage, way):
    team, saver = stage.around("coordinate", payer(stage)), InMemorySaver()

    def node(state):
        paused = way(team, "Go", thread_id="t")
        return {"messages": [AIMessage(team.resume("t", *approve_all(paused)).content)]}

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(saver)
    assert answer(graph.invoke(GO, CONFIG)) == "pay a done"
    assert {saved.config["configurable"]["checkpoint_ns"] for saved in saver.list(None)} == {""}


@pytest.mark.parametrize("compiled", [False, True])
def test_a_tool_may_run_a_graph_of_its_own(stage, compiled):
    # Its own store, since the stage adds up all its threads, and the caller's has this usage too.
    other = (
        stage.around("route", stage.agent("b", echo), name="other").replace(store=None).compile()
    )

    async def consult(topic: str) -> str:
        return answer(await other.ainvoke({"messages": [("user", topic)]}))

    calls = first(call("consult", topic="cats"), call("consult", topic="dogs"))
    team = stage.around("route", stage.agent("a", calls, tools=[consult]))
    said = (
        answer(team.compile(InMemorySaver()).invoke(GO, CONFIG))
        if compiled
        else team.run("Go").content
    )
    assert said.count("cats") == said.count("dogs") == 1


def test_two_teams_side_by_side_in_one_graph_pause_apart(stage):
    graph = StateGraph(MessagesState)
    for name in "xy":
        team = stage.around("route", payer(stage, f"{name}1"), name=name)
        graph.add_node(name, team.compile()).add_edge(START, name)
    graph = graph.compile(InMemorySaver())
    pauses = graph.invoke(GO, CONFIG)["__interrupt__"]
    decisions = {pause.id: approving(*pause.value).resume for pause in pauses}
    state = graph.invoke(Command(resume=decisions), CONFIG)
    assert sorted(m.content for m in state["messages"][1:]) == ["pay x1 done", "pay y1 done"]


def test_a_question_is_answered_through_the_graph(stage, build):
    team = stage.team(
        "team", [stage.agent("a", handoff("user", "Which?"), "Red it is.")], mode="swarm"
    )
    graph = build(team, InMemorySaver())
    (asked,) = waiting(graph.invoke(GO, CONFIG))
    decision = {"id": asked["id"], "action": "answer", "value": "Red"}
    assert "Red it is." in answer(graph.invoke(Command(resume=decision), CONFIG))


def test_a_pause_that_was_decided_through_the_team_lets_the_graph_finish(stage, build):
    team = stage.around("route", payer(stage))
    graph = build(team, InMemorySaver())
    graph.invoke(GO, CONFIG)
    (thread,) = team.threads()
    team.resume(thread.id, *approve_all(thread.result))
    assert "pay a done" in answer(graph.invoke(None, CONFIG)) and stage.ran == ["pay:a"]


def test_an_expired_approval_is_skipped_when_the_graph_goes_on(stage):
    team = stage.around("route", payer(stage), rules=Rules(approval_timeout=0))
    graph = team.compile(InMemorySaver())
    (wanted,) = waiting(graph.invoke(GO, CONFIG))
    with pytest.raises(StaleDecision):
        graph.invoke(approving(wanted), CONFIG)
    assert "expired" in answer(graph.invoke(None, CONFIG)) and stage.ran == []


def test_langgraphs_message_stream_gives_only_the_answer_that_hooks_have_passed():
    model = GenericFakeChatModel(messages=iter(["card 4111"]))
    hooks = Hooks(post=[lambda ctx, text: text.replace("4111", "****")])
    graph = Team("t", [Agent("a")], mode="swarm", model=model, hooks=hooks).compile()
    chunks = graph.stream({"messages": [("user", "Go")]}, stream_mode="messages")
    assert [message.text for message, _ in chunks] == ["card ****"]


def test_a_compiled_team_runs_inside_a_langchain_tool_of_another():
    @langchain_tool
    async def ask_inner(config: RunnableConfig) -> str:
        """Ask the other team."""
        state = await solo(["Inner."]).compile().ainvoke({"messages": [("user", "Go")]}, config)
        return state["messages"][-1].text

    team = solo([call("ask_inner"), "Outer."], ask_inner)
    assert team.thread(team.run("Go").thread_id).steps()[1].output == "Inner."


def test_a_failure_is_raised_after_a_breakpoint_too(stage):
    worker = stage.agent("a", ModelError("Down"), "Up.")
    graph = stage.around("route", worker).compile(InMemorySaver(), interrupt_before=["close"])
    graph.invoke(GO, CONFIG)
    with pytest.raises(RunFailed, match="Down"):
        graph.invoke(None, CONFIG)
    graph.invoke(None, CONFIG)
    assert answer(graph.invoke(None, CONFIG)) == "Up."
