"""LangGraph's how-tos on time travel, with a team in place of their graph."""

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.constants import END, START
from langgraph.types import Command, interrupt
from support.graph_calls import answer, ask, parent_of, texts, waiting
from support.teams import first

from teamgraph import InvalidInput, RunContext
from teamgraph.testing import call


def writers(stage):
    """A pipeline whose replies are numbered."""
    a = stage.agent("a", lambda _: f"Topic-{stage.asked('a')}")
    b = stage.agent("b", lambda _: f"Joke-{stage.asked('b')}")
    return stage.team("team", [a, b], mode="pipeline")


def price(ctx: RunContext) -> int:
    return ctx.state.get("price", 1)


def pricer(stage, mode="route"):
    return stage.around(mode, stage.agent("a", first(call("price")), tools=[price]))


def form() -> str:
    return f"{interrupt('Name?')} is {interrupt('Age?')}"


def clerk(stage):
    return stage.around("route", stage.agent("a", first(call("form")), tools=[form]))


def question(state):
    (asked,) = waiting(state)
    return asked["message"]


def test_a_replay_runs_only_what_follows_the_checkpoint(stage, alone):
    graph = alone(writers(stage))
    graph.invoke(ask())
    old_end, middle = graph.get_state(), graph.before("b.model")
    for joke in "Joke-2", "Joke-3":
        assert texts(graph.invoke(None, middle.config)) == ["Go", joke]
    assert stage.asked("a") == 1 and "Topic-1" in stage.told("b")
    assert graph.get_state(old_end.config).values == old_end.values
    assert answer(graph.get_state().values) == "Joke-3"


def test_every_checkpoint_replays(stage, placed):
    graph = placed(pricer(stage, "coordinate"))
    graph.invoke(ask())
    for snapshot in graph.history():
        assert texts(graph.invoke(None, snapshot.config)) == ["Go", "1"]


def test_a_replay_of_the_last_checkpoint_does_nothing(stage, placed):
    graph = placed(writers(stage))
    state = graph.invoke(ask())
    assert graph.invoke(None, graph.get_state().config) == state and stage.asked("b") == 1


def test_the_conversation_goes_on_from_the_new_branch(stage, placed):
    agent = stage.agent("a", lambda _: f"Answer-{stage.asked('a')}")
    graph = placed(stage.team("team", [agent], mode="swarm"))
    graph.invoke(ask("One"))
    after_one = graph.get_state().config
    graph.invoke(ask("Dropped"))
    graph.invoke(ask("Two"), after_one)
    assert texts(graph.invoke(ask("Three")))[::2] == ["One", "Two", "Three"]
    assert "Dropped" not in stage.told("a") and "Answer-3" in stage.told("a")


@pytest.mark.parametrize("node", ["open", "lead.model", "a.model", "a.tools"])
def test_a_fork_changes_the_state_that_a_tool_sees(stage, alone, node):
    graph = alone(pricer(stage))
    graph.invoke(ask())
    old_end = graph.get_state().config
    fork = graph.update_state(graph.before(node).config, {"state": {"price": 7}})
    assert graph.get_state(fork).next == (node,)
    assert answer(graph.invoke(None, fork)) == "7"
    assert answer(graph.get_state(old_end).values) == "1"


def test_two_forks_of_one_checkpoint_stay_apart(stage, alone):
    graph = alone(pricer(stage))
    graph.invoke(ask())
    start = graph.before("a.tools").config
    forks = [graph.update_state(start, {"state": {"price": n}}) for n in (7, 8)]
    assert [answer(graph.invoke(None, fork)) for fork in (*forks, start)] == ["7", "8", "1"]


@pytest.mark.parametrize("node", ["open", "a.model", "b.model"])
def test_a_fork_changes_the_message_that_a_model_sees(stage, alone, node):
    graph = alone(writers(stage))
    asked = graph.invoke(ask("Socks"))["messages"][0]
    edit = {"messages": [HumanMessage("Chickens", id=asked.id)]}
    state = graph.invoke(None, graph.update_state(graph.before(node).config, edit))
    assert texts(state) == ["Chickens", "Joke-2"]
    assert "Chickens" in stage.told("b") and "Socks" not in stage.told("b")


def test_a_fork_names_the_node_that_has_just_run(stage, alone):
    graph = alone(writers(stage))
    graph.invoke(ask())
    middle = graph.before("b.model").config
    fork = graph.update_state(middle, {"state": {"x": 1}}, as_node="a.model")
    again = graph.update_state(fork, {"state": {"y": 2}}, as_node="a.model")
    state = graph.invoke(None, again)
    assert (answer(state), state["state"], stage.asked("a")) == ("Joke-2", {"x": 1, "y": 2}, 1)


@pytest.mark.parametrize("node", ["b.model", "close", START, END])
def test_a_fork_cannot_skip_a_node(stage, alone, node):
    graph = alone(writers(stage))
    graph.invoke(ask())
    with pytest.raises(InvalidInput, match=r"thread\.fork"):
        graph.update_state(graph.before("b.model").config, None, as_node=node)


def test_a_command_cannot_choose_the_next_node(stage, alone):
    graph = alone(writers(stage), interrupt_before=["a.model"])
    graph.invoke(ask())
    with pytest.raises(InvalidInput, match=r"thread\.fork"):
        graph.invoke(Command(goto="b.model"))


def test_a_command_forks_and_runs_in_one_call(stage, alone):
    graph = alone(pricer(stage))
    graph.invoke(ask())
    update = Command(update={"state": {"price": 7}})
    assert answer(graph.invoke(update, graph.before("a.tools").config)) == "7"


