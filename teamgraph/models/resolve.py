"""From what a user writes as `model=` to a `Model`: one, or several to try in order."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from typing_extensions import TypeAliasType

from teamgraph.errors import (
    ContextOverflow,
    DefinitionError,
    ModelError,
    RateLimited,
    RequestRefused,
    suggest,
)
from teamgraph.models.base import Listener, Model, Reply, Request
from teamgraph.models.chat import OpenAIChat
from teamgraph.models.compatible import CompatibleModel
from teamgraph.models.either_api import EitherApiModel
from teamgraph.models.langchain import INTEGRATIONS, LangChainModel, is_chat_model
from teamgraph.models.providers import PROVIDERS
from teamgraph.models.rate_limits import without_waiting
from teamgraph.models.responses import OpenAIResponses
from teamgraph.spec.inferred import MixedList
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage
    from langchain_core.runnables import Runnable

ModelLike = TypeAliasType(
    "ModelLike",
    "str | Model | Runnable[Any, BaseMessage] | Mapping[str, Any] | _Models",
)
"""A name such as `"openai:ID"`, a `Model`, a LangChain chat model, settings, or a list of these."""
_Models = TypeAliasType("_Models", "Sequence[ModelLike] | MixedList")

APIS: dict[str, type[CompatibleModel]] = {"chat": OpenAIChat, "responses": OpenAIResponses}
API_PREFIXES = {f"openai-{api}": api for api in APIS}


def resolve_model(value: ModelLike) -> Model:
    """Make a `Model` from whatever `model=` takes.

    No provider's library is imported, and nothing is contacted.

    Args:
        value: A `Model`, `"provider:id"`, a LangChain chat model, or a model's `settings()`. A list
            of those is a `Fallback`.

    Raises:
        DefinitionError: It is none of those, or its provider or a setting is unknown.
    """
    if isinstance(value, Model):
        return value
    if isinstance(value, str):
        return _named(value, {})
    if isinstance(value, list | tuple):
        return Fallback(*value)
    if isinstance(value, Mapping):
        settings = dict(value)
        if settings.keys() == {"fallback"} and isinstance(settings["fallback"], list):
            return Fallback(*settings["fallback"])
        name = settings.pop("model", None)
        if not isinstance(name, str):
            raise DefinitionError('A model\'s settings must name it: {"model": "provider:id"}.')
        return _named(name, settings)
    if is_chat_model(value):
        return LangChainModel(value)
    first = getattr(value, "runnable", None)  # LangChain's `with_fallbacks`
    if is_chat_model(first):
        return Fallback(first, *getattr(value, "fallbacks", ()))
    what = f"The class {value.__name__}" if isinstance(value, type) else type(value).__name__
    raise DefinitionError(
        f'{what} is not a model. Give a name such as "openai:MODEL_ID", '
        "an object from teamgraph.models, or a LangChain chat model."
    )


def _named(name: str, settings: Json) -> Model:
    provider, colon, id = name.partition(":")
    provider = provider.strip().lower()
    if not colon:
        raise DefinitionError(
            f'The model {name!r} needs its provider, as in "openai:{name or "MODEL_ID"}".'
        )
    if provider in INTEGRATIONS:
        _check_settings(name, settings, LangChainModel)
        return LangChainModel(f"{provider}:{id.strip()}", **settings)
    if provider in API_PREFIXES:
        chosen = API_PREFIXES[provider]
        if settings.setdefault("api", chosen) != chosen:
            raise DefinitionError(f"{name} names its API, so api cannot be {settings['api']!r}.")
        provider = "openai"
    if provider not in PROVIDERS:
        names = [*PROVIDERS, *API_PREFIXES, *INTEGRATIONS]
        near = difflib.get_close_matches(provider, names)
        problem = f"The model {name!r} has an unknown provider. {suggest(provider, names)}"
        if not near:
            problem += f' If that is all its id, write "ollama:{name}" or the like.'
        raise DefinitionError(problem)
    api = settings.pop("api", None)
    if api is not None and str(api) not in APIS:
        raise DefinitionError(f"api cannot be {api!r}. {suggest(str(api), APIS)}")
    _check_settings(name, settings, CompatibleModel)
    if api is None and provider == "openai":
        return EitherApiModel(id, provider=provider, **settings)
    return APIS[api or "chat"](id, provider=provider, **settings)


def _check_settings(name: str, settings: Json, kind: type) -> None:
    for key in settings:
        known = inspect.signature(kind).parameters.keys() - {"id", "model", "provider"}
        if key not in known:
            raise DefinitionError(f"{name} has no setting {key!r}. {suggest(str(key), known)}")


class Fallback(Model):
    """Models in order: when one fails, after its own retries, the next gets the request.

    Histories are fitted to the smallest window, and a file must suit them all, so that any of them
    can take over at any step. Only the last one waits for a rate limit.

    Args:
        *models: One or more, each as `model=` takes it.

    Examples:
        >>> from teamgraph import Agent
        >>> from teamgraph.models import Fallback
        >>> from teamgraph.testing import ScriptedModel
        >>> model = Fallback(ScriptedModel([ConnectionError()]), ScriptedModel(["Hello."]))
        >>> Agent("greeter", model=model).run("Hi").content
        'Hello.'
    """

    def __init__(self, *models: ModelLike) -> None:
        if not models:
            raise DefinitionError("A Fallback needs at least one model.")
        self.models = tuple(map(resolve_model, models))
        self.name = " or ".join(model.name for model in self.models)
        self.local = all(model.local for model in self.models)
        self.fires_callbacks = any(model.fires_callbacks for model in self.models)
        self._window = 0

    @property
    def context_window(self) -> int:
        return self._window or min(model.context_window for model in self.models)

    @context_window.setter
    def context_window(self, tokens: int) -> None:
        self._window = tokens

    async def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        errors: list[ModelError] = []
        spent = Usage()
        for position, model in enumerate(self.models, 1):
            if errors and listener:
                listener.restart()
            is_last = position == len(self.models)
            try:
                with nullcontext() if is_last else without_waiting():
                    reply = await model.complete(request, listener)
            except ModelError as error:
                errors.append(error)
                spent.add(error.usage or Usage())
            else:
                reply.usage.add(spent)
                reply.model = reply.model or model.name
                return reply
        failure = _combined(errors)
        failure.usage = spent if spent.requests else None
        raise failure from errors[-1]

    async def prepare(self) -> None:
        for model in self.models:
            await model.prepare()

    def settings(self) -> Json:
        return {"fallback": [model.settings() for model in self.models]}

    def has_price(self) -> bool:
        return all(model.has_price() for model in self.models)

    def accepts(self, media_type: str, *, by_url: bool = False) -> bool:
        return all(model.accepts(media_type, by_url=by_url) for model in self.models)


def _combined(errors: list[ModelError]) -> ModelError:
    """One error, of the kind that says what could still succeed with one of the models."""
    message = f"Every model failed. {' | '.join(map(str, errors))}"
    for error in errors:
        if isinstance(error, ContextOverflow):
            return ContextOverflow(message, window=error.window)
    if any(isinstance(error, RequestRefused) for error in errors):
        return RequestRefused(message)
    limits = [error for error in errors if isinstance(error, RateLimited)]
    if len(limits) < len(errors):
        return ModelError(message)
    waits = [limit.retry_after for limit in limits if limit.retry_after is not None]
    return RateLimited(message, retry_after=min(waits, default=None))
