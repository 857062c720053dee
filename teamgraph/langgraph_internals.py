"""All that teamgraph takes from LangGraph's private names. pyproject.toml pins their version."""

import asyncio
import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers._streaming import _StreamingCallbackHandler
from langgraph._internal._config import ensure_config
from langgraph._internal._config import recast_checkpoint_ns as without_task_ids
from langgraph._internal._constants import (
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_READ,
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_SCRATCHPAD,
    CONFIG_KEY_SEND,
    CONFIG_KEY_STREAM,
    CONFIG_KEY_TASK_ID,
    NS_SEP,
    NULL_TASK_ID,
    RESUME,
)
from langgraph._internal._runnable import RunnableCallable, RunnableSeq
from langgraph._internal._serde import build_serde_allowlist
from langgraph.channels.binop import _get_overwrite as read_overwrite
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.constants import START
from langgraph.graph.message import _messages_delta_reducer as merge_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.pregel._messages import StreamMessagesHandler
from langgraph.pregel.protocol import StreamProtocol

__all__ = [
    "CONFIG_KEY_CHECKPOINTER",
    "NS_SEP",
    "ensure_config",
    "merge_messages",
    "read_overwrite",
    "without_task_ids",
]

_NO_STREAM = StreamProtocol(lambda chunk: None, set())


def is_streaming_handler(handler: object) -> bool:
    """Whether a callback handler wants a model's reply in pieces."""
    return isinstance(handler, _StreamingCallbackHandler)


def is_message_streamer(handler: object) -> bool:
    """Whether a callback handler is the one behind `stream_mode="messages"`."""
    return isinstance(handler, StreamMessagesHandler)


def is_task_config(config: RunnableConfig | None) -> bool:
    """Whether this is the config of a node in some graph."""
    return CONFIG_KEY_TASK_ID in (config or {}).get("configurable", {})


def is_resuming(config: RunnableConfig) -> bool:
    """Whether this node is in the first superstep after the checkpoint that its graph began at."""
    return bool(config.get("configurable", {}).get(CONFIG_KEY_RESUMING))


def write_channel(config: RunnableConfig, name: str, value: Any) -> None:
    """As if the node had returned it, except that no callback handler is shown it."""
    config["configurable"][CONFIG_KEY_SEND]([(name, value)])


def write_custom(config: RunnableConfig | None, data: Any) -> None:
    """Give data to the `custom` stream of the graph whose node has this config."""
    runtime = (config or {}).get("configurable", {}).get(CONFIG_KEY_RUNTIME)
    if runtime:
        token = var_child_runnable_config.set(config)  # the writer takes its namespace from this
        runtime.stream_writer(data)
        var_child_runnable_config.reset(token)


def own_settings(config: RunnableConfig) -> dict[str, Any]:
    """The caller's `configurable`, without all that says where in a graph this node is."""
    settings = config.get("configurable", {}).items()
    return {name: value for name, value in settings if not name.startswith(("__", "checkpoint_"))}


def read_channels(config: RunnableConfig, names: list[str]) -> dict[str, Any]:
    """The graph's state, for a node that was reached by a `Send` and so was not given it."""
    return dict(config["configurable"][CONFIG_KEY_READ](names, False))


def parents_values(config: RunnableConfig, names: Sequence[str]) -> dict[str, Any]:
    """Those of these keys that the state of this node's graph has."""
    values: dict[str, Any] = {}
    for name in names:
        with contextlib.suppress(KeyError):
            values |= read_channels(config, [name])
    return values


def starting_afresh(config: RunnableConfig) -> RunnableConfig:
    """Make a subgraph take its input, and not go on from its last checkpoint."""
    settings: dict[str, Any] = config["configurable"] | {CONFIG_KEY_RESUMING: False}
    # With any stream, it keeps its parent's writer. So `custom` data comes from every member.
    settings.setdefault(CONFIG_KEY_STREAM, _NO_STREAM)
    return {**config, "configurable": settings}


@contextlib.contextmanager
def resuming_with(answers: Sequence[Any]) -> Iterator[None]:
    """Make `interrupt()` return these values in turn, and none that LangGraph has stored."""
    config = var_child_runnable_config.get()
    if config is None or CONFIG_KEY_SCRATCHPAD not in config["configurable"]:
        yield
        return
    waiting, given = list(answers), config["configurable"][CONFIG_KEY_SCRATCHPAD]
    if not (waiting or given.resume) and given.get_null_resume(False) is None:
        yield
        return

    def next_answer(consume: bool = False) -> Any:
        if not waiting:
            return None
        return waiting.pop(0) if consume else waiting[0]

    scratchpad = dataclasses.replace(
        given,
        resume=[],
        interrupt_counter=itertools.count().__next__,
        get_null_resume=next_answer,
    )
    own = {CONFIG_KEY_SCRATCHPAD: scratchpad, CONFIG_KEY_SEND: _write_nothing}
    token = var_child_runnable_config.set(config | {"configurable": config["configurable"] | own})
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def _write_nothing(writes: object) -> None:
    """The journal has the answers, so the graph's checkpoint need not."""


