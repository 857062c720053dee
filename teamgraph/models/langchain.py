"""Any of LangChain's chat models."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeGuard

from teamgraph import background
from teamgraph.errors import ContextOverflow, DefinitionError, ModelError
from teamgraph.models.base import DEFAULT_WINDOW, Listener, Reply, Request
from teamgraph.models.catalog import CatalogModel, check_number
from teamgraph.models.draft import Draft
from teamgraph.models.failures import TIMEOUT, overflow_in, reworded, with_retries
from teamgraph.models.langchain_messages import from_langchain, read_content, to_langchain
from teamgraph.models.messages import MEDIA, can_send
from teamgraph.models.prices import PriceSource
from teamgraph.models.redaction import SECRET_NAME, redact
from teamgraph.models.schema_calls import SchemaReader, held_to_schema
from teamgraph.state.values import Json, to_json

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.runnables import Runnable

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
# Native output closes every object, so a `dict` field could only come back empty.
OPEN_OBJECT = re.compile(r'"additionalProperties":(true|\{)')


def is_chat_model(value: object) -> TypeGuard[BaseChatModel]:
    """Whether this is a LangChain chat model, perhaps with arguments, config or retries on it."""
    module = sys.modules.get("langchain_core.language_models.chat_models")
    return module is not None and isinstance(_unwrapped(value), module.BaseChatModel)


def _unwrapped(chat: Any) -> Any:
    """The model inside `bind`, `with_config` and `with_retry`."""
    from langchain_core.runnables.base import RunnableBindingBase

    return _unwrapped(chat.bound) if isinstance(chat, RunnableBindingBase) else chat


def _with_tools(chat: Any, tools: list[Json]) -> Any:
    """`bind_tools`, but inside those wrappers: called on one, it would drop what that one adds."""
    if chat is _unwrapped(chat):
        return chat.bind_tools(tools)
    kwargs = {name: value for name, value in chat.kwargs.items() if name != "tools"}
    return chat.model_copy(update={"bound": _with_tools(chat.bound, tools), "kwargs": kwargs})


def _secrets_of(chat: Any) -> Iterator[str]:
    from pydantic import SecretStr

    fields = vars(_unwrapped(chat))
    for name, value in (fields | dict(fields.get("default_headers") or {})).items():
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
        elif isinstance(value, str) and SECRET_NAME.search(name):
            yield value.rpartition(" ")[2]


class LangChainModel(CatalogModel):
    """A LangChain chat model, or the name of one, such as `"anthropic:claude-sonnet-4-6"`.

    `model=` takes either as it is; this class is for giving it a price, a window or a deadline.
    `temperature` and `max_tokens` go to a model that is built from a name. Retries are the
    integration's own.
    """

    def __init__(
        self,
        model: BaseChatModel | str,
        *,
        local: bool = False,
        context_window: int | None = None,
        price: PriceSource | None = None,
        timeout: float = TIMEOUT,
        temperature: float | None = None,
        max_tokens: int | None = None,
    ) -> None:
        super().__init__(local, context_window, price)
        check_number("timeout", timeout, float, least=0.001)
        self.timeout = timeout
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
            described = _unwrapped(model)._get_ls_params()  # every integration gives this one
            self._provider = described.get("ls_provider") or "langchain"
            self.id = described.get("ls_model_name") or type(_unwrapped(model)).__name__
        else:
            raise DefinitionError("Give a LangChain chat model that has its settings, or a name.")
        self.name = f"{self._provider}:{self.id}"

    def settings(self) -> Json:
        if not self._named:
            return super().settings()
        given = {
            "local": self.local,
            "context_window": self._window,
            "price": self._given_price(),
            "timeout": None if self.timeout == TIMEOUT else self.timeout,
        }
        return {"model": self.name} | {k: v for k, v in given.items() if v} | self._options

    @property
    def _profile(self) -> Json:
        return dict(_unwrapped(self._chat).profile or {}) if self._chat else {}

    def _catalog_key(self) -> tuple[str, str | None, str | None]:
        return self.id, INTEGRATIONS.get(self._provider, ("", self._provider))[1], None

    def _default_window(self) -> int:
        return int(self._profile.get("max_input_tokens") or DEFAULT_WINDOW)

    def accepts(self, media_type: str, *, by_url: bool = False) -> bool:
        kinds = [kind for kind in MEDIA if self._profile.get(f"{kind}_inputs", True)]
        return can_send(media_type, by_url, kinds, MEDIA)

    async def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        chat = self._chat = self._chat or await background.call(self._build)
        self._expect_bill()
        try:
            bound = _with_tools(chat, list(request.tools)) if request.tools else chat
        except NotImplementedError:
            return await self._complete_unbound(chat, request, listener)
        except Exception as error:
            raise self._failure(error) from None
        return await self._complete(bound, request, listener)

    def _build(self) -> BaseChatModel:
        try:
            from langchain.chat_models import init_chat_model

            chat = init_chat_model(self.id, model_provider=self._provider, **self._options)
        except ImportError as error:
            package = INTEGRATIONS.get(self._provider, (f"langchain-{self._provider}",))[0]
            raise ModelError(
                f"{self.name}: This model comes from LangChain. "
                f"Run: pip install langchain {package}"
            ) from error
        except Exception as error:
            raise self._failure(error) from None
        return chat

    async def _complete_unbound(
        self, chat: BaseChatModel, request: Request, listener: Listener | None
    ) -> Reply:
        """Do without `bind_tools`: describe the tools in the prompt, unless none is needed."""
        if [tool["function"]["name"] for tool in request.tools] == ["report"]:
            return await self._complete(chat, request, listener)
        reader = SchemaReader(listener)
        described = replace(held_to_schema(request), schema=None)
        reply = await self._complete(chat, described, reader if listener else None)
        reader.finish(reply)
        return reply

    async def _complete(
        self, chat: Runnable[Any, Any], request: Request, listener: Listener | None
    ) -> Reply:
        draft = Draft(listener)
        try:
            message = await with_retries(
                lambda: self._ask(chat, request, draft, listener is not None), 0, self.timeout
            )
            cache_writes = from_langchain(message, draft)
            reply = draft.finish(request)
        except AssertionError:
            raise
        except Exception as cause:
            draft.withdraw()
            error = self._failure(cause)
            if draft.usage:
                await self._add_cost(draft.usage)
                error.usage = draft.usage
            raise error from None
        await self._add_cost(reply.usage, cache_writes)
        reply.echo = {"by": [self.name, "langchain"]} | draft.echo if draft.echo else None
        reply.local = self.local
        return reply

    async def _ask(
        self, chat: Runnable[Any, Any], request: Request, draft: Draft, stream: bool
    ) -> AIMessage:
        from langchain_core.language_models import GenericFakeChatModel
        from langchain_core.messages import AIMessage, AIMessageChunk
        from langchain_core.messages.ai import add_ai_message_chunks

        messages, model = to_langchain(request, self), _unwrapped(chat)
        is_wrapped = chat is not model  # `with_structured_output` would drop what a wrapper adds
        if (schema := self._native_schema(request)) and not is_wrapped:
            held = model.with_structured_output(schema, method="json_schema", include_raw=True)
            message = (await held.ainvoke(messages))["raw"]
            read_content(message, draft)
        elif stream and not isinstance(model, GenericFakeChatModel):  # its stream loses tool calls
            chunks = []
            async for chunk in chat.astream(messages):
                read_content(chunk, draft)
                chunks.append(chunk)
            streamed = isinstance(chunks[0], AIMessageChunk)
            message = add_ai_message_chunks(*chunks) if streamed else chunks[0]
        else:
            read_content(message := await chat.ainvoke(messages), draft)
        return message if isinstance(message, AIMessage) else AIMessage(message.content)

    def _native_schema(self, request: Request) -> Json | None:
        if not (request.schema and self._profile.get("structured_output")):
            return None
        schema: Json = {"title": request.schema["name"]} | request.schema["schema"]
        return None if OPEN_OBJECT.search(to_json(schema)) else schema

    def _failure(self, cause: Exception) -> ModelError:
        from langchain_core.exceptions import ContextOverflowError

        said = str(cause) if isinstance(cause, ModelError) else f"{type(cause).__name__}: {cause}"
        said = redact(said, _secrets_of(self._chat) if self._chat else ())
        error = overflow_in(said) or ModelError(said)
        if isinstance(cause, ContextOverflowError) and not isinstance(error, ContextOverflow):
            error = ContextOverflow(said)
        return reworded(error, f"{self.name}: {said}")
