"""One request to Claude, with its prompt cached and only valid thinking blocks sent back."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from teamgraph.models.base import Reply
from teamgraph.models.claude_arguments import ArgumentNames
from teamgraph.models.claude_cache import (
    CACHE_CONTROL,
    mark_breakpoints,
    user_controls_caching,
    write_as_blocks,
)
from teamgraph.models.claude_client import connected
from teamgraph.models.claude_thinking import ThinkingHistory, call_digest
from teamgraph.models.langchain_calls import ChatCall, Extra
from teamgraph.models.langchain_messages import author_of, to_langchain
from teamgraph.models.langchain_wrappers import given_arguments, has_class, with_tools
from teamgraph.models.tool_schemas import acceptable_tools

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

NATIVE_CLASSES = ("ChatAnthropic", "ChatAnthropicVertex", "ChatBedrock", "ChatBedrockConverse")
"""The integrations that know Claude's settings. Others reach it through a gateway."""
MAX_TOKENS = 32_000
"""Room to think and then answer, where an integration's default is a few thousand tokens."""


def call_type_for(chat: Any, model_id: str) -> type[ChatCall]:
    """How requests to this chat model are made."""
    if has_class(chat, "ChatAnthropic"):
        return AnthropicCall
    if "claude" in model_id.lower():
        return ClaudeCall
    return ChatCall


def with_default_max_tokens(model: Any) -> Any:
    """Claude, built from a name that came with no `max_tokens`."""
    if not has_class(model, *NATIVE_CLASSES):
        return model
    most = (model.profile or {}).get("max_output_tokens")
    if most and has_class(model, "ChatAnthropic"):  # it takes that figure itself
        return model
    # Bedrock counts all of max_tokens against the quota while a request runs.
    field = "max_tokens" if "max_tokens" in type(model).model_fields else "max_output_tokens"
    return model.model_copy(update={field: min(most or MAX_TOKENS, MAX_TOKENS)})


class ClaudeCall(ChatCall):
    """Through any integration. Those for Bedrock and Vertex AI place the cache marks."""

    async def send(self, chat: Any) -> Reply:
        self._names = ArgumentNames(self._offered_tools())
        if self._request.tools:
            self._request = replace(self._request, tools=self._names.tools)
        # Writing to the cache costs extra, and no request continues one for a summary.
        is_wanted = self._request.purpose != "summary" and Extra.CACHING not in self._without
        if is_wanted and has_class(chat, *NATIVE_CLASSES) and not user_controls_caching(chat):
            self.extras.add(Extra.CACHING)

        reply = await super().send(chat)

        if reply.echo and "calls_at" in reply.echo:
            calls = reply.calls[: len(reply.echo["calls_at"])]
            reply.echo["call_digests"] = [call_digest(call) for call in calls]
        self._names.restore(reply.calls)
        # After a refusal even a reply with no thinking records that none came before it.
        if reply.echo or Extra.THINKING in self._without:
            echo = reply.echo or {"by": author_of(self._model), "fields": {}}
            reply.echo = echo | self._history.binding
        return reply

    def _offered_tools(self) -> list[Any]:
        return list(self._request.tools)

    async def _configured(self, chat: Any) -> Any:
        chat = await super()._configured(chat)
        if Extra.CACHING in self.extras and not self._is_structured:
            return chat.bind(cache_control=CACHE_CONTROL)
        return chat

    def _messages(self) -> list[BaseMessage]:
        messages = [self._names.in_message(message) for message in self._request.messages]
        tools = self._names.tools
        if self._is_structured and self._request.schema:  # it may be sent as a tool
            tools = [self._request.schema]
        keep = Extra.THINKING not in self._without
        self._history = ThinkingHistory(messages, tools, author_of(self._model), keep=keep)
        if self._history.binding["previous"] is not None:
            self.extras.add(Extra.THINKING)
        return to_langchain(replace(self._request, messages=self._history.messages), self._model)


class AnthropicCall(ClaudeCall):
    """Through `ChatAnthropic` or a subclass of it."""

    def _offered_tools(self) -> list[Any]:
        return list(self._request.tools) or acceptable_tools(self._request.idle_tools)

    async def _configured(self, chat: Any) -> Any:
        chat = await connected(chat)
        arguments = self._output_arguments(chat)
        if self._names.tools:
            chat = with_tools(chat, self._names.tools)
            if not self._request.tools:
                arguments["tool_choice"] = {"type": "none"}
        if arguments:
            return chat.bind(**arguments)
        return chat

    def _output_arguments(self, chat: Any) -> dict[str, Any]:
        from anthropic import transform_schema

        schema = self._native_schema(chat)
        if schema is None:
            return {}
        try:
            output = {"type": "json_schema", "schema": transform_schema(schema)}
        except (AssertionError, ValueError):  # a schema that the API has no form for
            return {}
        self.extras.add(Extra.SCHEMA)
        given = given_arguments(chat).get("output_config") or {}
        return {"output_config": given | {"format": output}}

    def _messages(self) -> list[BaseMessage]:
        messages = super()._messages()
        write_as_blocks(messages)
        if Extra.CACHING in self.extras:
            mark_breakpoints(messages)
        return messages
