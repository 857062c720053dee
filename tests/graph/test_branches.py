"""An old checkpoint runs again as a new branch, and never spends an approval twice."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from support.graphs import CONFIG, GO, answer, approving, before, deciding, payer, waiting
from support.teams import restarted

from teamgraph import InvalidInput
from teamgraph.testing import assert_replays


@pytest.fixture(params=["one graph", "one store", "only the saver"])
def graphs(request, stage):
    """`graphs(team)` gives a function that gives the graph for each call."""
    stage.compares_usage = request.param != "only the saver"

    def for_team(team, **options):
        saver = InMemorySaver()
        if request.param == "one graph":
            graph = team.compile(saver, **options)
            return lambda: graph
        if request.param == "one store":
            return lambda: restarted(team).compile(saver, **options)
        return lambda: team.replace(store=None).compile(saver, **options)

    stage.compares_usage = False
    return for_team


def test_an_old_checkpoint_runs_again_and_the_old_branch_stays(stage, graphs):
    members = [stage.agent("a", "Draft."), stage.agent("b", "One.", "Two.", "Three.", "Four.")]
    graph = graphs(stage.team("team", members, mode="pipeline"))
    assert answer(graph().invoke(GO, CONFIG)) == "One."
    end, middle = graph().get_state(CONFIG), before(graph(), "b.model")
    assert [response.content for response in middle.values["member_responses"]] == ["Draft."]
    assert (middle.values["usage"].requests, end.values["usage"].requests) == (1, 2)

    assert answer(graph().invoke(None, middle.config)) == "Two."
    assert answer(graph().invoke(None, middle.config)) == "Three."
    assert stage.asked("a") == 1
    assert graph().get_state(end.config).values["messages"][-1].content == "One."
    assert [message.content for message in graph().get_state(CONFIG).values["messages"]] == [
        "Go",
        "Three.",
    ]


def test_a_new_message_at_an_old_checkpoint_sees_only_what_came_before(stage, graphs):
    graph = graphs(stage.team("team", [stage.agent("a", *"ABC")], mode="swarm"))
    graph().invoke({"messages": ["First"]}, CONFIG)
    after_first = graph().get_state(CONFIG).config
    graph().invoke({"messages": ["Second"]}, CONFIG)
    graph().invoke({"messages": ["Third"]}, after_first)
    assert "First" in stage.told("a") and "Second" not in stage.told("a")


@pytest.mark.parametrize("mode", ["route", "coordinate"])
def test_a_rejection_at_an_old_pause_is_a_rejection(stage, graphs, mode):
    graph = graphs(stage.around(mode, payer(stage)))
    (wanted,) = waiting(graph().invoke(GO, CONFIG))
    pause = graph().get_state(CONFIG).config
    assert "pay a done" in answer(graph().invoke(approving(wanted), CONFIG))
    assert "rejected" in answer(graph().invoke(deciding("reject", wanted), pause))
    assert stage.ran == ["pay:a"]


@pytest.mark.parametrize("mode", ["route", "coordinate"])
@pytest.mark.parametrize("again", ["approve", "None"])
def test_going_back_to_a_pause_asks_again(stage, graphs, mode, again):
    graph = graphs(stage.around(mode, payer(stage)))
    (wanted,) = waiting(graph().invoke(GO, CONFIG))
    pause = graph().get_state(CONFIG).config
    graph().invoke(approving(wanted), CONFIG)
    (new,) = waiting(graph().invoke(approving(wanted) if again == "approve" else None, pause))
    assert new["id"] != wanted["id"] and stage.ran == ["pay:a"]
    assert "pay a done" in answer(graph().invoke(approving(new), CONFIG))
    assert stage.ran == ["pay:a", "pay:a"]


@pytest.mark.parametrize("mode", ["route", "coordinate", "tasks"])
def test_no_checkpoint_of_a_finished_run_pays_again(stage, graphs, mode):
    graph = graphs(stage.around(mode, payer(stage)))
    graph().invoke(approving(*waiting(graph().invoke(GO, CONFIG))), CONFIG)
    for old in list(graph().get_state_history(CONFIG)):
        graph().invoke(None, old.config)
        if old.next != ("__start__",):
            graph().invoke(None, graph().update_state(old.config, {"state": {"again": True}}))
        assert stage.ran == ["pay:a"], old.next


def test_a_call_that_was_rejected_can_be_approved_on_another_branch(stage, graphs):
    graph = graphs(stage.around("route", payer(stage)))
    (wanted,) = waiting(graph().invoke(GO, CONFIG))
    pause = graph().get_state(CONFIG).config
    graph().invoke(deciding("reject", wanted), CONFIG)
    assert "pay a done" in answer(graph().invoke(approving(wanted), pause))
    assert stage.ran == ["pay:a"]


def test_an_approval_outlasts_a_breakpoint_before_its_tool(stage, graphs):
    graph = graphs(stage.around("route", payer(stage)), interrupt_before=["a.tools"])
    graph().invoke(GO, CONFIG)
    graph().invoke(approving(*waiting(graph().invoke(None, CONFIG))), CONFIG)
    assert graph().get_state(CONFIG).next == ("a.tools",) and stage.ran == []
    assert "pay a done" in answer(graph().invoke(None, CONFIG))


def test_an_approval_that_was_given_through_the_team_is_spent_too(stage):
    stage.compares_usage = False
    team = stage.around("route", payer(stage))
    graph = team.compile(InMemorySaver())
    (wanted,) = waiting(graph.invoke(GO, CONFIG))
    pause = graph.get_state(CONFIG).config
    team.resume(team.threads()[0].id, {"id": wanted["id"], "action": "approve"})
    assert waiting(graph.invoke(approving(wanted), pause)) and stage.ran == ["pay:a"]


def test_going_back_in_a_parent_graph_never_pays_again(stage, graphs):
    team, saver = stage.around("coordinate", payer(stage)), InMemorySaver()
    parent = StateGraph(MessagesState).add_node("team", team.compile()).add_edge(START, "team")
    graph = parent.compile(saver)
    (wanted,) = waiting(graph.invoke(GO, CONFIG))
    pause = graph.get_state(CONFIG).config
    graph.invoke(approving(wanted), CONFIG)
    assert "rejected" in answer(graph.invoke(deciding("reject", wanted), pause))
    assert waiting(graph.invoke(approving(wanted), pause))
    assert waiting(graph.invoke(None, pause))
    assert stage.ran == ["pay:a"]


def test_a_branch_is_a_thread_of_the_team_that_replays(stage):
    stage.compares_usage = False
    members = [stage.agent("a", "Draft."), stage.agent("b", "One.", "Two.")]
    team = stage.team("team", members, mode="pipeline")
    graph = team.compile(InMemorySaver())
    old = graph.invoke(GO, CONFIG)["messages"][-1].response_metadata["thread_id"]
    new = graph.invoke(None, before(graph, "b.model").config)["messages"][-1]
    branch = team.thread(new.response_metadata["thread_id"])
    assert (branch.parent, branch.result.content) == (old, "Two.")
    assert team.thread(old).result.content == "One."
    assert_replays(team, branch)


def test_a_checkpoint_inside_a_member_names_fork(stage):
    graph = stage.around("coordinate", payer(stage)).compile(InMemorySaver())
    graph.invoke(GO, CONFIG)
    (task,) = before(graph, "a").tasks
    inner = next(iter(graph.get_state_history(task.state))).config
    with pytest.raises(InvalidInput, match=r"thread\.fork"):
        graph.invoke(None, inner)
    with pytest.raises(InvalidInput, match=r"thread\.fork"):
        graph.update_state(inner, {"messages": ["Other"]})
