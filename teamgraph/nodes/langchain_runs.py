"""A model call or a tool call as a run that LangChain's callback handlers can follow."""

import asyncio
import contextlib
import copy
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from langchain_core.callbacks import (
    AsyncCallbackManager,
    AsyncCallbackManagerForLLMRun,
    BaseCallbackHandler,
)
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from teamgraph.errors import TeamGraphError
from teamgraph.langgraph_internals import NS_SEP, is_message_streamer, is_streaming_handler
from teamgraph.models.base import Listener, Model, Reply, Request
from teamgraph.models.resolve import Fallback
from teamgraph.nodes.cleared_call import ClearedCall
from teamgraph.nodes.message_stream import MessageStream
from teamgraph.nodes.questions import Interrupted
from teamgraph.state.records import ModelStarted, SummaryStarted, ToolFinished
from teamgraph.state.values import Json, to_json

_NAMESPACE = "langgraph_checkpoint_ns"


class ObservedModel(Model):
    """Each call is a run under the node's. So is each try of a `Fallback`."""

    def __init__(
        self,
        node: AsyncCallbackManager,
        model: Model,
        started: ModelStarted | SummaryStarted,
        stream: MessageStream | None,
    ) -> None:
        self.name = model.name
        self._node, self._model, self._started, self._stream = node, model, started, stream

    async def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        node, model, started, stream = self._node, self._model, self._started, self._stream
        if isinstance(model, Fallback):
            observed = (ObservedModel(node, one, started, stream) for one in model.models)
            return await Fallback(*observed).complete(request, listener)
        return await _ModelRun(node, model, started, stream, request).complete(listener)


class _Labels(BaseCallbackHandler):
    """Notes the tags and metadata of a LangChain model's own run, by which readers filter."""

    run_inline = True

    def __init__(self) -> None:
        self.tags: list[str] = []
        self.metadata: Json = {}

    def on_chat_model_start(self, *_: Any, **run: Any) -> None:
        self.tags, self.metadata = run.get("tags") or [], run.get("metadata") or {}


class _ModelRun:
    """One model call. As a `Listener`, it passes the reply's pieces on as tokens."""

    def __init__(
        self,
        node: AsyncCallbackManager,
        model: Model,
        started: ModelStarted | SummaryStarted,
        stream: MessageStream | None,
        request: Request,
    ) -> None:
        self._node, self._model, self._request = node, model, request
        audience = started.audience if isinstance(started, ModelStarted) else None
        self._is_answer, self._is_withheld = audience == "user", audience == "nobody"
        is_shown = started.step_kind == "model" and not self._is_withheld
        self._stream = stream if is_shown else None
        self._handlers = list(filter(self._hears_from_us, node.handlers))
        self._labels = _Labels()
        self._message_id = self._new_id()
        self._pieces: asyncio.Queue[AIMessageChunk | None] = asyncio.Queue()
        self._listener: Listener | None = None
        self._run: AsyncCallbackManagerForLLMRun | None = None

    def _hears_from_us(self, handler: BaseCallbackHandler) -> bool:
        """The other handlers hear of a LangChain model's call from LangChain itself."""
        if not self._model.fires_callbacks or is_message_streamer(handler):
            return True
        return self._is_withheld and is_streaming_handler(handler)

    def _new_id(self) -> str | None:
        return self._stream.new_id() if self._stream else None

    async def complete(self, listener: Listener | None) -> Reply:
        if not self._model.fires_callbacks:  # else the run waits for that model's labels
            await self._started_run()
        try:
            with _inherited(self._config_for_the_model()):
                reply = await self._reply(listener)
        except BaseException as error:
            run = await self._started_run()
            await run.on_llm_error(error)
            raise
        await self._end(reply)
        if self._stream and self._message_id and self._is_answer:
            self._stream.streamed = self._message_id, reply.text
        return reply

    def _config_for_the_model(self) -> RunnableConfig:
        if not self._model.fires_callbacks:
            return {}
        manager = self._node.copy()
        for handler in self._handlers:
            manager.remove_handler(handler)
        manager.add_handler(self._labels)
        tags = (var_child_runnable_config.get() or {}).get("tags", ())
        return {"callbacks": manager, "tags": [tag for tag in tags if tag != TAG_NOSTREAM]}

    async def _started_run(self) -> AsyncCallbackManagerForLLMRun:
        if self._run is None:
            messages = [{"content": ""} | message for message in self._request.messages]
            for message in messages:
                message.pop("echo", None)
            name = self._model.name
            [self._run] = await self._manager().on_chat_model_start(
                {"name": name},
                [convert_to_messages(messages)],
                name=name,
                invocation_params={"model": name, "tools": list(self._request.tools)},
            )
        return self._run

    def _manager(self) -> AsyncCallbackManager:
        manager = self._node.copy()
        manager.set_handlers(self._handlers)
        provider, _, name = self._model.name.rpartition(":")
        about = {"ls_provider": provider, "ls_model_name": name} | self._labels.metadata
        manager.add_metadata(about, inherit=False)
        manager.add_tags(self._labels.tags, inherit=False)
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

    async def _end(self, reply: Reply) -> None:
        run, message = await self._started_run(), self._message(reply)
        if self._is_withheld:  # a tracer gets the text, but no stream does before the post-hooks
            streams = copy.copy(run)
            streams.handlers = list(filter(is_streaming_handler, run.handlers))
            run.handlers = [handler for handler in run.handlers if handler not in streams.handlers]
            blank = message.model_copy(update={"content": "", "tool_calls": []})
            await streams.on_llm_end(_result_of(blank))
        await run.on_llm_end(_result_of(message))

    async def _reply(self, listener: Listener | None) -> Reply:
        wants_tokens = self._stream and any(map(is_streaming_handler, self._handlers))
        if not wants_tokens:
            return await self._model.complete(self._request, listener)
        self._listener = listener
        sending = asyncio.create_task(self._send_pieces())
        try:
            return await self._model.complete(self._request, self)
        finally:
            self._pieces.put_nowait(None)
            await sending

    async def _send_pieces(self) -> None:
        while piece := await self._pieces.get():
            run = await self._started_run()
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


def _result_of(message: AIMessage) -> LLMResult:
    return LLMResult(generations=[[ChatGeneration(message=message)]])


@contextlib.contextmanager
def _inherited(changes: RunnableConfig) -> Iterator[None]:
    """Change the config that LangChain's models and tools inherit."""
    token = var_child_runnable_config.set((var_child_runnable_config.get() or {}) | changes)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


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
    try:
        with _inherited({"callbacks": run.get_child()}):
            output = await work()
    except Interrupted as interrupted:  # tracers know LangGraph's exception for a pause
        await run.on_tool_error(
            GraphInterrupt([Interrupt(interrupted.question and interrupted.question.value)])
        )
        raise
    except BaseException as error:
        await run.on_tool_error(error)
        raise
    if output.failed:
        await run.on_tool_error(TeamGraphError(output.result))
    else:
        await run.on_tool_end(ToolMessage(output.result, tool_call_id=call.id, name=tool.name))
    return output