def test_a_copy_of_a_checkpoint_runs_again(stage, alone):
    graph = alone(writers(stage))
    graph.invoke(ask())
    copy = graph.update_state(graph.before("b.model").config, None, as_node="__copy__")
    assert answer(graph.invoke(None, copy)) == "Joke-2" and stage.asked("a") == 1


def test_a_replay_asks_an_interrupt_again(stage, placed):
    graph = placed(clerk(stage))
    for given in ask(), Command(resume="Ann"), Command(resume=30):
        graph.invoke(given)
    assert question(graph.invoke(None, graph.history()[-2].config)) == "Name?"
    assert question(graph.invoke(Command(resume="Bo"))) == "Age?"
    assert answer(graph.invoke(Command(resume=40))) == "Bo is 40"


def test_a_fork_between_two_interrupts_keeps_the_first_answer(stage, alone):
    graph = alone(clerk(stage))
    graph.invoke(ask())
    graph.invoke(Command(resume="Ann"))
    between = graph.get_state().config
    graph.invoke(Command(resume=30))
    assert question(graph.invoke(None, graph.update_state(between, {"state": {"x": 1}}))) == "Age?"
    assert answer(graph.invoke(Command(resume=40))) == "Ann is 40"
    assert answer(graph.invoke(Command(resume=50), between)) == "Ann is 50"


def test_a_rejection_at_an_old_pause_is_a_rejection(stage, alone):
    payer = stage.agent("a", first(call("pay")), tools=[stage.tool("pay", approval=True)])
    graph = alone(stage.around("route", payer))
    (wanted,) = waiting(graph.invoke(ask()))
    pause = graph.get_state().config
    graph.invoke(Command(resume={"id": wanted["id"], "action": "approve"}))
    rejection = Command(resume={"id": wanted["id"], "action": "reject", "value": "Too dear"})
    assert "Too dear" in answer(graph.invoke(rejection, pause))
    assert waiting(graph.invoke(None, pause)) and stage.ran == ["pay"]


@pytest.mark.parametrize("own", [None, True])
def test_another_answer_at_a_parents_old_pause_is_heard(stage, calls, own):
    graph = calls(parent_of(clerk(stage).compile(own), InMemorySaver()))
    graph.invoke(ask())
    graph.invoke(Command(resume="Ann"))
    pause = graph.get_state().config
    assert answer(graph.invoke(Command(resume=30))) == "Ann is 30"
    for age in 40, 50:
        assert texts(graph.invoke(Command(resume=age), pause)) == ["Go", f"Ann is {age}"]


@pytest.mark.parametrize("own", [None, True])
def test_a_parents_replay_runs_the_whole_team_again(stage, calls, own):
    graph = calls(parent_of(writers(stage).compile(own), InMemorySaver()))
    graph.invoke(ask())
    assert texts(graph.invoke(None, graph.before("team").config)) == ["Go", "Joke-2"]
    assert stage.asked("a") == 2


@pytest.mark.parametrize("own", [None, True])
def test_a_parent_edits_the_state_of_a_paused_team(stage, calls, own):
    team = pricer(stage).compile(own, interrupt_before=["a.tools"])
    graph = calls(parent_of(team, InMemorySaver()))
    graph.invoke(ask())
    inner = graph.get_state(subgraphs=True).tasks[0].state.config
    graph.update_state(inner, {"state": {"price": 7}})
    assert answer(graph.invoke(None)) == "7" and stage.asked("a") == 2


@pytest.mark.parametrize("own", [None, True])
def test_a_parent_forks_from_a_checkpoint_of_the_team(stage, calls, own):
    def quote(ctx: RunContext) -> str:
        return f"{interrupt('Currency?')} {price(ctx)}"

    team = stage.around("route", stage.agent("a", first(call("quote")), tools=[quote]))
    graph = calls(parent_of(team.compile(own), InMemorySaver()))
    graph.invoke(ask())
    inner = graph.get_state(subgraphs=True).tasks[0].state.config
    assert answer(graph.invoke(Command(resume="EUR"))) == "EUR 1"
    fork = graph.update_state(inner, {"state": {"price": 7}})
    if own:
        assert question(graph.invoke(None, fork)) == "Currency?"
        assert answer(graph.invoke(Command(resume="GBP"))) == "GBP 7"
    else:
        with pytest.raises(InvalidInput, match=r"checkpointer=True.*thread\.fork"):
            graph.invoke(None, fork)
    assert stage.asked("team") == 1


def test_a_checkpoint_inside_a_member_is_read_but_not_edited_or_run(stage, placed):
    graph = placed(pricer(stage, "coordinate"))
    graph.invoke(ask())
    saved = (one.config for one in graph.graph.checkpointer.list(None))
    inner = next(
        one for one in saved if "a:" in one["configurable"]["checkpoint_ns"].split("|")[-1]
    )
    snapshot = graph.get_state(inner)
    assert snapshot.values["steps"][-1]["text"] == "1"
    with pytest.raises(InvalidInput, match=r"thread\.fork"):
        graph.update_state(inner, {"state": {"price": 7}})
    with pytest.raises(InvalidInput, match=r"thread\.fork"):
        graph.invoke(None, snapshot.config)
    assert stage.asked("a") == 2


def test_a_members_snapshot_is_not_edited_through_its_own_config(stage, alone):
    graph = alone(pricer(stage, "coordinate"))
    graph.invoke(ask())
    (task,) = graph.get_state(graph.before("a").config, subgraphs=True).tasks
    for config in task.state.config, graph.get_state(task.state.config).config:
        with pytest.raises(InvalidInput, match=r"thread\.fork"):
            graph.update_state(config, {"state": {"price": 7}})
