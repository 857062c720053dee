"""Deleting a team's thread, or a graph's run, leaves all other state as it was."""

import asyncio
import random
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, TypedDict

import pytest
from langgraph.channels import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph
from support.workers import solo

from teamgraph import Checkpointer
from teamgraph.checkpoints.connect import driver_for

THREAD = {"configurable": {"thread_id": "t"}}


@dataclass
class Order:
    number: int


class Plain(TypedDict):
    value: object


def graph_of(state, saver):
    return StateGraph(state).add_node("n", lambda _: {}).add_edge(START, "n").compile(saver)


def delta_graph(saver, snapshot_frequency):
    def extend(log, writes):
        return log + [item for write in writes for item in write]

    class State(TypedDict):
        log: Annotated[list, DeltaChannel(extend, snapshot_frequency=snapshot_frequency)]

    return graph_of(State, saver)


def checkpoint_rows(store):
    with closing(driver_for(store)) as db:
        sql = "select thread_id from checkpoints union all select thread_id from writes"
        return asyncio.run(db.rows(sql))


@pytest.mark.parametrize("how", ["delete", "prune"])
def test_another_graphs_thread_of_the_same_id_stays(any_store, how):
    team = solo(any_store, lambda _: "Done.")
    team.run("Go.", thread_id="t")
    graph = graph_of(Plain, Checkpointer(any_store, types=[Order]))
    graph.invoke({"value": {1: Order(17)}}, THREAD)
    before = checkpoint_rows(any_store)
    if how == "delete":
        team.thread("t").delete()
    else:
        team.prune(timedelta(0))
    assert team.threads() == []
    assert checkpoint_rows(any_store) == before
    assert graph.get_state(THREAD).values == {"value": {1: Order(17)}}


def test_a_corrupt_checkpoint_does_not_keep_a_thread_from_being_deleted(any_store):
    team = solo(any_store, lambda _: "Done.")
    team.run("Go.", thread_id="t")
    graph_of(Plain, Checkpointer(any_store)).invoke({"value": 1}, THREAD)
    asyncio.run(team.storage.db.rows("update checkpoints set data = ?", b"\xc1"))
    team.thread("t").delete()
    assert team.threads() == []


def say(graph, text, config=THREAD, **options):
    """Returns the id of the team's thread that answered."""
    answer = graph.invoke({"messages": [("user", text)]}, config, **options)["messages"][-1]
    return answer.response_metadata["thread_id"]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_compiled_teams_checkpoints_go_with_its_thread(any_store, durability):
    team = solo(any_store, lambda _: "Done.")
    graph = team.compile(Checkpointer(any_store))
    say(graph, "Keep this.", {"configurable": {"thread_id": "other"}})
    before = checkpoint_rows(any_store)
    for _ in range(15):  # more than a page of checkpoints
        thread_id = say(graph, "Go.", durability=durability)
    team.thread(thread_id).delete()
    assert sorted(checkpoint_rows(any_store)) == sorted(before)


def test_a_graph_around_the_team_keeps_only_its_own_checkpoints(any_store):
    team = solo(any_store, lambda _: "Done.")
    saver = Checkpointer(any_store)
    outer = StateGraph(MessagesState).add_node("team", team.compile()).add_edge(START, "team")
    graph = outer.compile(saver)
    thread_id = say(graph, "Go.")

    def namespaces():
        return {saved.config["configurable"]["checkpoint_ns"] for saved in saver.list(THREAD)}

    assert len(namespaces()) > 1
    team.thread(thread_id).delete()
    assert namespaces() == {""}
    assert graph.get_state(THREAD).values["messages"][-1].content == "Done."


def test_a_branch_outlives_the_thread_that_it_left(any_store):
    team = solo(any_store, lambda _: "Done.")
    graph = team.compile(Checkpointer(any_store))
    first = say(graph, "One.")
    after_one = graph.get_state(THREAD).config
    say(graph, "Two.")
    after_two = graph.get_state(THREAD).config
    branch = say(graph, "Three.", after_one)
    assert branch != first
    team.thread(first).delete()
    assert graph.checkpointer.get_tuple(after_two) is None
    messages = graph.get_state(THREAD).values["messages"]
    assert [message.content for message in messages] == ["One.", "Done.", "Three.", "Done."]
    team.thread(branch).delete()
    assert checkpoint_rows(any_store) == []


@pytest.mark.parametrize("text", ["a\0b", "".join(map(str, range(9999)))], ids=["nul", "long"])
def test_any_graph_may_have_a_thread_and_a_turn(any_store, text):
    class State(TypedDict):
        thread: str
        turn: int

    graph = graph_of(State, Checkpointer(any_store))
    graph.invoke({"thread": text, "turn": 1}, THREAD)
    assert graph.get_state(THREAD).values["thread"] == text


@pytest.mark.parametrize("snapshot_frequency", [2, 3, 1000])
def test_a_delta_channel_outlives_the_runs_that_wrote_to_it(any_store, snapshot_frequency):
    graph = delta_graph(Checkpointer(any_store), snapshot_frequency)
    runs = list("abcdef")
    for run in runs:
        graph.invoke({"log": [run]}, THREAD | {"metadata": {"run_id": run}})
    history = list(graph.get_state_history(THREAD))
    random.Random(snapshot_frequency).shuffle(runs)
    while runs:
        graph.checkpointer.delete_for_runs([runs.pop()])
        for state in history:
            if state.metadata["run_id"] in runs:
                assert graph.get_state(state.config).values == state.values
    assert checkpoint_rows(any_store) == []


def test_what_no_delta_channel_needs_is_deleted_at_once(any_store):
    graph = delta_graph(Checkpointer(any_store), snapshot_frequency=2)
    for run in "abcdef":
        graph.invoke({"log": [run]}, THREAD | {"metadata": {"run_id": run}})
    graph.checkpointer.delete_for_runs(list("abcd"))
    left = {state.metadata["run_id"] for state in graph.get_state_history(THREAD)}
    assert left == set("def")  # the first checkpoint of e is rebuilt from the last of d
