import asyncio
import operator
import sys
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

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
