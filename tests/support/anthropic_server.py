"""A strict imitation of Anthropic's Messages API on loopback, scripted as `ModelServer` is.

    with AnthropicServer() as server:
        claude = server.model("a", [call("lookup", key="a"), "Done."])

`server.model` returns a `ChatAnthropic` in a `LangChainModel`, with no retries unless asked.
Under `server.environment`, `"anthropic:ID"` reaches the same script.

Every model behaves as Claude does from 5.5 on: each reply starts with a thinking block, which is
bound to all that came before it. Input is billed through a prompt cache, unless the script gives
a reply's usage; `server.cache_writes` counts the tokens written. A model with no script is a 404,
and a body above `server.largest_request` bytes is a 413. Any other request that the API would
refuse gets its 400 and joins `server.violations`.
"""

import json
from urllib.parse import urlsplit

from support import anthropic_wire
from support.anthropic_prompts import Cache, Part, Signer, breakpoints, parts_of
from support.model_server import ModelServer, Raw, Received
from support.model_wire import BROKEN_ARGUMENTS

from teamgraph.errors import ContextOverflow, ModelError
from teamgraph.models import LangChainModel
from teamgraph.models.tokens import request_tokens
from teamgraph.testing.script import Script

KEY = "sk-ant-test-key"
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    529: "overloaded_error",
}


def error(status, message, headers=None):
    """An error response, for a script."""
    body = {"type": "error", "error": {"type": ERROR_TYPES[status], "message": message}}
    return Raw(body, status, headers)


def message(request, *blocks, stop="end_turn", **usage):
    """A response with exactly these blocks, for a script's function."""
    usage = {"input_tokens": 100, "output_tokens": 20} | usage
    return Raw(anthropic_wire.write(request.body, list(blocks), stop, usage))


class AnthropicServer(ModelServer):
    def __init__(self):
        super().__init__()
        self.url = self.url.removesuffix("/v1")
        self.environment = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY}
        self.largest_request = 32_000_000
        self.cache_writes = 0
        self._cache = Cache()

        class Handler(self._http.RequestHandlerClass):
            def do_GET(handler):
                listing = json.dumps(self._listing(urlsplit(handler.path).path)).encode()
                handler.send_response(200)
                handler.send_header("Content-Type", "application/json")
                handler.send_header("Content-Length", str(len(listing)))
                handler.end_headers()
                handler.wfile.write(listing)

        self._http.RequestHandlerClass = Handler

    def model(self, id, replies, *, window=None, **settings):
        self._models[id] = Script(id, replies), window
        options = {name: settings.pop(name) for name in {"max_tokens", "temperature"} & {*settings}}
        return LangChainModel(self.chat(id, **options), **{"max_retries": 0} | settings)

    def chat(self, id, **options):
        """LangChain's own client for a model of this server."""
        from langchain_anthropic import ChatAnthropic

        if not id.startswith("claude-"):
            options = {"profile": {"structured_output": True}} | options
        return ChatAnthropic(model=id, base_url=self.url, api_key=KEY, **options)

    def _listing(self, path):
        assert path == "/v1/models"
        return {"data": [{"type": "model", "id": id} for id in self._models], "has_more": False}

    def _respond(self, path, body, headers):
        if headers.get("x-api-key") != KEY and headers.get("authorization") != f"Bearer {KEY}":
            return error(401, "invalid x-api-key")
        if int(headers["content-length"]) > self.largest_request:
            return error(413, "Request exceeds the maximum allowed number of bytes.")
        if body["model"] not in self._models:
            return error(404, f"model: {body['model']}")
        try:
            anthropic_wire.require(path == "/v1/messages", f"There is no {path}")
            fields = anthropic_wire.read(body)
            request = Received(**fields, model=body["model"], body=body, headers=headers)
            self.requests.append(request)
            self._check(request)
            return self._answer(request)
        except Raw as raw:
            return raw
        except ContextOverflow as overflow:
            sizes = f"{request_tokens(request)} tokens > {overflow.window} maximum"
            return error(400, f"prompt is too long: {sizes}")
        except ModelError as failure:
            return error(500, str(failure))
        except Exception as invalid:
            self.violations.append(f"{body['model']}: {invalid!r}")
            return error(400, str(invalid))

    def _answer(self, request):
        parts = parts_of(request.body)
        breakpoints(request.body, parts)
        signer = Signer(parts)
        reply = self._reply_to(request)

        blocks = []

        def add(block):
            signer.add(Part("reply", block, "assistant"))
            blocks.append(block)

        add(signer.thinking(reply.reasoning))
        if reply.text:
            add({"type": "text", "text": reply.text})
        for index, call in enumerate(reply.calls):
            if index and reply.reasoning:  # Claude may also think between its calls
                add(signer.thinking(""))
            arguments = call.arguments
            if arguments is None:  # only a stream can hold JSON that is broken
                arguments = BROKEN_ARGUMENTS if request.body.get("stream") else {}
            add({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
        stop = "tool_use" if reply.calls else "end_turn"
        usage = self._bill(request, parts, reply.usage)
        return Raw(
            anthropic_wire.write(
                request.body, blocks, "max_tokens" if reply.truncated else stop, usage
            )
        )

    def _bill(self, request, parts, usage):
        read, written = usage.cached_tokens, 0
        if not read and usage.input_tokens == request_tokens(request):
            with self._lock:
                read, written = self._cache.use(request.body, parts, usage.input_tokens)
                self.usage.cached_tokens += read
                self.cache_writes += written
        return {
            "input_tokens": usage.input_tokens - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "cache_creation": {
                "ephemeral_5m_input_tokens": written,
                "ephemeral_1h_input_tokens": 0,
            },
            "output_tokens": usage.output_tokens,
        }
