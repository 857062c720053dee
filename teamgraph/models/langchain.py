"""Any of LangChain's chat models."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeGuard

from teamgraph import background
from teamgraph.errors import (
    DefinitionError,
    ModelError,
    RequestRefused,
    TeamGraphError,
    import_extra,
)
from teamgraph.models.base import DEFAULT_WINDOW, Listener, Reply, Request
from teamgraph.models.catalog import CatalogModel, check_settings
from teamgraph.models.claude import (
    AnthropicCall,
    ClaudeCall,
    call_type_for,
    with_default_max_tokens,
)
from teamgraph.models.claude_cache import HOUR_SURCHARGE, caches_for_an_hour
from teamgraph.models.claude_client import available_models
from teamgraph.models.failures import TIMEOUT, Failure, UnknownModel, reworded, with_retries
from teamgraph.models.langchain_calls import CannotBindTools, ChatCall, Extra
from teamgraph.models.langchain_errors import error_from
from teamgraph.models.langchain_wrappers import unwrapped
from teamgraph.models.messages import MEDIA, can_send
from teamgraph.models.model_list import suggest_models
from teamgraph.models.prices import PriceSource
from teamgraph.models.rate_limits import rate_limit_of
from teamgraph.models.redaction import SECRET_NAME, redact
from teamgraph.models.schema_calls import SchemaReader, with_tools_in_schema
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

# LangChain's name for a provider: the package that holds it, and its name in the catalog.
INTEGRATIONS = {
    "anthropic": ("langchain-anthropic", "anthropic"),
    "anthropic_bedrock": ("langchain-aws", "aws"),
    "azure_ai": ("langchain-azure-ai", "azure"),
    "azure_openai": ("langchain-openai", "azure"),
    "baseten": ("langchain-baseten", "baseten"),
    "bedrock": ("langchain-aws", "aws"),
    "bedrock_converse": ("langchain-aws", "aws"),
    "cohere": ("langchain-cohere", "cohere"),
    "google_anthropic_vertex": ("langchain-google-vertexai", "google"),
    "google_genai": ("langchain-google-genai", "google"),
    "google_vertexai": ("langchain-google-vertexai", "google"),
    "huggingface": ("langchain-huggingface", "huggingface"),
    "ibm": ("langchain-ibm", "ibm"),
    "litellm": ("langchain-litellm", "litellm"),
    "meta": ("langchain-meta", "meta"),
    "mistralai": ("langchain-mistralai", "mistral"),
    "nvidia": ("langchain-nvidia-ai-endpoints", "nvidia"),
    "perplexity": ("langchain-perplexity", "perplexity"),
    "upstage": ("langchain-upstage", "upstage"),
}
# What some chat model objects call their provider, and that provider's name above.
OBJECT_PROVIDERS = {
    "amazon_bedrock": "bedrock",
    "anthropic-bedrock": "bedrock",
    "anthropic-mantle": "bedrock",
}
# The `max_retries` with which an integration makes one attempt. Some count the first as well.
ONE_ATTEMPT = {
    "azure_openai": 0,
    "bedrock": 0,
    "bedrock_converse": 0,
    "google_anthropic_vertex": 0,
    "google_genai": 1,
    "google_vertexai": 0,
    "mistralai": 1,
}
RETRIES = 2
ADDRESS_FIELD = re.compile(r"url|endpoint|region|location|api_base")


def is_chat_model(value: object) -> TypeGuard[BaseChatModel]:
    """Whether this is a LangChain chat model, perhaps with arguments, config or retries on it."""
    module = sys.modules.get("langchain_core.language_models.chat_models")
    return module is not None and isinstance(unwrapped(value), module.BaseChatModel)


def _secrets_of(chat: Any) -> Iterator[str]:
    from pydantic import SecretStr

    fields = vars(unwrapped(chat))
    for name, value in (fields | dict(fields.get("default_headers") or {})).items():
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
        elif isinstance(value, str) and SECRET_NAME.search(name):
            yield value.rpartition(" ")[2]


def _addresses_of(chat: Any) -> list[str]:
    fields = vars(unwrapped(chat)).items()
    return [
        value for name, value in fields if isinstance(value, str) and ADDRESS_FIELD.search(name)
    ]


class LangChainModel(CatalogModel):
    """A LangChain chat model, with a price, a window or a deadline.

    `model=` takes a chat model or its name as it is, so this is needed only to give it those.

    Args:
        model: A chat model, or a name such as `"anthropic:claude-sonnet-5-6"`.
        local: Whether it costs no cloud tokens.
        context_window: In tokens. By default it is looked up, or else 128,000.
        price: A `Price`, or `(input, output)`, in US dollars for a million tokens. By default from
            genai-prices.
        timeout: Seconds for the whole reply, with every retry and wait: by default, 600.
        max_retries: Further attempts after a failure that may pass. By default, the chat model's
            own. 0 also means that no rate limit is waited out.
        temperature: Only for a model that is built from a name.
        max_tokens: A cap on each reply. Only for a model that is built from a name.
    """

    fires_callbacks = True

    def __init__(
        self,
        model: BaseChatModel | str,
        *,
        local: bool = False,
        context_window: int | None = None,
        price: PriceSource | None = None,
        timeout: float = TIMEOUT,
        max_retries: int | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
    ) -> None:
        check_settings(
            {"local": False, "timeout": TIMEOUT},
            local=local,
            context_window=context_window,
            timeout=timeout,
            max_retries=max_retries,
            temperature=temperature,
            max_tokens=max_tokens,
        )
        super().__init__(local, context_window, price)
        self.timeout = timeout
        self._max_retries = max_retries
        self._refused: set[Extra] = set()
        options = {"temperature": temperature, "max_tokens": max_tokens}
        self._options: Json = {name: value for name, value in options.items() if value is not None}
        self._named = isinstance(model, str)
        self._chat: BaseChatModel | None = None
        if isinstance(model, str):
            self._provider, _, self.id = model.partition(":")
            if not self.id:
                raise DefinitionError(f'The model {model!r} must be named as "provider:id".')
        elif is_chat_model(model) and not self._options:
            self._chat = model
            described = unwrapped(model)._get_ls_params()  # every integration gives this one
            self._provider = described.get("ls_provider") or "langchain"
            self.id = described.get("ls_model_name") or type(unwrapped(model)).__name__
        else:
            raise DefinitionError("Give a LangChain chat model that has its settings, or a name.")
        self.name = f"{self._provider}:{self.id}"

    def settings(self) -> Json:
        if not self._named:
            return super().settings()
        given = {"local": self.local, "context_window": self._window, "price": self._given_price()}
        settings: Json = {"model": self.name}
        settings |= {name: value for name, value in given.items() if value}
        if self.timeout != TIMEOUT:
            settings["timeout"] = self.timeout
        settings |= self._options
        if self._max_retries is not None:
            settings["max_retries"] = self._max_retries
        return settings

    @property
    def _profile(self) -> Json:
        if self._chat:
            return dict(unwrapped(self._chat).profile or {})
        return {}

    def _catalog_key(self) -> tuple[str, str | None, str | None]:
        provider = OBJECT_PROVIDERS.get(self._provider, self._provider)
        return self.id, INTEGRATIONS.get(provider, ("", provider))[1], None

    def _default_window(self) -> int:
        return int(self._profile.get("max_input_tokens") or DEFAULT_WINDOW)

    def accepts(self, media_type: str, *, by_url: bool = False) -> bool:
        media = ("image", "pdf") if self._provider == "anthropic" else MEDIA
        kinds = [kind for kind in media if self._profile.get(f"{kind}_inputs", True)]
        return can_send(media_type, by_url, kinds, MEDIA)

    @property
    def _call_type(self) -> type[ChatCall]:
        return call_type_for(self._chat, self.id)

    @property
    def _integration_retries(self) -> bool:
        """Whether the integration has already tried again when it reports an outage."""
        told_not_to = self._named and self._provider in ONE_ATTEMPT
        return not (told_not_to or self._call_type is AnthropicCall)

    @property
    def _retries(self) -> int:
        if self._max_retries is not None:
            return self._max_retries
        own = getattr(unwrapped(self._chat), "max_retries", None)
        if isinstance(own, int) and not self._named:
            return own
        return RETRIES

    async def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        wasted = Usage()
        try:
            self._chat = self._chat or await background.call(self._build)
            self._preload_prices()
            reply = await with_retries(
                lambda: self._send_until_accepted(request, listener, wasted),
                self._retries,
                self.timeout,
                rate_limit_of(self.name, *_addresses_of(self._chat), *_secrets_of(self._chat)),
            )
        except ModelError as cause:
            error = await self._explained(cause)
            error.usage = wasted if wasted.requests else None
            raise error from None
        reply.usage.add(wasted)
        reply.local = self.local
        return reply

    def _build(self) -> BaseChatModel:
        try:
            chat = self._construct()
        except ImportError:
            package = INTEGRATIONS.get(self._provider, (f"langchain-{self._provider}",))[0]
            problem = f"This model comes from LangChain. Run: pip install langchain {package}"
            raise ModelError(problem) from None
        except TeamGraphError as error:
            raise ModelError(str(error)) from None
        except Exception as error:
            raise error_from(error) from None
        is_claude = issubclass(call_type_for(chat, self.id), ClaudeCall)
        if is_claude and "max_tokens" not in self._options:
            chat = with_default_max_tokens(chat)
        return chat

    def _construct(self) -> BaseChatModel:
        if self._provider == "anthropic":
            integration = import_extra("langchain_anthropic", "anthropic")
            claude: BaseChatModel = integration.ChatAnthropic(model=self.id, **self._options)
            return claude
        from langchain.chat_models import init_chat_model

        options = dict(self._options)
        if self._provider in ONE_ATTEMPT:
            options["max_retries"] = ONE_ATTEMPT[self._provider]
        chat: BaseChatModel = init_chat_model(self.id, model_provider=self._provider, **options)
        return chat

    async def _send_until_accepted(
        self, request: Request, listener: Listener | None, wasted: Usage
    ) -> Reply:
        """Send a request, and again without each extra that the provider refuses."""
        without = set(self._refused)
        while True:
            call = self._call_type(self, request, listener, without)
            try:
                reply = await self._attempt(call, wasted)
            except CannotBindTools:
                return await self._describe_tools(request, listener, wasted)
            except (RequestRefused, Failure) as error:
                refused = call.extras_refused_by(error)
                if not refused:
                    raise
                without |= refused
            else:
                self._refused |= without & {Extra.CACHING}  # the others depend on the request
                return reply

    async def _describe_tools(
        self, request: Request, listener: Listener | None, wasted: Usage
    ) -> Reply:
        """Do without `bind_tools`: describe the tools in the prompt, unless none is needed."""
        if [tool["function"]["name"] for tool in request.tools] == ["report"]:
            return await self._send_until_accepted(replace(request, tools=()), listener, wasted)
        reader = SchemaReader(listener)
        described = replace(with_tools_in_schema(request), schema=None)
        reply = await self._send_until_accepted(described, reader if listener else None, wasted)
        reader.finish(reply)
        return reply

    async def _attempt(self, call: ChatCall, wasted: Usage) -> Reply:
        try:
            reply = await call.send(self._chat)
        except (AssertionError, CannotBindTools):
            raise
        except Exception as cause:
            call.builder.withdraw()
            if call.builder.usage:
                await self._bill(call.builder.usage, call.cache_writes)
                wasted.add(call.builder.usage)
            error = error_from(cause)
            if isinstance(error, Failure) and error is not cause and self._integration_retries:
                error.transient = False
            raise error from None
        await self._bill(reply.usage, call.cache_writes)
        return reply

    async def _bill(self, usage: Usage, cache_writes: int) -> None:
        await self._add_cost(usage, cache_writes)
        has_own_rate = self.price is not None and self.price.cache_write is not None
        if cache_writes and caches_for_an_hour(self._chat) and not has_own_rate:
            as_plain_input = Usage(input_tokens=usage.input_tokens)
            await self._add_cost(as_plain_input)
            if usage.cost and as_plain_input.cost:
                rate = as_plain_input.cost / usage.input_tokens
                usage.cost += cache_writes * rate * HOUR_SURCHARGE

    async def _explained(self, cause: ModelError) -> ModelError:
        text = str(cause)
        if isinstance(cause, UnknownModel) and self._call_type is AnthropicCall:
            text = f"{text} {suggest_models(await available_models(self._chat), self.id)}"
        secrets = _secrets_of(self._chat) if self._chat else ()
        return reworded(cause, f"{self.name}: {redact(text, secrets)}")
