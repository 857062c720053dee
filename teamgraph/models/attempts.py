"""The attempts at one reply, each in a form that the server has not yet refused."""

from __future__ import annotations

import re
from collections.abc import Callable, Set
from dataclasses import replace

from teamgraph.errors import ModelError, RequestRefused
from teamgraph.models.api import Api
from teamgraph.models.base import Listener, Reply, Request
from teamgraph.models.failures import BadReply
from teamgraph.models.lazy import TRANSPORT
from teamgraph.models.messages import without_echo
from teamgraph.models.ollama import OllamaWindow
from teamgraph.models.providers import Endpoint
from teamgraph.models.reply_builder import ReplyBuilder
from teamgraph.models.server_model import ServerModel
from teamgraph.state.values import clip, to_bytes

# Parts of a request that we can do without, and how a server names each when it refuses it.
OPTIONAL = {
    "stream_options": re.compile(r"stream_options|include_usage"),
    "max_tokens": re.compile(r"max_completion_tokens"),
    "schema": re.compile(r"response_format|json[_ ]schema|text\.format", re.IGNORECASE),
    "summary": re.compile(r"reasoning[. ]summar"),
    "include": re.compile(r"\binclude\b|Encrypted content is not supported"),
    "echo": re.compile(r"reasoning_(content|details)|extra_content|['\".]reasoning['\"]"),
}
UNSUPPORTED = re.compile(
    r"unsupported|unknown|unrecognized|unexpected|unavailable|invalid (json )?schema"
    r"|not (support|permitted|allowed)|must be verified",
    re.IGNORECASE,
)
# Reasoning from earlier in this conversation, which another key or region cannot read.
STALE_REASONING = re.compile(
    r"encrypted[_ ]content|reasoning['\"]? item|of type ['\"]reasoning|\brs_\w+|input\[\d+\]\.id"
    r"|thought[_ ]signature|signature\W+in\W+thinking",
    re.IGNORECASE,
)
FOR_ONE_REQUEST = {"schema", "earlier_reasoning"}
TRY_AGAIN = "The server could not use your last reply. Reply again, and avoid this error: {error}"

_refused: dict[tuple[str, str], frozenset[str]] = {}  # by address and model id


def refused_parts(model: ServerModel) -> frozenset[str]:
    """The optional parts, and the APIs, that this model's server is known to refuse."""
    return _refused.get((model.address(), model.id), frozenset())


class Attempts:
    """One request, with what its earlier attempts have shown of the server."""

    def __init__(
        self,
        model: ServerModel,
        request: Request,
        listener: Listener | None,
        usable_apis: Callable[[Set[str]], list[Api]],
        ollama: OllamaWindow | None,
    ) -> None:
        self._usable_apis = usable_apis
        self._ollama = ollama
        self.builders: list[ReplyBuilder] = []
        """One for each request that was sent, since a failed one may be charged for too."""
        self._model = model
        self._request = request
        self._listener = listener
        self._without: frozenset[str] = frozenset()
        self._correction = ""

    async def attempt(self) -> Reply:
        """Ask for the reply. If an optional part is refused, go without it from then on."""
        model = self._model
        self._without |= refused_parts(model)
        while True:
            api = self._choose_api()
            endpoint = model.endpoint(api.path)
            try:
                reply = await self._send(api, endpoint)
            except BadReply as error:
                self._correction = TRY_AGAIN.format(error=clip(endpoint.redact(str(error)), 1000))
                raise
            except ModelError as error:
                parts = self._parts_refused_by(error, api)
                if parts <= self._without:
                    raise
                self._without |= parts
            else:
                if self._without:
                    _refused[model.address(), model.id] = self._without - FOR_ONE_REQUEST
                return reply

    def _choose_api(self) -> Api:
        usual, *others = self._usable_apis(self._without)
        if others and not usual.accepts_files_of(self._request):
            return next((api for api in others if api.accepts_files_of(self._request)), usual)
        return usual

    def _parts_refused_by(self, error: ModelError, api: Api) -> set[str]:
        text = str(error)
        if not text.startswith(("HTTP 400", "HTTP 404", "HTTP 422")):
            return set()
        remaining = self._usable_apis(self._without | {api.name})
        if api.wrong_api.search(text) and any(other.name != api.name for other in remaining):
            return {api.name}
        parts = set()
        if isinstance(error, RequestRefused) and UNSUPPORTED.search(text):
            parts = {part for part, words in OPTIONAL.items() if words.search(text)}
        if parts <= self._without and STALE_REASONING.search(text) and not self._request.plain:
            parts = {"earlier_reasoning"}
        return parts

    def _request_to_send(self) -> Request:
        request = self._request
        if "schema" in self._without:
            request = replace(request, schema=None)
        if self._correction:
            correction = {"role": "user", "content": self._correction}
            request = replace(request, messages=[*request.messages, correction])
        if request.plain:
            return request
        return _without_stale_reasoning(request, "earlier_reasoning" in self._without)

    async def _send(self, api: Api, endpoint: Endpoint) -> Reply:
        model, request = self._model, self._request_to_send()
        body = api.body(request, self._listener is not None, self._without)
        if model.temperature is not None:
            body["temperature"] = model.temperature
        body |= model.extra_body or {}
        ollama = self._ollama
        verified = ollama is not None and await ollama.check_request(request)

        builder = ReplyBuilder(self._listener)
        self.builders.append(builder)
        reader = api.reader(builder, trusts_cost=model.provider.name == "openrouter")
        feed = reader.feed if self._listener else None
        transport = await TRANSPORT.get()
        try:
            reader.finish(await transport.post(endpoint, to_bytes(body), feed))
            reply = builder.finish(request)
            if ollama:
                await ollama.check_reply(request, reply, verified)
        except ModelError:
            builder.withdraw()
            raise
        if "earlier_reasoning" in self._without:
            builder.echo["earlier_refused"] = True
        if builder.echo and model.echo_reasoning:
            reply.echo = {"by": [model.name, api.name]} | builder.echo
        return reply


def _without_stale_reasoning(request: Request, all_is_stale: bool) -> Request:
    """Leave out reasoning that was refused. The reply that followed a refusal says so."""
    messages = request.messages
    stale = 0
    for index, message in enumerate(messages):
        echo = message.get("echo") or {}
        if echo.get("earlier_refused"):
            stale = index
    if all_is_stale:
        stale = len(messages)
    if not stale:
        return request
    bare = [without_echo(message) for message in messages[:stale]]
    return replace(request, messages=[*bare, *messages[stale:]])
