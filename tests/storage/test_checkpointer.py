import asyncio
import operator
import sys
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from teamgraph.checkpoints import saver as saver_module
from teamgraph.checkpoints.saver import Checkpointer
from teamgraph.errors import InvalidInput

THREAD = {"configurable": {"thread_id": "t"}}


class Log(TypedDict):
    log: Annotated[list, operator.add]


def chain(*nodes, state=Log):
    graph = StateGraph(state).add_sequence([(f"n{i}", node) for i, node in enumerate(nodes)])
    return graph.add_edge(START, "n0")


def say(word):
    return lambda _: {"log": [word]}


def ask(_):
    return {"log": [interrupt("?")]}


async def test_conformance_with_every_optional_capability(any_store):
    @checkpointer_test(name="teamgraph")
    async def fresh():
        saver = Checkpointer(any_store)
        yield saver
        saver.close()

    report = await validate(fresh)
    outcomes = {name: (result.passed, result.failures) for name, result in report.results.items()}
    assert outcomes == dict.fromkeys(outcomes, (True, []))
    assert {"prune", "copy_thread", "delete_for_runs"} < outcomes.keys()


def test_a_sync_graph_pauses_and_an_async_one_goes_on(any_store):
    graph = chain(say("a"), ask, say("c"))
    assert "__interrupt__" in graph.compile(Checkpointer(any_store)).invoke({"log": []}, THREAD)
    resumed = graph.compile(Checkpointer(any_store)).ainvoke(Command(resume="b"), THREAD)
    assert asyncio.run(resumed) == {"log": ["a", "b", "c"]}


def test_history_longer_than_a_page(any_store):
    saver = Checkpointer(any_store)
    graph = chain(*map(say, range(60))).compile(saver)
    graph.invoke({"log": []}, THREAD | {"recursion_limit": 100})
    assert [s.metadata["step"] for s in graph.get_state_history(THREAD)] == [*range(60, -2, -1)]
    assert [s.metadata["step"] for s in saver.list(None, filter={"step": 2}, limit=1)] == [2]


def test_pruning_keeps_what_a_delta_channel_needs(any_store):
    def extend(log, writes):
        return log + [item for write in writes for item in write]

    state = TypedDict("state", {"log": Annotated[list, DeltaChannel(extend, snapshot_frequency=4)]})  # noqa: UP013
    saver = Checkpointer(any_store)
    graph = chain(*map(say, range(9)), state=state).compile(saver)
    graph.invoke({"log": []}, THREAD)
    graph.update_state(THREAD, {"log": [9]})
    saver.prune(["t"])
    assert len([*saver.list(THREAD)]) <= 4
    assert graph.get_state(THREAD).values == {"log": [*range(10)]}
    with pytest.raises(InvalidInput, match="Did you mean 'delete'"):
        saver.prune(["t"], strategy="delete_all")


@dataclass
class Order:
    number: int


def test_only_listed_types_are_built(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, Order.__module__, sys.modules[__name__])
    graph, store = chain(say(Order(17))), tmp_path / "store.db"
    graph.compile(Checkpointer(store)).invoke({"log": []}, THREAD)
    strict, told = Checkpointer(store), Checkpointer(store, types=[Order])
    assert graph.compile(strict).get_state(THREAD).values == {"log": [{"number": 17}]}
    assert graph.compile(told).get_state(THREAD).values == {"log": [Order(17)]}


def extended(items, writes):
    return [*items, *(item for write in writes for item in write)]


class Deltas(TypedDict):
    often: Annotated[list, DeltaChannel(extended, snapshot_frequency=4)]
    never: Annotated[list, DeltaChannel(extended, snapshot_frequency=1000)]


def test_a_delta_channels_history_is_what_langgraphs_own_walk_gives(any_store, monkeypatch):
    monkeypatch.setattr(saver_module, "_ANCESTORS_IN_A_PAGE", 3)
    builder, saver = StateGraph(Deltas), Checkpointer(any_store)
    for name in "ab":
        builder.add_node(name, lambda _, name=name: {"often": [name], "never": [name]})
        builder.add_edge(START, name)
    graph = builder.compile(saver)
    for turn in range(6):
        earlier = [state.config for state in graph.get_state_history(THREAD) if not state.next]
        graph.invoke({"never": [turn]}, earlier[1] if turn in (2, 4) else THREAD)  # two branches

    for saved in saver.list(THREAD):
        asked = {"config": saved.config, "channels": ["often", "never"]}
        expected = BaseCheckpointSaver.get_delta_channel_history(saver, **asked)
        assert saver.get_delta_channel_history(**asked) == expected
    assert [item for item in graph.get_state(THREAD).values["never"] if item not in ("a", "b")] == [
        0,
        2,
        4,
        5,
    ]
    saver.close()
