"""What a compiled graph refuses leaves its thread as it was."""

import asyncio

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from support.graphs import CONFIG, GO, answer, approving, before, deciding, payer, waiting
from support.teams import first

from teamgraph import Blocked, Hooks, InvalidInput, ThreadBusy, ThreadNotFound
from teamgraph.testing import call


def as_user(name):
    return {"configurable": {"thread_id": "outer", "user_id": name}}


@pytest.fixture(autouse=True)
def branches_count_apart(stage):
    stage.compares_usage = False


def test_refused_input_is_not_saved_and_keeps_the_pause(stage):
    graph = stage.around("route", payer(stage)).compile(InMemorySaver())
    (wanted,) = waiting(graph.invoke(GO, CONFIG))
    file = {"type": "file", "base64": "not base64!", "mime_type": "text/plain"}
    for given in {"state": {"a": 1}}, {"messages": [""]}, {"messages": [HumanMessage([file])]}:
        with pytest.raises(InvalidInput):
            graph.invoke(given, CONFIG)
    done = graph.invoke(approving(wanted), CONFIG)
    assert [message.content for message in done["messages"]] == ["Go", "pay a done"]
    assert done["state"] == {}


@pytest.mark.parametrize("owner", ["ann", 0])
def test_another_user_can_neither_decide_nor_write(stage, owner):
    graph = stage.around("route", payer(stage)).compile(InMemorySaver())
    (wanted,) = waiting(graph.invoke(GO, as_user(owner)))
    for given, user in (approving(wanted), "bo"), (GO, "bo"), (GO, None):
        with pytest.raises(ThreadNotFound):
            graph.invoke(given, as_user(user))
    assert stage.ran == []
    assert len(graph.invoke(approving(wanted), as_user(owner))["messages"]) == 2


async def test_two_first_invocations_do_not_share_a_thread(stage):
    gate = stage.gate()
    graph = stage.around("route", stage.agent("a", lambda _: gate.hold())).compile(InMemorySaver())
    running = asyncio.create_task(graph.ainvoke(GO, CONFIG))
    await asyncio.sleep(0)
    with pytest.raises(ThreadBusy):
        await graph.ainvoke({"messages": ["Other"]}, CONFIG)
    gate.open()
    assert [message.content for message in (await running)["messages"]] == ["Go", "ok"]


def test_an_approval_that_is_sent_twice_at_once_pays_once(stage):
    graph = stage.around("route", payer(stage)).compile(InMemorySaver())
    (wanted,) = waiting(graph.invoke(GO, CONFIG))
    pause = graph.get_state(CONFIG).config
    graph.invoke(deciding("reject", wanted), CONFIG)
    graph.batch([approving(wanted)] * 2, pause, return_exceptions=True)
    assert stage.ran == ["pay:a"]


def test_a_parents_old_resume_value_answers_no_later_question(stage):
    def ask() -> str:
        return f"{interrupt('Colour?')} / {interrupt('Delete?')}"

    team = stage.around("route", stage.agent("a", first(call("ask")), tools=[ask]))
    parent = StateGraph(MessagesState).add_node("team", team.compile()).add_edge(START, "team")
    graph = parent.compile(InMemorySaver())
    graph.invoke(GO, CONFIG)
    graph.invoke(Command(resume="red"), CONFIG)
    assert waiting(graph.invoke(None, CONFIG))[0]["message"] == "Delete?"
    assert answer(graph.invoke(Command(resume="red"), CONFIG)) == "red / red"


def test_an_edit_that_no_model_would_see_is_refused(stage):
    graph = stage.around("route", stage.agent("a", "Done.")).compile(InMemorySaver())
    graph.invoke(GO, CONFIG)
    with pytest.raises(InvalidInput, match="has its answer"):
        graph.update_state(before(graph, "close").config, {"messages": ["And more"]})


def test_a_blocked_message_can_be_edited(stage):
    def check(ctx, text):
        if "Bad" in text:
            raise Blocked("No.")

    team = stage.team("team", [stage.agent("a", "Fine.")], mode="swarm", hooks=Hooks(pre=[check]))
    graph = team.compile(InMemorySaver())
    task, _ = graph.invoke({"messages": ["Bad"]}, CONFIG)["messages"]
    graph.update_state(CONFIG, {"messages": [HumanMessage("Good", id=task.id)]})
    assert answer(graph.invoke(GO, CONFIG)) == "Fine." and "Good" in stage.told("a")


async def test_an_update_after_a_cancel_repeats_no_finished_member(stage):
    gate = stage.gate()
    mailer = stage.agent("a", first(call("mail")), tools=[stage.tool("mail")])
    slow = stage.agent(
        "b", first(call("wait")), tools=[stage.tool("wait", gate.hold, idempotent=True)]
    )
    graph = stage.team("team", [mailer, slow], "Both.", mode="broadcast").compile(InMemorySaver())
    updates = graph.astream(GO, CONFIG, stream_mode="updates")
    while "a" not in await anext(updates):
        pass
    await updates.aclose()
    gate.open()
    await graph.aupdate_state(CONFIG, {"state": {"note": 1}})
    assert answer(await graph.ainvoke(None, CONFIG)) == "Both."
    assert stage.ran.count("mail") == 1
