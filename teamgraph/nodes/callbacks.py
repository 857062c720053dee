"""LangChain's callbacks for each model call and tool call. With no handler, nothing is done."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable
from typing import Any

from teamgraph.models.base import Listener, Model, Reply, Request
from teamgraph.nodes.cleared_call import ClearedCall
from teamgraph.nodes.message_stream import MessageStream
from teamgraph.spec import langchain_tools
from teamgraph.state.records import ModelStarted, SummaryStarted, ToolFinished


def _manager() -> Any:
    """The callback manager of the node that is running, if it has any handler."""
    config = sys.modules["langchain_core.runnables.config"].var_child_runnable_config.get()
    manager = config.get("callbacks") if config else None
    return manager if manager and manager.handlers else None


async def complete(
    model: Model,
    request: Request,
    listener: Listener | None,
    started: ModelStarted | SummaryStarted,
    stream: MessageStream | None,
) -> Reply:
    manager = _manager()
    if manager is None:
        return await model.complete(request, listener)
    from teamgraph.nodes.langchain_runs import ObservedModel

    return await ObservedModel(manager, model, started, stream).complete(request, listener)


async def run_tool(
    cleared: ClearedCall, work: Callable[[], Awaitable[ToolFinished]]
) -> ToolFinished:
    manager = _manager()
    if manager is None or _fires_its_own(cleared):
        return await work()
    from teamgraph.nodes.langchain_runs import run_observed_tool

    return await run_observed_tool(manager, cleared, work)


def _fires_its_own(cleared: ClearedCall) -> bool:
    """As a LangChain tool does."""
    return getattr(cleared.tool.function, "__module__", None) == langchain_tools.__name__
