"""What Chat Completions and Responses share: settings, credentials and the bill."""

from __future__ import annotations

import os
import re
from abc import abstractmethod
from collections.abc import Collection, Mapping, Set
from dataclasses import replace
from typing import Any, ClassVar, Literal

from teamgraph.errors import DefinitionError, ModelError, suggest
from teamgraph.models.api import Api
from teamgraph.models.base import Listener, Reply, Request
from teamgraph.models.catalog import CatalogModel, check_number, check_type
from teamgraph.models.draft import Draft
from teamgraph.models.exchange import Exchange, refused_parts
from teamgraph.models.failures import TIMEOUT, UnknownModel, reworded, with_retries
from teamgraph.models.listing import other_models
from teamgraph.models.loading import TRANSPORT
from teamgraph.models.messages import MEDIA
from teamgraph.models.ollama import PORT, OllamaWindow
from teamgraph.models.prices import PriceSource
from teamgraph.models.providers import (
    PROVIDERS,
    Endpoint,
    checked_headers,
    endpoint_for,
    is_openai_address,
    provider_at,
    public_url,
)
from teamgraph.models.rate_limits import rate_limit_of
from teamgraph.models.schema_calls import SchemaReader, held_to_schema
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, storable

DEFAULTS = {"max_retries": 2, "timeout": TIMEOUT, "echo_reasoning": True, "tool_calls": "native"}


