"""One request to a LangChain chat model."""

from __future__ import annotations

import re
from collections.abc import Set
from dataclasses import replace
from enum import Enum
from typing import TYPE_CHECKING, Any

from teamgraph.errors import ModelError
from teamgraph.models.base import Listener, Model, Reply, Request
from teamgraph.models.failures import Failure
from teamgraph.models.langchain_messages import (
    author_of,
    finish_reason_in,
    from_langchain,
    read_content,
    to_langchain,
)
from teamgraph.models.langchain_output import native_schema, structured
from teamgraph.models.langchain_wrappers import unwrapped, with_tools
from teamgraph.models.reply_builder import ReplyBuilder
from teamgraph.models.tool_schemas import acceptable_tools
from teamgraph.state.values import Json

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage, BaseMessage


class Extra(Enum):
    """A part that a request can do without. Its value matches a provider's refusal of it."""

    THINKING = r"`(redacted_)?thinking`|thinking block|\.thinking\b"
    CACHING = r"cache_control|cachePoint|prompt caching"
    SCHEMA = r"(?<!input_)schema|output_?config|response_format|tool_?choice|OutputParserException"


class CannotBindTools(Exception):
    """The chat model has no `bind_tools`."""


class ChatCall:
    """Builds a request, sends it once and reads the reply into `builder`."""

    def __init__(
        self, model: Model, request: Request, listener: Listener | None, without: Set[Extra]
    ) -> None:
        self.builder = ReplyBuilder(listener)
        self.extras: set[Extra] = set()
        """Those that were sent."""
        self.cache_writes = 0
        self._model = model
        self._request = replace(request, tools=acceptable_tools(request.tools))
        self._streams = listener is not None
        self._without = without
        self._is_structured = False

    async def send(self, chat: Any) -> Reply:
        chat = await self._configured(chat)
        pieces = await self._receive(chat, self._messages())
        message = _joined(pieces)
        self.builder.end(finish_reason_in(pieces))
        self.cache_writes = from_langchain(message, self.builder)
        if self._is_structured:
            self._read_structured(message)
        reply = self.builder.finish(self._request)
        if self.builder.echo:
            reply.echo = {"by": author_of(self._model)} | self.builder.echo
        return reply

    def extras_refused_by(self, error: ModelError) -> set[Extra]:
        if isinstance(error, Failure) and error.transient:
            return set()
        return {extra for extra in self.extras if re.search(extra.value, str(error), re.IGNORECASE)}

    async def _configured(self, chat: Any) -> Any:
        """The chat model with this request's tools or schema."""
        if self._request.tools:
            try:
                return with_tools(chat, self._request.tools)
            except NotImplementedError:
                raise CannotBindTools from None
        schema = self._native_schema(chat)
        if schema is None:
            return chat
        structured_chat = structured(chat, schema)
        if structured_chat is None:
            return chat
        self._is_structured = True
        self.extras.add(Extra.SCHEMA)
        return structured_chat

    def _native_schema(self, chat: Any) -> Json | None:
        if Extra.SCHEMA in self._without:
            return None
        return native_schema(self._request, chat)

    def _messages(self) -> list[BaseMessage]:
        return to_langchain(self._request, self._model)

    async def _receive(self, chat: Any, messages: list[BaseMessage]) -> list[Any]:
        """The reply, as one message or as the chunks of one."""
        from langchain_core.language_models import GenericFakeChatModel

        if self._is_structured:
            return [(await chat.ainvoke(messages))["raw"]]
        loses_calls = isinstance(unwrapped(chat), GenericFakeChatModel)  # in its stream
        if loses_calls or not self._streams:
            message = await chat.ainvoke(messages)
            read_content(message, self.builder)
            return [message]
        chunks = []
        async for chunk in chat.astream(messages):
            read_content(chunk, self.builder)
            chunks.append(chunk)
        return chunks

    def _read_structured(self, message: AIMessage) -> None:
        """An integration may force a call to a tool made of the schema. That call is the answer."""
        if not self.builder.calls:
            read_content(message, self.builder)
            return
        self.builder.add_text("".join(self.builder.calls[0].arguments))
        self.builder.calls.clear()
        self.builder.echo.clear()


def _joined(pieces: list[Any]) -> AIMessage:
    from langchain_core.messages import AIMessage, AIMessageChunk
    from langchain_core.messages.ai import add_ai_message_chunks

    first = pieces[0]
    if isinstance(first, AIMessageChunk):
        return add_ai_message_chunks(*pieces)
    if isinstance(first, AIMessage):
        return first
    return AIMessage(first.content)