def take_resume_value(config: RunnableConfig) -> Any:
    """The latest that a parent graph has for this node. Unlike `interrupt`, it stores nothing."""
    scratchpad = config["configurable"][CONFIG_KEY_SCRATCHPAD]
    value = scratchpad.get_null_resume(True)
    if value is None and scratchpad.resume:
        return scratchpad.resume[-1]
    return value


async def forget_resume_value(config: RunnableConfig, saver: BaseCheckpointSaver[Any]) -> None:
    """The outermost graph keeps it with its checkpoint, and would give it to the next pause too."""
    settings = config["configurable"]
    outermost = {"checkpoint_ns": "", "checkpoint_id": settings["checkpoint_map"][""]}
    at: RunnableConfig = {"configurable": {"thread_id": settings["thread_id"], **outermost}}
    await saver.aput_writes(at, [(RESUME, None)], NULL_TASK_ID)


def give_routers_the_update(graph: CompiledStateGraph[Any, Any, Any, Any]) -> None:
    """A router is given what its node returned, which has all the state that it reads.

    To give it the whole state, LangGraph copies every channel, and there is one for each node. A
    wide team would then cost its size squared.
    """
    for source, branches in graph.builder.branches.items():
        del graph.nodes[source].writers[-len(branches) :]
        for name, branch in branches.items():
            graph.attach_branch(source, name, branch, with_reader=False)


def trace_only_for_handlers(graph: CompiledStateGraph[Any, Any, Any, Any]) -> None:
    """LangGraph opens a span for each node, writer and router, even if no handler is listening."""
    for node in graph.nodes.values():
        if isinstance(node.node, RunnableSeq):
            vars(node)["node"] = _NodeSteps(*node.node.steps, trace_policy=node.trace_policy)


class _NodeSteps(RunnableSeq):
    """A node, and then its writers and its router."""

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if config is None or getattr(config.get("callbacks"), "handlers", True):
            return await super().ainvoke(input, config, **kwargs)
        node, *writers = cast(list[RunnableCallable], self.steps)
        # A task of its own, so that a context variable set in one node does not reach the next.
        output = await asyncio.create_task(node.ainvoke(input, config, **kwargs))
        for writer in writers:
            assert writer.func
            writer.func(output, config, **writer.kwargs)
        return output


class QuietGraph:
    """Runs a graph whose output nobody reads.

    LangGraph spends a superstep on `__start__`. Where a plain edge leaves it, the input itself
    takes that edge.
    """

    def __init__(self, graph: CompiledStateGraph[Any, Any, Any, Any]) -> None:
        builder = graph.builder
        firsts = [graph.nodes[end] for start, end in builder.edges if start == START]
        self._triggers = dict.fromkeys(trigger for node in firsts for trigger in node.triggers)
        inputs = [*builder.schemas[builder.input_schema], *self._triggers]
        self._graph = graph.copy({"input_channels": inputs}) if firsts else graph

    async def run(self, given: Mapping[str, Any], config: RunnableConfig) -> None:
        # `ainvoke` would gather each node's update.
        async for _ in self._graph.astream({**given, **self._triggers}, config, stream_mode=[]):
            pass


_SAVER_TABLES = ("writes", "blobs", "transcripts", "transcript_entries")


def dump_saver(saver: InMemorySaver) -> dict[str, Any]:
    """All that it holds, as lists, text and bytes."""
    tables = {name: list(getattr(saver, name).items()) for name in _SAVER_TABLES}
    for name in "writes", "transcript_entries":
        tables[name] = [(key, list(rows.items())) for key, rows in tables[name]]
    return tables | {"storage": {thread: dict(by) for thread, by in saver.storage.items()}}


def saver_for(graph: Pregel[Any, Any, Any, Any], dumped: dict[str, Any] | None) -> InMemorySaver:
    """A saver with what `dump_saver` gave, or an empty one.

    A dump may come from an imported thread, so it builds only the classes of the graph's state.
    """
    allowed: set[tuple[str, ...]] = set()
    for part in (graph, *(inner for _, inner in graph.get_subgraphs(recurse=True))):
        schemas = list(getattr(getattr(part, "builder", None), "schemas", ()))
        allowed |= build_serde_allowlist(schemas=schemas, channels=getattr(part, "channels", None))
    saver = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=allowed))
    for name in _SAVER_TABLES if dumped else ():
        assert dumped
        for key, value in _as_tuples(dumped[name]):
            is_nested = name in ("writes", "transcript_entries")
            getattr(saver, name)[key] = dict(value) if is_nested else value
    for thread, namespaces in dumped["storage"].items() if dumped else ():
        for namespace, checkpoints in namespaces.items():
            saver.storage[thread][namespace] = {k: _as_tuples(v) for k, v in checkpoints.items()}
    return saver


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
