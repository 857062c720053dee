"""A LangChain runnable, or a LangGraph graph, as a member."""

import pytest
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel
from support.teams import restarted, solo

from teamgraph import Limits, Member, RunFailed, Team, tool
from teamgraph.testing import assert_replays, call


class Order(BaseModel):
    number: int


class State(MessagesState):
    order: Order


def model(count):
    usage = {"input_tokens": 90, "output_tokens": 10, "total_tokens": 100}
    replies = (AIMessage(f"reply {n}", usage_metadata=usage) for n in range(count))
    return GenericFakeChatModel(messages=replies)


def chain_of(*nodes, **options):
    builder = StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0].__name__)
    return builder.compile(name="graph", **options)


def line(*members, **options):
    return Team("line", list(members), mode="pipeline", **options)


def test_a_graph_gets_the_messages_and_its_models_usage_counts():
    team = line(create_agent(model(2), name="writer"))
    team.run("one", thread_id="t")
    result = team.run("two", thread_id="t")
    assert (result.content, result.usage.by_member["line/writer"].total_tokens) == ("reply 1", 100)
    assert_replays(team, team.thread("t"))


def test_any_runnable_gets_the_conversation():
    def reply(given):
        return {"messages": [("ai", "|".join(m.type for m in given["messages"]))]}

    team = line(Member(RunnableLambda(reply), name="r"))
    team.run("one", thread_id="t")
    assert team.run("two", thread_id="t").content == "human|ai|human"


def asking(ran):
    def look_up(state):
        ran.append("look_up")
        return {"order": Order(number=7)}

    def confirm(state):
        answers = interrupt("Refund?"), interrupt({"how much": "?"})
        return {"messages": [("ai", f"{state['order'].number} {answers}")]}

    return chain_of(look_up, confirm)


def test_its_interrupts_are_requirements_and_finished_nodes_are_not_repeated(tmp_path):
    ran = []
    team = line(asking(ran), store=tmp_path / "s.db")
    [asked] = team.run("Go", thread_id="t").requirements
    assert (asked.kind, asked.message, asked.member) == ("input", "Refund?", "graph")
    elsewhere = line(asking(ran), store=tmp_path / "other.db")
    elsewhere.import_thread(team.thread("t").export(tmp_path / "t.json"))
    [asked] = elsewhere.resume("t", asked.answer("yes")).requirements
    result = restarted(elsewhere).resume("t", asked.answer(90))
    assert (result.content, ran) == ("7 ('yes', 90)", ["look_up"])
    assert_replays(elsewhere, elsewhere.thread("t"))


def test_its_interrupts_pause_a_compiled_team_too():
    ran, saver, config = [], InMemorySaver(), {"configurable": {"thread_id": "t"}}
    given = {"messages": "Go"}
    for answer in "yes", 90, None:
        state = line(asking(ran)).compile(saver).invoke(given, config)
        given = Command(resume=answer)
    assert (state["messages"][-1].content, ran) == ("7 ('yes', 90)", ["look_up"])


def test_a_question_that_a_cancel_voided_is_asked_again():
    team = line(asking([]))
    team.run("Go", thread_id="t")
    team.run("yes", thread_id="t")
    team.cancel("t")
    assert team.run(None, thread_id="t").requirements[0].arguments["value"] == {"how much": "?"}


def test_an_answer_that_a_node_fails_on_is_asked_for_again():
    def count(state):
        return {"messages": [("ai", "x" * int(interrupt("How many?")))]}

    team = line(chain_of(count))
    team.run("Go", thread_id="t")
    with pytest.raises(RunFailed, match="ValueError"):
        team.run("two", thread_id="t")
    assert team.run(None, thread_id="t").content == "How many?"
    assert team.run("2", thread_id="t").content == "xx"


def test_a_rejected_interrupt_stops_the_run():
    team = line(asking([]))
    paused = team.run("Go")
    assert team.resume(paused.thread_id, paused.requirements[0].reject("No.")).status == "stopped"


def test_a_breakpoint_asks_before_its_node_runs():
    def draft(state):
        return {"messages": [("ai", "draft")]}

    def send(state):
        return {"messages": [("ai", "sent")]}

    team = line(chain_of(draft, send, interrupt_before=["send"], checkpointer=InMemorySaver()))
    assert "before send" in team.run("Go", thread_id="t").requirements[0].message
    assert team.run("yes", thread_id="t").content == "sent"


def test_a_graph_that_failed_goes_on_at_the_node_that_raised():
    ran = []

    def pay(state):
        ran.append("pay")

    def tell(state):
        ran.append("tell")
        if ran.count("tell") == 1:
            raise OSError("down")
        return {"messages": [("ai", "Paid.")]}

    team = line(chain_of(pay, tell))
    with pytest.raises(RunFailed, match="OSError: down"):
        team.run("Go", thread_id="t")
    assert (team.run(None, thread_id="t").content, ran) == ("Paid.", ["pay", "tell", "tell"])


def test_a_graph_that_keeps_calling_its_model_pauses_at_the_teams_limit():
    chat = model(7)

    def think(state):
        return {"messages": [chat.invoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node(think).add_edge(START, "think")
    builder.add_conditional_edges("think", lambda s: END if len(s["messages"]) > 7 else "think")
    team = line(builder.compile(), limits=Limits(steps=3))
    paused = team.run("Go")
    assert (paused.requirements[0].kind, paused.usage.requests) == ("limit", 3)
    result = team.resume(paused.thread_id, paused.requirements[0].extend(steps=4))
    assert (result.content, result.usage.requests) == ("reply 6", 7)
    assert_replays(team, team.thread(result.thread_id))


def test_a_graph_that_adds_no_message_is_told_what_would_do():
    def nothing(state):
        pass

    with pytest.raises(RunFailed, match="added no text"):
        line(chain_of(nothing)).run("Go")


def test_a_compiled_team_is_a_member_whose_usage_counts_once():
    @tool(approval=True)
    def pay():
        """Pay."""

    inner = solo([call("pay"), "Paid."], pay)
    team = line(inner.compile())
    paused = team.run("Go")
    [inner_requirement] = inner.requirements()
    result = team.resume(
        paused.thread_id, paused.requirements[0].answer(inner_requirement.approve())
    )
    assert (result.content, result.usage.requests) == ("Paid.", 2)
