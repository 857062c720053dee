"""The model of an agent that was given none."""

import os
from functools import cached_property

from teamgraph.errors import DefinitionError, ModelError
from teamgraph.models.base import DEFAULT_WINDOW, Listener, Model, Reply, Request
from teamgraph.models.resolve import resolve_model
from teamgraph.state.values import Json

DEFAULT_MODELS = {
    "OPENAI_API_KEY": "openai:gpt-6.1-terra",
    "ANTHROPIC_API_KEY": "anthropic:claude-sonnet-5-5",
    "GEMINI_API_KEY": "gemini:gemini-3.8-flash",
    "XAI_API_KEY": "xai:grok-4.7",
    "DEEPSEEK_API_KEY": "deepseek:deepseek-flash",
    "OPENROUTER_API_KEY": "openrouter:openai/gpt-6.1-terra",
    "GROQ_API_KEY": "groq:openai/gpt-oss-120b",
    "CEREBRAS_API_KEY": "cerebras:gpt-oss-120b",
    "FIREWORKS_API_KEY": "fireworks:accounts/fireworks/models/glm-5p3",
    "TOGETHER_API_KEY": "together:zai-org/GLM-5.3",
}
"""A current model for each provider's key, in order of preference."""

WHAT_TO_SET = (
    "Give a model as 'provider:id', or set TEAMGRAPH_MODEL to one, or set one of "
    f"{', '.join(DEFAULT_MODELS)}."
)


def available_models() -> list[str]:
    """`TEAMGRAPH_MODEL`, and then a current model of each provider whose key is set."""
    chosen = os.environ.get("TEAMGRAPH_MODEL", "").strip()
    with_keys = [model for key, model in DEFAULT_MODELS.items() if os.environ.get(key, "").strip()]
    return list(dict.fromkeys(filter(None, [chosen, *with_keys])))


def default_model() -> str:
    """`TEAMGRAPH_MODEL`, or else a current model of the first provider whose key is set."""
    models = available_models()
    if not models:
        raise DefinitionError(WHAT_TO_SET)
    return models[0]


class DefaultModel(Model):
    """The model of an agent that has none, looked up when it is first needed.

    It is the one that `TEAMGRAPH_MODEL` names, or else a current model of the first provider whose
    key is set. A team that has it can be loaded, drawn and saved with no key set, and its file
    names no model.
    """

    @cached_property
    def _chosen(self) -> Model:
        name = default_model()
        try:
            return resolve_model(name)
        except DefinitionError as error:
            raise DefinitionError(f"{error} Check TEAMGRAPH_MODEL.") from error

    def find(self) -> Model | None:
        """The model that it stands for, or `None` while the environment names none."""
        if "_chosen" in vars(self) or available_models():
            return self._chosen
        return None

    @property
    def name(self) -> str:  # type: ignore[override]
        model = self.find()
        if model:
            return model.name
        return "the default model"

    @property
    def local(self) -> bool:  # type: ignore[override]
        model = self.find()
        return model is not None and model.local

    @property
    def fires_callbacks(self) -> bool:  # type: ignore[override]
        model = self.find()
        return model is not None and model.fires_callbacks

    @property
    def context_window(self) -> int:
        model = self.find()
        if model:
            return model.context_window
        return DEFAULT_WINDOW

    @context_window.setter
    def context_window(self, tokens: int) -> None:
        self._chosen.context_window = tokens

    async def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        model = self.find()
        if model is None:
            raise ModelError(f"There is no model. {WHAT_TO_SET}")
        return await model.complete(request, listener)

    async def prepare(self) -> None:
        model = self.find()
        if model:
            await model.prepare()

    def settings(self) -> Json:
        return self._chosen.settings()

    def has_price(self) -> bool:
        model = self.find()
        return model is None or model.has_price()

    def accepts(self, media_type: str, *, by_url: bool = False) -> bool:
        model = self.find()
        return model is None or model.accepts(media_type, by_url=by_url)
