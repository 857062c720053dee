"""Ollama on loopback. As the real one does, it shortens a long prompt and still answers.

`server.cut` has the requests that it shortened. Each digit is a token, and so are any four other
characters, so a text of numbers is far longer than its size suggests.
"""

from support.model_server import Raw, error_response
from support.provider_servers import ProviderServer

from teamgraph.state.values import to_json


def _tokens(messages, tools):
    text = "".join(str(message.get("content") or "") for message in messages)
    text += to_json(list(tools))
    digits = sum(character.isdigit() for character in text)
    return digits + (len(text) - digits) // 4 + 4 * len(messages)


class OllamaServer(ProviderServer):
    provider = "ollama"

    def __init__(self, window=4096):
        super().__init__()
        self.window = window
        self.cut = []
        self.trials = []
        self.paths = {"/api/generate", "/api/chat"}
        self._loaded = set()

    def _unknown_model(self, id):
        return error_response(404, f"model '{id}' not found")

    def _get(self, path):
        if path != "/api/ps":
            return super()._get(path)
        names = [id if ":" in id else f"{id}:latest" for id in self._loaded]
        return Raw(
            {"models": [{"name": n, "model": n, "context_length": self.window} for n in names]}
        )

    def _respond(self, path, body, headers):
        if path not in self.paths or body["model"] not in self._models:
            return super()._respond(path, body, headers)
        self._loaded.add(body["model"])
        if path == "/api/generate":
            return Raw({"response": "", "done": True, "done_reason": "load"})
        self.trials.append(body)
        for message in body["messages"]:
            arguments = [call["function"]["arguments"] for call in message.get("tool_calls", ())]
            if not isinstance(message["content"], str) or any(type(a) is str for a in arguments):
                self.violations.append(f"Ollama's own API cannot read {message}.")
        size = _tokens(body["messages"], body.get("tools", ()))
        if size > self.window and not body.get("truncate", True):
            return Raw({"error": "the input length exceeds the context length"}, 400)
        return Raw({"done": True, "prompt_eval_count": min(size, self.window), "eval_count": 1})

    def _write(self, api, request):
        self._loaded.add(request.model)
        kept = list(request.messages)
        if _tokens(kept, request.tools) > self.window:
            self.cut.append(request)
        system = [kept.pop(0)] if kept[0]["role"] == "system" else []
        while len(kept) > 1 and _tokens(system + kept, request.tools) > self.window:
            del kept[0]
        reply = self._reply_to(request)
        reply.usage.input_tokens = min(_tokens(system + kept, request.tools), self.window)
        return Raw(api.write(reply, request.body))
