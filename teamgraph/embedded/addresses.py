"""Refusing the checkpoints that LangGraph would not go back to, though it would not say so."""

from langchain_core.runnables import RunnableConfig

from teamgraph.errors import InvalidInput
from teamgraph.graphs.compile import INSIDE_A_MEMBER
from teamgraph.langgraph_internals import (
    CONFIG_KEY_CHECKPOINTER,
    NS_SEP,
    is_a_tasks,
    is_resuming,
    without_task_ids,
)


def check_address(config: RunnableConfig, *, has_own_history: bool) -> None:
    """LangGraph would restart the subgraph, and drop any edit.

    `has_own_history` says that the graph was compiled with `checkpointer=True`.
    """
    settings = config.get("configurable", {})
    namespace = settings.get("checkpoint_ns") or ""
    if namespace and CONFIG_KEY_CHECKPOINTER not in settings:  # no parent has passed it on
        raise InvalidInput(INSIDE_A_MEMBER)
    if not namespace:
        return
    named = settings.get("checkpoint_map") or {}
    nodes, own = [*map(without_task_ids, named)], without_task_ids(namespace)
    if any(node.startswith(own + NS_SEP) for node in nodes):
        raise InvalidInput(INSIDE_A_MEMBER)
    is_restarted = is_a_tasks(config) and is_resuming(config) and namespace not in named
    if is_restarted and own in nodes and not has_own_history:
        raise InvalidInput(
            "LangGraph cannot go back to a checkpoint inside a node that has no history of its "
            "own. Compile the team with `checkpointer=True`, or use `thread.fork`."
        )
