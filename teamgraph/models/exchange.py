"""The attempts at one reply, each in a form that the server has not yet refused."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from teamgraph.errors import ModelError, RequestRefused
from teamgraph.models.api import Api
from teamgraph.models.base import Listener, Reply, Request
from teamgraph.models.draft import Draft
from teamgraph.models.failures import BadReply
from teamgraph.models.loading import TRANSPORT
from teamgraph.models.providers import Endpoint
from teamgraph.state.values import clip, to_bytes

if TYPE_CHECKING:
    from teamgraph.models.compatible import CompatibleModel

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


def refused_parts(model: CompatibleModel) -> frozenset[str]:
    """The optional parts, and the APIs, that this model's server is known to refuse."""
    return _refused.get((model.address(), model.id), frozenset())


class Exchange:
    def __init__(self, model: CompatibleModel, request: Request, listener: Listener | None) -> None:
        self.drafts: list[Draft] = []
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
        usual, *others = self._model.usable_apis(self._without)
        if others and not usual.accepts_files_of(self._request):
            return next((api for api in others if api.accepts_files_of(self._request)), usual)
        return usual

    def _parts_refused_by(self, error: ModelError, api: Api) -> set[str]:
        said = str(error)
        if not said.startswith(("HTTP 400", "HTTP 404", "HTTP 422")):
            return set()
        remaining = self._model.usable_apis(self._without | {api.name})
        if api.wrong_api.search(said) and any(other.name != api.name for other in remaining):
            return {api.name}
        parts = set()
        if isinstance(error, RequestRefused) and UNSUPPORTED.search(said):
            parts = {part for part, words in OPTIONAL.items() if words.search(said)}
        if parts <= self._without and STALE_REASONING.search(said) and not self._request.plain:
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
        ollama = model.ollama()
        verified = ollama is not None and await ollama.check_request(request)

        draft = Draft(self._listener)
        self.drafts.append(draft)
        reader = api.reader(draft, bills=model.provider.name == "openrouter")
        feed = reader.feed if self._listener else None
        transport = await TRANSPORT.get()
        try:
            reader.finish(await transport.post(endpoint, to_bytes(body), feed))
            reply = draft.finish(request)
            if ollama:
                await ollama.check_reply(request, reply, verified)
        except ModelError:
            draft.withdraw()
            raise
        if "earlier_reasoning" in self._without:
            draft.echo["earlier_refused"] = True
        if draft.echo and model.echo_reasoning:
            reply.echo = {"by": [model.name, api.name]} | draft.echo
        return reply


def _without_stale_reasoning(request: Request, all_is_stale: bool) -> Request:
    """Leave out reasoning that was refused. The reply that followed a refusal says so."""
    messages = request.messages
    marked = [n for n, m in enumerate(messages) if (m.get("echo") or {}).get("earlier_refused")]
    stale = len(messages) if all_is_stale else max(marked, default=0)
    if not stale:
        return request
    bare = [{key: m[key] for key in m if key != "echo"} for m in messages[:stale]]
    return replace(request, messages=[*bare, *messages[stale:]])
