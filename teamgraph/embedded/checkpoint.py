"""What a checkpoint of a team's graph says, including the keys that users are not shown."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from teamgraph.embedded.checkpoint_records import SavedRecords
from teamgraph.graphs.state import RecordItem
from teamgraph.langgraph_internals import CONFIG_KEY_CHECKPOINTER
from teamgraph.state.reducer import reduced
from teamgraph.state.tree import ThreadState
from teamgraph.state.values import Json

KEYS = ["thread", "user_id", "records", "messages", "answered", "state", "member_responses", "next"]
Saver = BaseCheckpointSaver[Any]


@dataclass
class CheckpointValues:
    values: Mapping[str, Any]

    @property
    def thread_id(self) -> str | None:
        return self.values.get("thread")

    @property
    def messages(self) -> list[BaseMessage]:
        return self.values.get("messages") or []

    @property
    def state(self) -> Json:
        return self.values.get("state") or {}

    @property
    def answered(self) -> set[str]:
        return set(self.values.get("answered", ()))

    def goes_on(self, metadata: Mapping[str, Any] | None) -> bool:
        """Whether it was made by running, or by an update of the latest, and not by going back."""
        source = (metadata or {}).get("source")
        if source == "update":
            return bool((self.values.get("next") or {}).get("updates_latest"))
        return source == "loop"

    @cached_property
    def saved(self) -> SavedRecords:
        return SavedRecords().followed_by(self.values.get("records", ()))

    @cached_property
    def thread(self) -> ThreadState:
        """The tree as it stood at this checkpoint."""
        return reduced(self.thread_id or "", self.saved.records)


def address(config: RunnableConfig, saver: Saver, checkpoint_id: str | None) -> RunnableConfig:
    """Of a checkpoint in the same namespace. With no id, of the latest."""
    given = config["configurable"]
    settings = {
        "thread_id": given.get("thread_id"),
        "checkpoint_ns": given.get("checkpoint_ns", ""),
        CONFIG_KEY_CHECKPOINTER: saver,
    }
    if checkpoint_id:
        settings["checkpoint_id"] = checkpoint_id
    return {"configurable": settings}


async def snapshot_of(
    graph: Pregel[Any, Any, Any, Any], config: RunnableConfig, keys: list[str]
) -> StateSnapshot:
    return await graph.copy({"stream_channels": keys}).aget_state(config)


async def unfinished_records(
    graph: Pregel[Any, Any, Any, Any], config: RunnableConfig, saver: Saver
) -> list[RecordItem]:
    """With those of the latest superstep's finished nodes, inside members' subgraphs too."""
    snapshot = await snapshot_of(graph, address(config, saver, None), ["records"])
    items = list(snapshot.values.get("records", ()))
    for task in snapshot.tasks:
        subgraphs: Any = graph.nodes[task.name].subgraphs
        if subgraphs and isinstance(task.state, dict):
            items += await unfinished_records(subgraphs[0], task.state, saver)
    return items
