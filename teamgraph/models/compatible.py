"""What Chat Completions and Responses share: retries, advice in errors, and the cost."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Set
from dataclasses import replace
from functools import cached_property

from teamgraph.errors import ModelError
from teamgraph.models.api import Api
from teamgraph.models.attempts import Attempts, refused_parts
from teamgraph.models.base import Listener, Reply, Request
from teamgraph.models.failures import UnknownModel, reworded, with_retries
from teamgraph.models.lazy import TRANSPORT
from teamgraph.models.model_list import other_models
from teamgraph.models.ollama import PORT, OllamaWindow
from teamgraph.models.providers import (
    Endpoint,
)
from teamgraph.models.rate_limits import rate_limit_of
from teamgraph.models.reply_builder import ReplyBuilder
from teamgraph.models.schema_calls import SchemaReader, with_tools_in_schema
from teamgraph.models.server_model import ServerModel
from teamgraph.state.usage import Usage


class CompatibleModel(ServerModel):
    """Makes the requests to an OpenAI-compatible server, through the APIs that a subclass names."""

    @abstractmethod
    def usable_apis(self, refused: Set[str]) -> list[Api]:
        """The APIs that a request may go to, the usual one first."""

    def accepts(self, media_type: str, *, by_url: bool = False) -> bool:
        apis = self.usable_apis(refused_parts(self))
        return any(api.accepts(media_type, by_url=by_url) for api in apis)

    @cached_property
    def _ollama(self) -> OllamaWindow:
        return OllamaWindow(self)

    def ollama(self) -> OllamaWindow | None:
        """The server's window, if the server is Ollama."""
        if self.provider.name == "ollama" or f":{PORT}/" in self.address():
            return self._ollama
        return None

    def _served_window(self) -> int | None:
        return self._ollama.tokens

    async def prepare(self) -> None:
        await super().prepare()
        if self.ollama():
            await self._ollama.look_up()

    async def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        if self.tool_calls == "native":
            return await self._complete(request, listener)
        request = replace(request, idle_tools=())  # the other requests have no tools either
        if not request.tools:
            return await self._complete(with_tools_in_schema(request), listener)
        reader = SchemaReader(listener)
        reply = await self._complete(with_tools_in_schema(request), reader if listener else None)
        reader.finish(reply)
        return reply

    async def _complete(self, request: Request, listener: Listener | None) -> Reply:
        try:
            listing = self.endpoint("/models")
        except ModelError as error:
            raise reworded(error, f"{self.name}: {error}") from None
        attempts = Attempts(self, request, listener, self.usable_apis, self.ollama())
        limit = rate_limit_of(self.id, listing.url, listing.key, listing.headers)
        await TRANSPORT.get()
        self._preload_prices()
        try:
            reply = await with_retries(attempts.attempt, self.max_retries, self.timeout, limit)
        except ModelError as cause:
            reason = await self._with_advice(cause, listing)
            failure = reworded(cause, f"{self.name}: {listing.redact(reason)}")
            spent = await self._bill(attempts.builders)
            failure.usage = spent if spent.requests else None
            raise failure from None
        attempts.builders[-1].usage = reply.usage  # with estimates for what the server left out
        reply.usage = await self._bill(attempts.builders)
        reply.local = self.local
        return reply

    async def _with_advice(self, error: ModelError, listing: Endpoint) -> str:
        reason = str(error)
        if isinstance(error, UnknownModel):
            return f"{reason} {await other_models(listing, self.id)}"
        if self.api == "chat" and "/v1/responses" in reason:
            return f'{reason} Use OpenAIResponses, or the setting "api": "responses".'
        has_no_key = self._api_key is None and not self.key_variable()
        if has_no_key and reason.startswith(("HTTP 401", "HTTP 403")):
            return (
                f"{reason} No key was sent: {self.provider.key_variable} goes only to its "
                f"provider, or to the address in {self.provider.url_variable}. "
                "Name this server's key with api_key_env."
            )
        return reason

    async def _bill(self, builders: list[ReplyBuilder]) -> Usage:
        total = Usage()
        for builder in builders:
            if builder.usage:
                await self._add_cost(builder.usage, builder.cache_writes)
                total.add(builder.usage)
        return total
