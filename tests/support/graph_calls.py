"""Calling a compiled team as a LangGraph program does: sync or async, alone or as a node."""

import asyncio

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

CONFIG = {"configurable": {"thread_id": "one"}}


def ask(text="Go", **more):
    return {"messages": [("user", text)], **more}


def texts(state):
    return [message.text for message in state["messages"]]


def answer(state):
    assert "__interrupt__" not in state
    return texts(state)[-1]


def waiting(state):
    """The requirements of a paused graph."""
    (pause,) = state["__interrupt__"]
    return pause.value


def parent_of(graph, checkpointer=None, state=MessagesState, **options):
    builder = StateGraph(state).add_node("team", graph).add_edge(START, "team")
    return builder.compile(checkpointer, **options)


class Calls:
    """A graph's sync methods, or its async ones under the same names. Streams come as lists."""

    def __init__(self, graph, is_async):
        self.graph, self._is_async = graph, is_async

    def _call(self, name, *args, **options):
        if self._is_async:
            return asyncio.run(getattr(self.graph, f"a{name}")(*args, **options))
        return getattr(self.graph, name)(*args, **options)

    def _collect(self, name, *args, **options):
        async def collect():
            return [item async for item in getattr(self.graph, f"a{name}")(*args, **options)]

        if self._is_async:
            return asyncio.run(collect())
        return list(getattr(self.graph, name)(*args, **options))

    def invoke(self, given, config=CONFIG, **options):
        return self._call("invoke", given, config, **options)

    def stream(self, given, config=CONFIG, **options):
        return self._collect("stream", given, config, **options)

    def get_state(self, config=CONFIG, **options):
        return self._call("get_state", config, **options)

    def history(self, config=CONFIG, **options):
        return self._collect("get_state_history", config, **options)

    def update_state(self, config, values, **options):
        return self._call("update_state", config, values, **options)

    def before(self, node):
        """The earliest checkpoint at which this node is next."""
        return [snapshot for snapshot in self.history() if node in snapshot.next][-1]


@pytest.fixture(params=["sync", "async"])
def calls(request):
    """`calls(graph)` calls any graph."""
    return lambda graph: Calls(graph, request.param == "async")


@pytest.fixture
def alone(calls):
    """`alone(team, **options)` is the team's graph, with a checkpointer."""
    return lambda team, **options: calls(team.compile(InMemorySaver(), **options))


@pytest.fixture(params=["alone", "node"])
def placed(request, calls, alone):
    """As `alone`, and then as the node `team` of a parent that has the checkpointer and store."""

    def as_a_node(team, store=None, **options):
        return calls(parent_of(team.compile(**options), InMemorySaver(), store=store))

    return alone if request.param == "alone" else as_a_node
