"""Changes to `messages` and `state` are what models and tools see next."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from support.graphs import CONFIG, GO, answer, approving, before, payer, waiting
from support.teams import MODES, first

from teamgraph import Hooks, InvalidInput, RunContext
from teamgraph.testing import assert_replays, call


def say(graph, text):
    return graph.invoke({"messages": [("user", text)]}, CONFIG)["messages"]


def everything_told(stage, since):
    return str([request.messages for request in stage.server.requests[since:]])


def check_replays(team, graph):
    thread_id = graph.get_state(CONFIG).values["messages"][-1].response_metadata["thread_id"]
    assert_replays(team, team.thread(thread_id))


@pytest.fixture(autouse=True)
def branches_count_apart(stage):
    stage.compares_usage = False


@pytest.mark.parametrize("mode", MODES)
def test_edited_and_removed_messages_are_gone_from_every_request(stage, mode):
    answers = iter(["Answer-one", "Answer-two", "Answer-three", "Answer-four"])
    team = stage.around(mode, stage.agent("a", lambda _: next(answers)))
    graph = team.compile(InMemorySaver())
    say(graph, "Question-one")
    one, first_answer, two, second_answer = say(graph, "Question-two")
    edits = [
        RemoveMessage(one.id),
        RemoveMessage(first_answer.id),
        HumanMessage("Question-edited", id=two.id),
        AIMessage("Answer-edited", id=second_answer.id),
    ]
    graph.update_state(CONFIG, {"messages": edits})
    for question in "Question-three", "Question-four":
        since = len(stage.server.requests)
        say(graph, question)
        told = everything_told(stage, since)
        assert "Question-edited" in told and "Answer-edited" in told
        assert not any(old in told for old in ("-one", "-two"))
    check_replays(team, graph)


def test_a_summary_can_replace_all_messages(stage):
    graph = stage.team("team", [stage.agent("a", *"AB")], mode="swarm").compile(InMemorySaver())
    say(graph, "Long-story")
    graph.update_state(CONFIG, {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), "In-short"]})
    assert [message.content for message in say(graph, "Next")] == ["In-short", "Next", "B"]
    assert "In-short" in stage.told("a") and "Long-story" not in stage.told("a")


@pytest.mark.parametrize("mode", MODES)
def test_the_task_can_be_edited_at_a_pause(stage, mode):
    team = stage.around(mode, payer(stage))
    graph = team.compile(InMemorySaver())
    paused = graph.invoke({"messages": ["Pay-Ann"]}, CONFIG)
    since = len(stage.server.requests)
    graph.update_state(CONFIG, {"messages": [HumanMessage("Pay-Bo", id=paused["messages"][0].id)]})
    assert "pay a done" in answer(graph.invoke(approving(*waiting(paused)), CONFIG))
    assert "Pay-Bo" in stage.told("a") and "Pay-Ann" not in everything_told(stage, since)
    check_replays(team, graph)


@pytest.mark.parametrize("node", ["open", "a.model", "b.model"])
def test_the_task_can_be_edited_at_an_old_checkpoint(stage, node):
    members = [stage.agent(name, lambda _: "Done.") for name in "ab"]
    graph = stage.team("team", members, mode="pipeline").compile(InMemorySaver())
    task, _ = say(graph, "About-cats")
    edit = {"messages": [HumanMessage("About-dogs", id=task.id)]}
    graph.invoke(None, graph.update_state(before(graph, node).config, edit))
    assert "About-dogs" in stage.told("b") and "About-cats" not in stage.told("b")
    assert stage.asked("a") == (1 if node == "b.model" else 2)


def test_a_message_that_is_added_during_a_run_joins_its_task(stage):
    graph = stage.around("route", payer(stage)).compile(InMemorySaver())
    paused = graph.invoke(GO, CONFIG)
    graph.update_state(CONFIG, {"messages": ["And-be-brief"]})
    graph.invoke(approving(*waiting(paused)), CONFIG)
    assert "And-be-brief" in stage.told("a")
    say(graph, "Again")
    assert stage.told("team").count("And-be-brief") == 1


def test_an_edit_passes_the_pre_hooks(stage):
    hooks = Hooks(pre=[lambda ctx, text: text.replace("4111", "####")])
    team = stage.team("team", [stage.agent("a", *"AB")], mode="swarm", hooks=hooks)
    graph = team.compile(InMemorySaver())
    task, _ = say(graph, "No card")
    graph.update_state(CONFIG, {"messages": [HumanMessage("Card 4111", id=task.id)]})
    say(graph, "Next")
    assert "Card ####" in stage.told("a") and "4111" not in stage.told("a")
    check_replays(team, graph)


def test_state_goes_in_and_out_and_can_be_changed_midway(stage):
    def add(ctx: RunContext) -> str:
        ctx.state["cart"].append(ctx.state.pop("item"))
        return "Added."

    team = stage.around("route", stage.agent("a", first(call("add")), tools=[add]))
    graph = team.compile(InMemorySaver(), interrupt_before=["a.tools"])
    graph.invoke(GO | {"state": {"cart": [], "item": "tea"}}, CONFIG)
    graph.update_state(CONFIG, {"state": {"item": "milk"}})
    assert graph.get_state(CONFIG).next == ("a.tools",)
    assert graph.invoke(None, CONFIG)["state"] == {"cart": ["milk"]}
    graph.invoke(GO | {"state": {"item": "jam"}}, CONFIG)
    assert graph.invoke(None, CONFIG)["state"] == {"cart": ["milk", "jam"]}
    assert before(graph, "a.tools").values["state"] == {"cart": ["milk"], "item": "jam"}
    check_replays(team, graph)


def test_a_change_that_cannot_be_honoured_says_why_and_changes_nothing(stage):
    graph = stage.around("route", payer(stage)).compile(InMemorySaver())
    paused = graph.invoke(GO, CONFIG)
    task = paused["messages"][0]
    image = {"type": "image", "url": "https://example.com/a.png", "mime_type": "image/png"}
    for values, node, words in [
        ({"messages": [RemoveMessage(task.id)]}, None, "still working"),
        ({"messages": [HumanMessage([image], id=task.id)]}, None, "cannot add a file"),
        ({"output": "Paid."}, None, r"thread\.fork"),
        ({"state": {"when": object()}}, None, "JSON"),
        ({"state": {"a": 1}}, "team.model", r"thread\.fork"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            graph.update_state(CONFIG, values, as_node=node)
    assert "pay a done" in answer(graph.invoke(approving(*waiting(paused)), CONFIG))
