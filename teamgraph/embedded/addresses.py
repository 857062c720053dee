"""Refusing the checkpoints that LangGraph would not go back to, though it would not say so."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel

from teamgraph.errors import InvalidInput
from teamgraph.graphs.compile import INSIDE_A_MEMBER
from teamgraph.langgraph_internals import (
    CONFIG_KEY_CHECKPOINTER,
    NS_SEP,
    is_a_tasks,
    is_resuming,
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
    is_restarted = is_a_tasks(config) and is_resuming(config) and namespace not in named
    if is_restarted and own in nodes and graph.checkpointer is not True:
        raise InvalidInput(
            "LangGraph cannot go back to a checkpoint inside a node that has no history of its "
            "own. Compile the team with `checkpointer=True`, or use `thread.fork`."
        )


def _is_from_a_parent(config: RunnableConfig, graph: Pregel[Any, Any, Any, Any]) -> bool:
    """A parent lends its saver. But the snapshot of a member has one in its config too."""
    if is_a_tasks(config):
        return True
    settings = config["configurable"]
    if CONFIG_KEY_CHECKPOINTER not in settings:
        return False
    members = [name for name, _ in graph.get_subgraphs(recurse=True)]
    is_a_root = isinstance(graph.checkpointer, BaseCheckpointSaver)
    return not (is_a_root and without_task_ids(settings["checkpoint_ns"]) in members)
