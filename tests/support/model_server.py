"""A strict OpenAI-compatible server on loopback, for Chat Completions and Responses.

    with ModelServer() as server:
        lead = server.model("lead", [call("delegate", member="a", task="Go"), "Done."])
        member = server.model("a", lambda request: f"{len(request.messages)} messages")
        result = Team("t", [Agent("a", model=member)], model=lead).run("Hello")
        assert result.usage.total_tokens == server.usage.total_tokens

`server.model(id, replies, window=None, api=OpenAIChat, **settings)` scripts a model id and returns
a client for it, with no retries unless asked. A child process reaches the same script with
`OpenAIChat(id, base_url=server.url)`, or with `"openai:ID"` under `server.environment`.

`replies` is what `ScriptedModel` takes. A function gets a `Request` in the shape of Chat
Completions, whichever API was used, on a thread of its own, so it may sleep or block. A scripted
exception is a 500, and a `ContextOverflow`, like a request longer than `window`, is OpenAI's 400
for that. `Raw(body, status, headers)` is sent as it is.

`server.requests` has every request (`.model`, `.messages`, `.tools`, `.schema`, `.body`,
`.headers`), `server.requests_to(id)` those of one model, and `server.usage` what was reported.
An invalid or unscripted request gets a 400 and joins `server.violations`. Leaving the `with`
block fails the test if there are any. provider_servers.py has servers with one provider's rules.
"""

import asyncio
import itertools
import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from support import model_wire

from teamgraph.errors import ContextOverflow, ModelError
from teamgraph.models import OpenAIChat
from teamgraph.models.base import Request
from teamgraph.models.tokens import request_tokens
from teamgraph.state.usage import Usage
from teamgraph.testing import check_messages
from teamgraph.testing.script import Script


@dataclass
class Received(Request):
    model: str = ""
    body: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)  # names in lower case


class Raw(ModelError):
    """A response to send as it is: JSON, text, or a list of server-sent events.

    An event is JSON, or text for the wire, or a function to call at that point. With `cut`, the
    connection drops after the last one.
    """

    def __init__(self, body, status=200, headers=None, *, cut=False):
        super().__init__("raw response")
        self.body, self.status, self.headers, self.cut = body, status, headers or {}, cut


class ModelServer:
    def __init__(self):
        self.requests = []
        self.violations = []
        self.usage = Usage()
        self._models = {}
        self._callers = {}  # call id -> who was given it
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.respond = self._respond
        self._http.get = self._get
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self.environment = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "test-key"}
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        assert not self.violations, "\n".join(self.violations)

    def model(self, id, replies, *, window=None, api=OpenAIChat, **settings):
        self._models[id] = Script(id, replies), window
        return api(id, **{"base_url": self.url, "max_retries": 0} | settings)

    def requests_to(self, id):
        return [request for request in self.requests if request.model == id]

    def _get(self, path):
        if path != "/v1/models":
            return Raw("404 page not found", 404)
        return Raw({"object": "list", "data": [{"id": id} for id in self._models]})

    def _write(self, api, request):
        return Raw(api.write(self._reply_to(request), request.body))

    def use_tls(self, context):
        """From now on. Returns the new address."""
        self._http.socket = context.wrap_socket(self._http.socket, server_side=True)
        return self.url.replace("http:", "https:")

    def _respond(self, path, body, headers):
        if path.startswith("/api/"):  # a client asks whether this is Ollama
            return Raw("404 page not found", 404)
        try:
            api = model_wire.APIS[path]
            request = Received(**api.read(body), model=body["model"], body=body, headers=headers)
            self.requests.append(request)
            self._check(request)
            return self._write(api, request)
        except Raw as raw:
            return raw
        except ContextOverflow as error:
            message = (
                f"This model's maximum context length is {error.window} tokens. However, your "
                f"messages resulted in {request_tokens(request)} tokens. Please reduce the length "
                "of the messages."
            )
            return error_response(400, message, "context_length_exceeded")
        except ModelError as error:
            return error_response(500, str(error))
        except Exception as error:
            self.violations.append(f"{body.get('model')}: {error!r}")
            return error_response(400, repr(error))

    def _check(self, request):
        assert request.model in self._models, "This model has no script."
        check_messages(request.messages)
        for message in request.messages:
            for call in message.get("tool_calls", ()):
                caller = self._callers.get(call["id"], _identity(request))
                assert caller & _identity(request), f"{call} is another agent's tool call."

    def _reply_to(self, request):
        script, window = self._models[request.model]
        if window and request_tokens(request) > window:
            raise ContextOverflow("too long", window=window)
        reply = asyncio.run(script.reply_to(request))
        with self._lock:
            self.usage.add(reply.usage)
            for call in reply.calls:
                if not call.id:
                    call.id = f"call_{self._http.server_port}_{next(self._ids)}"
                    self._callers[call.id] = _identity(request)
        return reply


def _identity(request):
    """An agent may get a new model or a new prompt. With both new, it is someone else."""
    return {request.model, str(request.messages[0]["content"])}


def error_response(status, message, code=None):
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return Raw({"error": {"message": message, "type": kind, "param": None, "code": code}}, status)


class _Server(ThreadingHTTPServer):
    request_queue_size = 2048


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # tests cancel and kill their clients
            super().handle()

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionError
        headers = {name.lower(): value for name, value in self.headers.items()}
        self._send_raw(self.server.respond(urlsplit(self.path).path, json.loads(data), headers))

    def do_GET(self):
        self._send_raw(self.server.get(urlsplit(self.path).path))

    def _send_raw(self, raw):
        kind = {dict: "application/json", list: "text/event-stream"}.get(
            type(raw.body), "text/html"
        )
        self.send_response(raw.status)
        for name, value in ({"Content-Type": kind} | raw.headers).items():
            self.send_header(name, value)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if isinstance(raw.body, list):
            for event in raw.body:
                self._send_event(event)
        else:
            self._send(json.dumps(raw.body) if isinstance(raw.body, dict) else raw.body)
        if raw.cut:
            raise ConnectionError
        self.wfile.write(b"0\r\n\r\n")

    def _send_event(self, event):
        if callable(event):
            event()
        elif isinstance(event, dict):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self._send(f"{name}data: {json.dumps(event)}\n\n")
        else:
            self._send(event)

    def _send(self, piece):
        if data := piece.encode() if isinstance(piece, str) else piece:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass
