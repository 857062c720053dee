"""`ModelServer` with the rules and habits of one provider.

`server.model` returns the model that `"provider:id"` names. A request that breaks a rule joins
`server.violations`. A refusal that a client cannot foresee, and should recover from, does not.
"""

import itertools
from unittest import mock

from jsonschema import Draft202012Validator
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from support import model_wire
from support.model_server import ModelServer, Raw, error_response
from support.provider_rules import check_output_format, check_tools

from teamgraph.models import resolve_model
from teamgraph.models.providers import OPENAI
from teamgraph.models.tokens import request_tokens
from teamgraph.testing.script import Script

USE_RESPONSES = (
    "Function tools with reasoning_effort are not supported for {} in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)
COMMON_PARAMETERS = {
    *("model", "messages", "tools", "tool_choice", "response_format", "stream", "stream_options"),
    *("temperature", "top_p", "stop", "max_tokens", "max_completion_tokens", "reasoning_effort"),
}


def _objects(response):
    """The JSON of a whole response, or of each event."""
    return [response] if isinstance(response, dict) else response[:-1]


def _messages_in(response):
    choices = [choice for body in _objects(response) for choice in body["choices"]]
    return [choice.get("message") or choice["delta"] for choice in choices]


def _check_keys(value, known):
    unknown = value.keys() - known
    assert not unknown, f"Unknown parameter: {unknown}."


class ProviderServer(ModelServer):
    provider = ""

    def model(self, id, replies, *, window=None, **settings):
        self._models[id] = Script(id, replies), window
        usual = {"base_url": self.url, "api_key": "test-key", "max_retries": 0}
        return resolve_model({"model": f"{self.provider}:{id}"} | usual | settings)

    def _respond(self, path, body, headers):
        if body["model"] not in self._models:
            return self._unknown_model(body["model"])
        return super()._respond(path, body, headers)

    def _unknown_model(self, id):
        message = f"The model `{id}` does not exist or you do not have access to it."
        return error_response(404, message, "model_not_found")

    def _check(self, request):
        super()._check(request)
        check_tools([*request.tools, *request.idle_tools])
        if request.schema:
            check_output_format(request.schema)


class OpenAIServer(ProviderServer):
    """OpenAI's two APIs. With `own_address`, this server's address counts as OpenAI's own.

    As at OpenAI, a model whose id starts with `gpt-6` takes no tools on Chat Completions.
    Reasoning that was encrypted before `change_key()` is refused.
    """

    provider = "openai"

    def __init__(self, own_address=True):
        super().__init__()
        self._encrypted = set()
        self._serial = itertools.count()
        self._address = mock.patch.dict(vars(OPENAI), {"url": self.url} if own_address else {})

    def __enter__(self):
        self._address.start()
        return self

    def __exit__(self, *_):
        self._address.stop()
        super().__exit__()

    def change_key(self):
        self._encrypted.clear()

    def _check(self, request):
        super()._check(request)
        if "input" in request.body:
            self._check_responses(request.body)
        else:
            self._check_chat(request.body)

    def _check_chat(self, body):
        _check_keys(body, CompletionCreateParamsStreaming.__annotations__.keys())
        if "tools" in body and body["model"].startswith("gpt-6"):
            raise error_response(400, USE_RESPONSES.format(body["model"]))
        if "max_tokens" in body:
            message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
            raise error_response(400, message, "unsupported_parameter")
        for message in body["messages"]:
            _check_keys(message, model_wire.MESSAGE_KEYS)
            for call in message.get("tool_calls", ()):
                assert len(call["id"]) <= 40, "Invalid tool call id: string too long."

    def _check_responses(self, body):
        _check_keys(body, ResponseCreateParamsStreaming.__annotations__.keys())
        assert body.get("max_output_tokens", 16) >= 16, "max_output_tokens is below the minimum."
        for item, following in itertools.pairwise([*body["input"], {}]):
            assert "id" not in item, "Items are not persisted when `store` is set to false."
            if item.get("type") != "reasoning":
                continue
            assert "summary" in item, "Missing required parameter: 'summary'."
            is_followed = following.get("type") in ("reasoning", "message", "function_call")
            assert is_followed, "Reasoning was provided without its required following item."
            if item["encrypted_content"] not in self._encrypted:
                message = (
                    f"The encrypted content {item['encrypted_content']} could not be verified."
                )
                raise error_response(400, message, "invalid_encrypted_content")

    def _write(self, api, request):
        reply = self._reply_to(request)
        if api is model_wire.Chat:
            reply.reasoning = ""  # this API never shows it
            return Raw(api.write(reply, request.body))
        response = api.write(reply, request.body)
        whole = response[-1]["response"] if isinstance(response, list) else response
        for item in whole["output"]:
            if item["type"] == "reasoning":
                item["encrypted_content"] = f"gAAA{next(self._serial)}"
                self._encrypted.add(item["encrypted_content"])
            elif item["type"] == "message":
                item["phase"] = "commentary" if reply.calls else "final_answer"
        return Raw(response)


class OpenAIChatServer(OpenAIServer):
    provider = "openai-chat"


class GeminiServer(ProviderServer):
    """Gemini's compatible API. It signs a reply's first call, and wants that signature back."""

    provider = "gemini"

    def __init__(self):
        super().__init__()
        self._signatures = {"skip_thought_signature_validator"}

    def _unknown_model(self, id):
        return error_response(404, f"models/{id} is not found for API version v1main")

    def _get(self, path):
        listing = super()._get(path)
        for entry in listing.body["data"]:
            entry["id"] = f"models/{entry['id']}"
        return listing

    def _check(self, request):
        super()._check(request)
        _check_keys(request.body, COMMON_PARAMETERS)
        assert not request.idle_tools, "Function calling with a JSON response is unsupported."
        for message in request.messages:
            if "tool_calls" in message:
                google = message["tool_calls"][0].get("extra_content", {}).get("google", {})
                signature = google.get("thought_signature")
                assert signature in self._signatures, (
                    "Function call is missing a thought_signature."
                )

    def _write(self, api, request):
        reply = self._reply_to(request)
        if reply.reasoning:
            reply.text = f"<thought>{reply.reasoning}</thought>{reply.text}"
            reply.reasoning = ""
        response = api.write(reply, request.body)
        calls = [call for said in _messages_in(response) for call in said.get("tool_calls", ())]
        for call in calls:
            call.pop("index", None)
        if calls:
            signature = f"signed-{calls[0]['id']}"
            self._signatures.add(signature)
            calls[0]["extra_content"] = {"google": {"thought_signature": signature}}
        return Raw(response)


class GroqServer(ProviderServer):
    """Groq checks its model's calls, and refuses a request above `tokens_a_minute`."""

    provider = "groq"
    tokens_a_minute = 250_000

    def _check(self, request):
        super()._check(request)
        _check_keys(request.body, COMMON_PARAMETERS | {"seed"})
        assert not request.idle_tools, "json mode cannot be combined with tool/function calling."
        for message in request.messages:
            _check_keys(message, model_wire.MESSAGE_KEYS | {"reasoning"})
            for call in message.get("tool_calls", ()):
                _check_keys(call, {"id", "type", "function"})
        if request_tokens(request) > self.tokens_a_minute:
            message = (
                f"Request too large for model `{request.model}` on tokens per minute (TPM): Limit "
                f"{self.tokens_a_minute}, Requested {request_tokens(request)}, please reduce your "
                "message size and try again."
            )
            raise error_response(413, message, "rate_limit_exceeded")

    def _write(self, api, request):
        reply = self._reply_to(request)
        schemas = {t["function"]["name"]: t["function"]["parameters"] for t in request.tools}
        for call in reply.calls:
            if not Draft202012Validator(schemas.get(call.name, False)).is_valid(call.arguments):
                message = f"Tool call validation failed: {call.name} did not match request.tools"
                raise error_response(400, message, "tool_use_failed")
        response = api.write(reply, request.body)
        for said in _messages_in(response):
            if "reasoning_content" in said:
                said["reasoning"] = said.pop("reasoning_content")
        return Raw(response)
