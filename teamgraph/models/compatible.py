"""What Chat Completions and Responses share: settings, credentials, attempts and the bill."""

from __future__ import annotations

import importlib
import os
import re
from abc import abstractmethod
from collections.abc import Collection, Mapping, Set
from dataclasses import replace
from typing import Any, ClassVar, Literal

from teamgraph.errors import DefinitionError, ModelError, RequestRefused, suggest
from teamgraph.models.base import Listener, Reply, Request
from teamgraph.models.catalog import CatalogModel, check_number, check_type
from teamgraph.models.draft import Draft
from teamgraph.models.failures import TIMEOUT, reworded, with_retries
from teamgraph.models.loading import Lazy
from teamgraph.models.messages import MEDIA
from teamgraph.models.prices import PriceSource
from teamgraph.models.providers import (
    PROVIDERS,
    Endpoint,
    checked_headers,
    endpoint_for,
    provider_at,
    public_url,
)
from teamgraph.models.rate_limits import rate_limit_of
from teamgraph.models.reader import Reader
from teamgraph.models.schema_calls import SchemaReader, held_to_schema
from teamgraph.models.wire import dump_json
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, storable

DEFAULTS = {"max_retries": 2, "timeout": TIMEOUT, "echo_reasoning": True, "tool_calls": "native"}
TRANSPORT = Lazy(lambda: importlib.import_module("teamgraph.models.transport"))

# Parts of a request that we can do without, and how a server names each when it turns it down.
OPTIONAL = {
    "stream_options": re.compile(r"stream_options|include_usage"),
    "max_tokens": re.compile(r"max_completion_tokens"),
    "schema": re.compile(r"response_format|json_schema|text\.format"),
    "summary": re.compile(r"reasoning[. ]summar"),
    "echo": re.compile(r"reasoning_(content|details)|extra_content|['\".]reasoning['\"]"),
}
UNSUPPORTED = re.compile(
    r"unsupported|unknown|unrecognized|unexpected|unavailable|invalid schema"
    r"|not (support|permitted|allowed)|must be verified",
    re.IGNORECASE,
)
_turned_down: dict[tuple[str, str], frozenset[str]] = {}  # by address and model id


class CompatibleModel(CatalogModel):
    """A model behind an OpenAI-compatible server. docs/models.md describes each setting."""

    api: ClassVar[str]
    path: ClassVar[str]
    reader: ClassVar[type[Reader]]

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
        self._check()

    def _check(self) -> None:
        if not self.id:
            raise DefinitionError('A model needs an id, as in "openai:gpt-5-mini".')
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
        values = {name: getattr(self, name) for name in (*names, "extra_body", *DEFAULTS)} | {
            "api": None if self.api == "chat" else self.api,
            "base_url": self.base_url and public_url(self.base_url),
            "local": None if self.local == self.provider.local else self.local,
            "context_window": self._window,
            "price": self._given_price(),
        }
        changed = {name: value for name, value in values.items() if value != DEFAULTS.get(name)}
        return {"model": self.name} | changed

    @abstractmethod
    def _body(self, request: Request, stream: bool, without: Set[str]) -> Json:
        """The request in this API's form, without the named parts of `OPTIONAL`."""

    def _echo_of(self, message: Json, without: Set[str]) -> Json:
        """What this model wants back with a message. Another model's would be refused."""
        echo = message.get("echo") or {}
        wanted = self.echo_reasoning and "echo" not in without
        return echo if wanted and echo.get("by") == [self.name, self.api] else {}

    def _address(self) -> str:
        return self.base_url or self.provider.address()

    def _catalog_key(self) -> tuple[str, str | None, str | None]:
        return self.id, self.provider.catalog_name or self.provider.name, self._address()

    def _endpoint(self) -> Endpoint:
        variable = self.api_key_env or f"{self.provider.name.upper()}_API_KEY"
        key = os.environ.get(variable, "") if self._api_key is None else self._api_key
        return endpoint_for(self.provider, self._address(), self.path, key, variable, self._headers)

    async def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        if self.tool_calls == "native":
            return await self._complete(request, listener)
        if not request.tools:
            return await self._complete(held_to_schema(request), listener)
        reader = SchemaReader(listener)
        reply = await self._complete(held_to_schema(request), reader if listener else None)
        reader.finish(reply)
        return reply

    async def _complete(self, request: Request, listener: Listener | None) -> Reply:
        endpoint = None
        wasted = Usage()  # what the provider charged for attempts that failed
        try:
            endpoint = self._endpoint()
            await TRANSPORT.get()
            self._expect_bill()
            reply = await with_retries(
                lambda: self._negotiate(endpoint, request, listener, wasted),
                self.max_retries,
                self.timeout,
                rate_limit_of(self.id, self._address(), endpoint.key, endpoint.headers),
            )
        except ModelError as cause:
            reason = endpoint.redact(str(cause)) if endpoint else cause
            error = reworded(cause, f"{self.name}: {reason}")
            if wasted.requests:
                await self._add_cost(wasted)
                error.usage = wasted
            raise error from None
        if wasted.requests:
            reply.usage.add(wasted)
        await self._add_cost(reply.usage)
        reply.local = self.local
        return reply

    async def _negotiate(
        self, endpoint: Endpoint, request: Request, listener: Listener | None, wasted: Usage
    ) -> Reply:
        """Make an attempt. If an optional part is turned down, go without it from then on."""
        server = endpoint.url, self.id
        known = without = _turned_down.get(server, frozenset())
        while True:
            try:
                reply = await self._attempt(endpoint, request, listener, wasted, without)
            except RequestRefused as failure:
                said = str(failure)
                named = {part for part, words in OPTIONAL.items() if words.search(said)}
                if named <= without:
                    raise
                if not UNSUPPORTED.search(said):
                    raise
                without |= named
                continue
            if without is not known:
                _turned_down[server] = without - {"schema"}  # the next schema may do
            return reply

    async def _attempt(
        self,
        endpoint: Endpoint,
        request: Request,
        listener: Listener | None,
        wasted: Usage,
        without: Set[str],
    ) -> Reply:
        asked = replace(request, schema=None) if "schema" in without else request
        body = self._body(asked, listener is not None, without)
        if self.temperature is not None:
            body["temperature"] = self.temperature
        body |= self.extra_body or {}
        draft = Draft(listener)
        reader = self.reader(draft, bills=self.provider.name == "openrouter")
        transport = await TRANSPORT.get()
        try:
            whole = await transport.post(
                endpoint, dump_json(body), reader.feed if listener else None
            )
            reader.finish(whole)
            reply = draft.finish(request)
        except ModelError:
            draft.withdraw()
            if draft.usage:
                wasted.add(draft.usage)
            raise
        if draft.echo and self.echo_reasoning:
            reply.echo = {"by": [self.name, self.api]} | draft.echo
        return reply


def _one_of(setting: str, value: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise DefinitionError(f"{setting} cannot be {value!r}. {suggest(str(value), choices)}")
    return value
