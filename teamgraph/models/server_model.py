"""A model at an OpenAI-compatible server: its settings, its address and its key."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Literal

from teamgraph.errors import DefinitionError, suggest
from teamgraph.models.catalog import CatalogModel, check_settings
from teamgraph.models.failures import TIMEOUT
from teamgraph.models.messages import MEDIA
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
from teamgraph.state.values import Json, storable

DEFAULTS = {"max_retries": 2, "timeout": TIMEOUT, "echo_reasoning": True, "tool_calls": "native"}


class ServerModel(CatalogModel):
    """A model behind an OpenAI-compatible server. `OpenAIChat` describes each setting."""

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
        check_settings(
            DEFAULTS,
            api_key=api_key,
            local=local,
            context_window=context_window,
            max_retries=max_retries,
            timeout=timeout,
            temperature=temperature,
            max_tokens=max_tokens,
            echo_reasoning=echo_reasoning,
            media=media,
            headers=headers,
            extra_body=extra_body,
        )
        self.provider = provider_at(base_url)
        if provider:
            self.provider = PROVIDERS[_one_of("provider", provider, PROVIDERS)]
        if local is None:
            local = self.provider.local
        super().__init__(local, context_window, price)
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
            raise DefinitionError('A model needs an id, as in "openai:MODEL_ID".')
        if self.api_key_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", str(self.api_key_env)):
            raise DefinitionError("api_key_env must be a variable's name in capitals, not a key.")
        ours = {"messages", "input", "stream"} & set(self.extra_body or ())
        if ours:
            raise DefinitionError(f"extra_body cannot set {min(ours)!r}: each run does.")

    def settings(self) -> Json:
        """This model as JSON, without `api_key`, `headers` or any credentials in `base_url`."""
        names = ("api_key_env", "temperature", "max_tokens", "reasoning_effort", "media")
        values = {name: getattr(self, name) for name in (*names, "extra_body", *DEFAULTS)}
        is_usual_api = self.api == "chat" and self.provider.name != "openai"
        if not is_usual_api:
            values["api"] = self.api
        if self.base_url:
            values["base_url"] = public_url(self.base_url)
        if self.local != self.provider.local:
            values["local"] = self.local
        values |= {"context_window": self._window, "price": self._given_price()}
        changed = {name: value for name, value in values.items() if value != DEFAULTS.get(name)}
        return {"model": self.name} | changed

    def media_kinds(self) -> Collection[str]:
        """The kinds of file that it takes: those given, or else its provider's."""
        if self.media is None:
            return self.provider.media
        return self.media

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
        key = self._api_key or ""
        if variable:
            key = os.environ.get(variable, "")
        return endpoint_for(
            self.provider,
            self.address(),
            path,
            key,
            variable or self.provider.key_variable,
            self._headers,
            self._is_at_provider(),
        )

    def _catalog_key(self) -> tuple[str, str | None, str | None]:
        return self.id, self.provider.catalog_name or self.provider.name, self.address()


def _one_of(setting: str, value: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise DefinitionError(f"{setting} cannot be {value!r}. {suggest(str(value), choices)}")
    return value
