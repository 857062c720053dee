"""`"openai:ID"`: a model on whichever of OpenAI's two APIs serves it."""

from collections.abc import Set

from teamgraph.models.api import Api
from teamgraph.models.chat import ChatApi
from teamgraph.models.compatible import CompatibleModel
from teamgraph.models.responses import ResponsesApi

CHAT_PARAMETERS = {
    *("audio", "frequency_penalty", "logit_bias", "logprobs", "max_completion_tokens"),
    *("max_tokens", "modalities", "n", "prediction", "presence_penalty", "reasoning_effort"),
    *("response_format", "seed", "stop", "stream_options", "verbosity", "web_search_options"),
}
"""Parameters that Responses refuses."""


class EitherApiModel(CompatibleModel):
    """It starts with Responses at OpenAI and with Chat Completions elsewhere.

    It moves to the other API when the server's refusal says to.
    """

    def usable_apis(self, refused: Set[str]) -> list[Api]:
        at_openai = self.is_at_openai()
        apis: list[Api] = [ChatApi(self), ResponsesApi(self)]
        if at_openai and not self._needs_chat():
            apis.reverse()
        usable = [api for api in apis if api.name not in refused]
        # Only OpenAI is known to have both, so that a file may decide between them.
        if at_openai:
            return usable
        return usable[:1]

    def _needs_chat(self) -> bool:
        is_chat_model = "-audio" in self.id or "-search" in self.id
        return is_chat_model or not CHAT_PARAMETERS.isdisjoint(self.extra_body or ())
