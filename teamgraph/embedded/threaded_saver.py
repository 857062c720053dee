"""Lets the graph's async nodes use the saver of a sync program, which may have no async side."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

_SYNC_METHODS = (
    "get_tuple",
    "list",
    "put",
    "put_writes",
    "get_delta_channel_history",
    "get_transcript",
)


def _on_a_thread(name: str) -> Callable[..., Awaitable[Any]]:
    async def method(self: "ThreadedSaver", *args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(getattr(self.saver, name), *args, **kwargs)

    return functools.wraps(getattr(BaseCheckpointSaver, f"a{name}"))(method)


class ThreadedSaver(BaseCheckpointSaver[Any]):
    """Each async method that a running graph calls is the saver's sync one, on a thread."""

    def __init__(self, saver: BaseCheckpointSaver[Any]) -> None:
        super().__init__(serde=saver.serde)
        self.saver = saver
        for name in _SYNC_METHODS:  # a sync tool may run a graph of its own, which inherits this
            setattr(self, name, getattr(saver, name))

    aget_tuple: Any = _on_a_thread("get_tuple")
    aput: Any = _on_a_thread("put")
    aput_writes: Any = _on_a_thread("put_writes")
    aget_delta_channel_history: Any = _on_a_thread("get_delta_channel_history")
    aget_transcript: Any = _on_a_thread("get_transcript")

    async def alist(self, *args: Any, **kwargs: Any) -> Any:
        for saved in await asyncio.to_thread(lambda: list(self.saver.list(*args, **kwargs))):
            yield saved

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self.saver.get_next_version(current, channel)
