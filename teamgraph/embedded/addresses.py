"""Old checkpoints that LangGraph would not go back to, though it would not say so."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel

from teamgraph.embedded.checkpoint import Saver, address
from teamgraph.errors import InvalidInput
from teamgraph.graphs.compile import INSIDE_A_MEMBER
from teamgraph.langgraph_internals import (
    CONFIG_KEY_CHECKPOINTER,
    NS_SEP,
    is_resuming,
    is_task_config,
    without_task_ids,
)


def check_address(config: RunnableConfig, graph: Pregel[Any, Any, Any, Any]) -> None:
    """LangGraph would restart the subgraph, and drop any edit."""
    settings = config.get("configurable", {})
    namespace = settings.get("checkpoint_ns")
    if not namespace:
        return
    if not _is_from_a_parent(config, graph):
        raise InvalidInput(INSIDE_A_MEMBER)
    named = settings.get("checkpoint_map") or {}
    nodes, own = [*map(without_task_ids, named)], without_task_ids(namespace)
    if any(node.startswith(own + NS_SEP) for node in nodes):
        raise InvalidInput(INSIDE_A_MEMBER)
    is_restarted = is_task_config(config) and is_resuming(config) and namespace not in named
    if is_restarted and own in nodes and graph.checkpointer is not True:
        raise InvalidInput(
            "LangGraph cannot go back to a checkpoint inside a node that has no history of its "
            "own. Compile the team with `checkpointer=True`, or use `thread.fork`."
        )


def _is_from_a_parent(config: RunnableConfig, graph: Pregel[Any, Any, Any, Any]) -> bool:
    """A parent lends its saver. But the snapshot of a member has one in its config too."""
    if is_task_config(config):
        return True
    settings = config["configurable"]
    if CONFIG_KEY_CHECKPOINTER not in settings:
        return False
    members = [name for name, _ in graph.get_subgraphs(recurse=True)]
    is_a_root = isinstance(graph.checkpointer, BaseCheckpointSaver)
    return not (is_a_root and without_task_ids(settings["checkpoint_ns"]) in members)


async def at_parents_pause(
    config: RunnableConfig, graph: Pregel[Any, Any, Any, Any], saver: Saver | None
) -> RunnableConfig:
    """When a parent is resumed at an old pause, go back to the pause that this node had then.

    LangGraph would give the node's old answer, whatever the resume value.
    """
    settings = config["configurable"]
    namespace, named = settings["checkpoint_ns"], settings["checkpoint_map"]
    parent = namespace.rpartition(NS_SEP)[0]
    if graph.checkpointer is True:
        namespace = without_task_ids(namespace)
    if not (saver and is_resuming(config)) or namespace in named or parent not in named:
        return config

    def latest_in(name: str) -> RunnableConfig:
        return address({"configurable": settings | {"checkpoint_ns": name}}, saver, None)

    parents_latest = await saver.aget_tuple(latest_in(parent))
    if parents_latest is None or parents_latest.checkpoint["id"] == named[parent]:
        return config
    history = [snapshot async for snapshot in graph.aget_state_history(latest_in(namespace))]
    for snapshot in history:
        parents = (snapshot.metadata or {}).get("parents", {})
        if snapshot.interrupts and parents.get(parent) == named[parent]:
            if snapshot is history[0]:
                break
            pause = {namespace: snapshot.config["configurable"]["checkpoint_id"]}
            return {**config, "configurable": {**settings, "checkpoint_map": named | pause}}
    return config
