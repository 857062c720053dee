"""A model call or a tool call as a run that LangChain's callback handlers can follow."""

import asyncio
from collections.abc import Awaitable, Callable

from langchain_core.callbacks import AsyncCallbackManager, AsyncCallbackManagerForLLMRun
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.constants import TAG_NOSTREAM

from teamgraph.errors import TeamGraphError
from teamgraph.langgraph_internals import NS_SEP, is_message_streamer, is_streaming_handler
from teamgraph.models.base import Listener, Model, Reply, Request
from teamgraph.nodes.cleared_call import ClearedCall
from teamgraph.nodes.message_stream import MessageStream
from teamgraph.state.records import ModelStarted, SummaryStarted, ToolFinished
from teamgraph.state.values import to_json

_NAMESPACE = "langgraph_checkpoint_ns"


class ModelRun:
    """One model call. As a `Listener`, it passes the reply's pieces on as tokens."""

    def __init__(
        self,
        node: AsyncCallbackManager,
        model: Model,
        started: ModelStarted | SummaryStarted,
        stream: MessageStream | None,
    ) -> None:
        self._model = model
        audience = started.audience if isinstance(started, ModelStarted) else None
        is_shown = started.step_kind == "model" and audience != "nobody"
        self._stream = stream if is_shown else None
        self._is_answer = audience == "user"
        self._manager = self._manager_under(node)
        self._message_id = self._new_id()
        self._pieces: asyncio.Queue[AIMessageChunk | None] = asyncio.Queue()
        self._listener: Listener | None = None

    def _manager_under(self, node: AsyncCallbackManager) -> AsyncCallbackManager:
        manager = node.copy()
        if self._model.fires_callbacks:  # the other handlers hear of it from LangChain itself
            manager.set_handlers(list(filter(is_message_streamer, node.handlers)))
        provider, _, name = self._model.name.rpartition(":")
        manager.add_metadata({"ls_provider": provider, "ls_model_name": name}, inherit=False)
        if self._stream is None:
            manager.add_tags([TAG_NOSTREAM], inherit=False)
            return manager
        # LangGraph streams what comes from its outermost graph, and the rest with `subgraphs=True`.
        tasks = manager.metadata[_NAMESPACE].split(NS_SEP)
        outermost = self._stream.depth + 1
        if self._is_answer:
            tasks = tasks[:outermost]
        elif len(tasks) == outermost:
            tasks.append(tasks[-1])
        manager.add_metadata({_NAMESPACE: NS_SEP.join(tasks)}, inherit=False)
        return manager

    def _new_id(self) -> str | None:
        return self._stream.new_id() if self._stream else None

    async def complete(self, request: Request, listener: Listener | None) -> Reply:
        messages = [{"content": ""} | message for message in request.messages]
        for message in messages:
            message.pop("echo", None)
        name = self._model.name
        [run] = await self._manager.on_chat_model_start(
            {"name": name},
            [convert_to_messages(messages)],
            name=name,
            invocation_params={"model": name, "tools": list(request.tools)},
        )
        try:
            reply = await self._reply(run, request, listener)
        except BaseException as error:
            await run.on_llm_error(error)
            raise
        await run.on_llm_end(
            LLMResult(generations=[[ChatGeneration(message=self._message(reply))]])
        )
        if self._stream and self._message_id and self._is_answer:
            self._stream.streamed = self._message_id, reply.text
        return reply

    async def _reply(
        self, run: AsyncCallbackManagerForLLMRun, request: Request, listener: Listener | None
    ) -> Reply:
        wants_tokens = self._stream and any(map(is_streaming_handler, self._manager.handlers))
        if not wants_tokens:
            return await self._model.complete(request, listener)
        self._listener = listener
        sending = asyncio.create_task(self._send_pieces(run))
        try:
            return await self._model.complete(request, self)
        finally:
            self._pieces.put_nowait(None)
            await sending

    async def _send_pieces(self, run: AsyncCallbackManagerForLLMRun) -> None:
        while piece := await self._pieces.get():
            await run.on_llm_new_token(piece.text, chunk=ChatGenerationChunk(message=piece))

    def text(self, piece: str) -> None:
        self._pieces.put_nowait(AIMessageChunk(content=piece, id=self._message_id))
        if self._listener:
            self._listener.text(piece)

    def reasoning(self, piece: str) -> None:
        if self._listener:
            self._listener.reasoning(piece)

    def restart(self) -> None:
        self._message_id = self._new_id()
        if self._listener:
            self._listener.restart()

    def _message(self, reply: Reply) -> AIMessage:
        usage = reply.usage
        calls = [{"id": c.id, "name": c.name, "args": c.arguments or {}} for c in reply.calls]
        return AIMessage(
            reply.text,
            id=self._message_id,
            tool_calls=calls,
            response_metadata={"model_name": reply.model or self._model.name},
            usage_metadata={
                "input_tokens": usage.input_tokens,
                "output_tokens": usage.output_tokens,
                "total_tokens": usage.total_tokens,
                "input_token_details": {"cache_read": usage.cached_tokens},
            },
        )


async def run_observed_tool(
    node: AsyncCallbackManager, cleared: ClearedCall, work: Callable[[], Awaitable[ToolFinished]]
) -> ToolFinished:
    tool, call = cleared.tool, cleared.call
    run = await node.on_tool_start(
        {"name": tool.name, "description": tool.description},
        to_json(cleared.arguments),
        name=tool.name,
        inputs=dict(cleared.arguments),
        tool_call_id=call.id,
    )
    config = var_child_runnable_config.get() or {}
    token = var_child_runnable_config.set(config | {"callbacks": run.get_child()})
    try:
        output = await work()
    except BaseException as error:
        await run.on_tool_error(error)
        raise
    finally:
        var_child_runnable_config.reset(token)
    if output.failed:
        await run.on_tool_error(TeamGraphError(output.result))
    else:
        await run.on_tool_end(ToolMessage(output.result, tool_call_id=call.id, name=tool.name))
    return output