class CompatibleModel(CatalogModel):
    """A model behind an OpenAI-compatible server. docs/models.md describes each setting."""

    api: ClassVar[str | None] = None
    """The one API that this class uses, if it is bound to one."""

    def __init__(
        self,
        id: str,
        *,
        provider: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        api_key_env: str | None = None,
        local: bool | None = None,
        context_window: int | None = None,
        price: PriceSource | None = None,
        max_retries: int = 2,
        timeout: float = TIMEOUT,
        temperature: float | None = None,
        max_tokens: int | None = None,
        reasoning_effort: str | None = None,
        echo_reasoning: bool = True,
        tool_calls: Literal["native", "schema"] = "native",
        media: Collection[str] | None = None,
        headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        check_type("api_key", api_key, str | None, "text")
        check_type("media", media, list | tuple | set | None, "a list")
        check_type("headers", headers, Mapping | None, "a dict")
        check_type("extra_body", extra_body, Mapping | None, "a dict")
        owner = provider_at(base_url)
        self.provider = PROVIDERS[_one_of("provider", provider, PROVIDERS)] if provider else owner
        super().__init__(self.provider.local if local is None else local, context_window, price)
        self.id = id.strip() if isinstance(id, str) else ""
        self.name = f"{self.provider.name}:{self.id}"
        self.base_url = base_url
        self.api_key_env = api_key_env
        self.max_retries = max_retries
        self.timeout = timeout
        self.temperature = temperature
        self.max_tokens = max_tokens
        self.reasoning_effort = reasoning_effort
        self.echo_reasoning = echo_reasoning
        self.tool_calls = _one_of("tool_calls", tool_calls, ("native", "schema"))
        self.media = None if media is None else [_one_of("media", kind, MEDIA) for kind in media]
        self.extra_body: Json | None = storable(dict(extra_body)) if extra_body else None
        self._api_key = api_key
        self._headers = checked_headers(headers)
        self._ollama = OllamaWindow(self)
        self._check()

    def _check(self) -> None:
        if not self.id:
            raise DefinitionError('A model needs an id, as in "openai:MODEL_ID".')
        if self.api_key_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", str(self.api_key_env)):
            raise DefinitionError("api_key_env must be a variable's name in capitals, not a key.")
        check_type("echo_reasoning", self.echo_reasoning, bool, "true or false")
        check_number("max_retries", self.max_retries, int, least=0)
        check_number("timeout", self.timeout, float, least=0.001)
        if self.temperature is not None:
            check_number("temperature", self.temperature, float, least=0)
        if self.max_tokens is not None:
            check_number("max_tokens", self.max_tokens, int, least=1)
        if ours := {"messages", "input", "stream"} & set(self.extra_body or ()):
            raise DefinitionError(f"extra_body cannot set {min(ours)!r}: each run does.")

    def settings(self) -> Json:
        """This model as JSON, without `api_key`, `headers` or any credentials in `base_url`."""
        names = ("api_key_env", "temperature", "max_tokens", "reasoning_effort", "media")
        is_usual_api = self.api == "chat" and self.provider.name != "openai"
        values = {name: getattr(self, name) for name in (*names, "extra_body", *DEFAULTS)} | {
            "api": None if is_usual_api else self.api,
            "base_url": self.base_url and public_url(self.base_url),
            "local": None if self.local == self.provider.local else self.local,
            "context_window": self._window,
            "price": self._given_price(),
        }
        changed = {name: value for name, value in values.items() if value != DEFAULTS.get(name)}
        return {"model": self.name} | changed

    @abstractmethod
    def usable_apis(self, refused: Set[str]) -> list[Api]:
        """The APIs that a request may go to, the usual one first."""

    def accepts(self, media_type: str, *, by_url: bool = False) -> bool:
        apis = self.usable_apis(refused_parts(self))
        return any(api.accepts(media_type, by_url=by_url) for api in apis)

    def address(self) -> str:
        return self.base_url or self.provider.address()

    def is_at_openai(self) -> bool:
        return is_openai_address(self.address())

    def _is_at_provider(self) -> bool:
        return not self.base_url or self.provider.owns(self.base_url)

    def key_variable(self) -> str | None:
        """The variable that the key is read from. A provider's goes only to its own address."""
        if self._api_key is not None:
            return None
        if self.api_key_env or not self._is_at_provider():
            return self.api_key_env
        return self.provider.key_variable

    def endpoint(self, path: str) -> Endpoint:
        variable = self.key_variable()
        key = os.environ.get(variable, "") if variable else self._api_key or ""
        return endpoint_for(
            self.provider,
            self.address(),
            path,
            key,
            variable or self.provider.key_variable,
            self._headers,
            self._is_at_provider(),
        )

    def ollama(self) -> OllamaWindow | None:
        """The server's window, if the server is Ollama."""
        if self.provider.name == "ollama" or f":{PORT}/" in self.address():
            return self._ollama
        return None

    def _catalog_key(self) -> tuple[str, str | None, str | None]:
        return self.id, self.provider.catalog_name or self.provider.name, self.address()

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
            return await self._complete(held_to_schema(request), listener)
        reader = SchemaReader(listener)
        reply = await self._complete(held_to_schema(request), reader if listener else None)
        reader.finish(reply)
        return reply

    async def _complete(self, request: Request, listener: Listener | None) -> Reply:
        try:
            listing = self.endpoint("/models")
        except ModelError as error:
            raise reworded(error, f"{self.name}: {error}") from None
        exchange = Exchange(self, request, listener)
        limit = rate_limit_of(self.id, listing.url, listing.key, listing.headers)
        await TRANSPORT.get()
        self._expect_bill()
        try:
            reply = await with_retries(exchange.attempt, self.max_retries, self.timeout, limit)
        except ModelError as cause:
            reason = await self._with_advice(cause, listing)
            failure = reworded(cause, f"{self.name}: {listing.redact(reason)}")
            spent = await self._bill(exchange.drafts)
            failure.usage = spent if spent.requests else None
            raise failure from None
        exchange.drafts[-1].usage = reply.usage  # with estimates for what the server left out
        reply.usage = await self._bill(exchange.drafts)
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

    async def _bill(self, drafts: list[Draft]) -> Usage:
        total = Usage()
        for draft in drafts:
            if draft.usage:
                await self._add_cost(draft.usage, draft.cache_writes)
                total.add(draft.usage)
        return total


def _one_of(setting: str, value: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise DefinitionError(f"{setting} cannot be {value!r}. {suggest(str(value), choices)}")
    return value
