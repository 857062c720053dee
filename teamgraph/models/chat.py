"""OpenAI's Chat Completions API, and the many servers that copy it."""

import re
from collections.abc import Set

from teamgraph.models.api import Api
from teamgraph.models.base import Request
from teamgraph.models.compatible import CompatibleModel
from teamgraph.models.messages import (
    AUDIO_FORMATS,
    Attachment,
    can_send,
    content_parts,
    in_order_for,
    schema_format,
    without_echo,
)
from teamgraph.models.reader import Reader, as_text
from teamgraph.models.reply_builder import CallBuilder, ReplyBuilder
from teamgraph.models.wire import parse_json
from teamgraph.state.values import Json

REASONING_FIELDS = ("reasoning_content", "reasoning")


class ChatReader(Reader):
    def __init__(self, builder: ReplyBuilder, *, trusts_cost: bool) -> None:
        super().__init__(builder, trusts_cost=trusts_cost)
        self._open_calls: dict[int | None, CallBuilder] = {}  # by index in the stream
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[Json] = []

    def read_whole(self, body: Json) -> None:
        self._read_usage(body)
        choice = body["choices"][0]
        self.check(choice)
        self._read_message(choice["message"], whole=True)
        self.builder.end(choice.get("finish_reason"))

    def read_event(self, event: Json) -> None:
        has_usage = event.get("usage") or "x_groq" in event
        may_be_error = "error" in event or "choices" not in event
        if has_usage or may_be_error:
            self._read_usage(event)
        choices = event.get("choices")
        if not choices:
            return
        self.started = True
        choice = choices[0]
        delta = choice.get("delta")
        if delta:
            text = delta.get("content")
            if len(delta) == 1 and type(text) is str:  # nearly every event
                if text:
                    self.builder.add_text(text)
            else:
                self._read_message(delta, whole=False)
        reason = choice.get("finish_reason")
        if reason:
            self.check(choice)
            self.builder.end(reason)

    def finish(self, body: bytes) -> None:
        super().finish(body)
        fields: Json = {name: "".join(pieces) for name, pieces in self._reasoning.items()}
        if self._details:
            fields["reasoning_details"] = self._details
        if fields:
            self.builder.echo["message"] = fields
        extras = [call.extra for call in self.builder.calls]
        if any(extras):
            self.builder.echo["calls"] = extras

    def _read_usage(self, body: Json) -> None:
        usage = body.get("usage") or (body.get("x_groq") or {}).get("usage")
        if usage:
            self.count(usage, "prompt_tokens", "completion_tokens")
        self.check(body)

    def _read_message(self, message: Json, *, whole: bool) -> None:
        self._read_reasoning(message, whole)
        content = message.get("content") or []
        parts: list[Json] = [{"text": content}] if isinstance(content, str) else content
        for part in parts:
            for thought in part.get("thinking", ()):  # Mistral
                self.builder.add_reasoning(as_text(thought.get("text")))
            text = as_text(part.get("text"))
            if text:
                self.builder.add_text(text)
        self.builder.refusal += message.get("refusal") or ""
        for piece in message.get("tool_calls") or ():
            self._read_call(piece, whole)

    def _read_reasoning(self, message: Json, whole: bool) -> None:
        shown = ""
        for name in REASONING_FIELDS:
            # DeepSeek wants its field back even when it is empty.
            text = message.get(name)
            if isinstance(text, str) and (text or name == "reasoning_content"):
                self._reasoning.setdefault(name, []).append(text)
                shown = shown or text
        for detail in message.get("reasoning_details") or ():
            field = "summary" if detail.get("type") == "reasoning.summary" else "text"
            shown = shown or as_text(detail.get(field))
            if whole or not self._continues_last_detail(detail, field):
                self._details.append(detail)
                continue
            last = self._details[-1]
            joined = as_text(last[field]) + as_text(detail.get(field))
            last |= {key: value for key, value in detail.items() if value} | {field: joined}
        self.builder.add_reasoning(shown)

    def _continues_last_detail(self, detail: Json, field: str) -> bool:
        if not self._details:
            return False
        last = self._details[-1]
        is_same_block = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        return is_same_block and field in last and not last.get("signature")

    def _read_call(self, piece: Json, whole: bool) -> None:
        function = piece.get("function") or {}
        id, name = as_text(piece.get("id")), as_text(function.get("name"))
        arguments = as_text(function.get("arguments"))
        index = piece.get("index")
        call = None if whole else self._continued_call(index, id, name, arguments)
        if call is None:
            call = CallBuilder()
            self.builder.calls.append(call)
        self._open_calls[index] = self._open_calls[None] = call
        call.id, call.name = call.id or id, call.name or name
        call.arguments.append(arguments)
        call.extra = piece.get("extra_content") or call.extra

    def _continued_call(
        self, index: int | None, id: str, name: str, arguments: str
    ) -> CallBuilder | None:
        """The call that a streamed piece adds to. Neither indexes nor ids can be trusted alone."""
        call = self._open_calls.get(index)
        if not name:
            owner = next((c for c in reversed(self.builder.calls) if id and c.id == id), None)
            if call and (call.id == id or not owner):
                return call
            return owner
        if call is None or not call.name:
            return call
        if (id and id != call.id) or name != call.name:
            return None
        starts_anew = arguments.lstrip().startswith("{") or (not id and not arguments)
        if starts_anew and parse_json("".join(call.arguments)) is not None:
            return None
        return call


def _for_gemini(message: Json) -> Json:
    calls = message.get("tool_calls")
    if not calls:
        return message
    unsigned = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    return message | {"tool_calls": [{"extra_content": unsigned} | calls[0], *calls[1:]]}


def _for_deepseek(message: Json) -> Json:
    return {"reasoning_content": ""} | message


# These refuse a history without their own reasoning, as is that of a model they take over from.
PLACEHOLDERS = {"gemini": _for_gemini, "deepseek": _for_deepseek}


class ChatApi(Api):
    name = "chat"
    path = "/chat/completions"
    reader = ChatReader
    wrong_api = re.compile(
        r"/responses\b|responses (api|endpoint)|not accessible via the /chat", re.IGNORECASE
    )

    def accepts(self, media_type: str, *, by_url: bool = False) -> bool:
        kinds = self.model.media_kinds()
        if self.model.media is None and self.model.is_at_openai():
            kinds = ("audio",) if "audio" in self.model.id else ("image", "pdf")
        linked = {"openrouter": ("image", "video", "pdf"), "ollama": ()}
        return can_send(
            media_type, by_url, kinds, linked.get(self.model.provider.name, ("image", "video"))
        )

    def body(self, request: Request, stream: bool, without: Set[str]) -> Json:
        messages = in_order_for(self.model.id, request.messages)
        if not request.plain:
            messages = [self._message(message, request, without) for message in messages]
        fill_in = PLACEHOLDERS.get(self.model.provider.name)
        if fill_in and "echo" not in without:
            for index, message in enumerate(messages):
                if message["role"] == "assistant":
                    messages[index] = fill_in(message)
        body: Json = {"model": self.model.id, "messages": messages}
        body |= self._tool_fields(request)
        if request.schema:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": schema_format(request.schema),
            }
        if stream:
            body["stream"] = True
            if "stream_options" not in without:
                body["stream_options"] = {"include_usage": True}
        if self.model.max_tokens:
            if "max_tokens" in without or self.model.is_at_openai():
                body["max_completion_tokens"] = self.model.max_tokens
            else:
                body["max_tokens"] = self.model.max_tokens
        if self.model.reasoning_effort:
            body["reasoning_effort"] = self.model.reasoning_effort
        return body

    def _message(self, message: Json, request: Request, without: Set[str]) -> Json:
        parts = message.get("content")
        if isinstance(parts, list):
            return message | {"content": content_parts(parts, request, self.accepts, _file_part)}
        if "echo" not in message:
            return message
        echo = self._echo_of(message, without)
        sent: Json = without_echo(message)
        if "calls" in echo and "tool_calls" in sent:
            calls = sent["tool_calls"] = list(sent["tool_calls"])
            for index, extra in enumerate(echo["calls"][: len(calls)]):
                if extra:
                    calls[index] = calls[index] | {"extra_content": extra}
        sent |= echo.get("message", {})
        return sent


class OpenAIChat(CompatibleModel):
    """A model behind the Chat Completions API, at OpenAI or any compatible server.

    Keys and addresses that are not given are read from the environment at each request.

    Args:
        id: The model's id at its provider.
        provider: Whose key, address and prices apply. By default the owner of `base_url`, or else
            `"openai"`.
        base_url: By default, the provider's. It may have a query, such as Azure's `api-version`.
        api_key: By default, the provider's variable, which is sent only to the provider's own
            address.
        api_key_env: The name of the variable that holds the key.
        local: Whether it costs no cloud tokens. By default the provider decides.
        context_window: In tokens. By default from Ollama or genai-prices, or else 128,000. A server
            that states a smaller window in an error is believed.
        price: A `Price`, or `(input, output)`, in US dollars for a million tokens. By default from
            genai-prices.
        max_retries: Further attempts after a failure that may pass. Waiting for a rate limit uses
            none, but 0 turns that off too.
        timeout: Seconds for the whole reply, with every retry and wait: by default, 600.
        temperature: By default it is not sent.
        max_tokens: A cap on each reply, sent under the name that the API uses. By default it is not
            sent.
        reasoning_effort: Such as `"low"`. By default it is not sent. With it, the Responses API is
            also asked for a summary of the reasoning.
        echo_reasoning: Whether a model's reasoning goes back to it with its own messages.
        tool_calls: `"schema"` is for a model that cannot call tools, and holds its reply to a
            schema of the calls instead.
        media: Which of `"image"`, `"audio"`, `"video"` and `"pdf"` it takes. By default the
            provider decides. It is told the name of any other file. Small text files always go,
            inside the message.
        headers: Added to each request.
        extra_body: Added to each request's JSON.

    Examples:
        >>> from teamgraph.models import OpenAIChat
        >>> OpenAIChat("qwen3", base_url="http://localhost:8080/v1", local=True).settings()["model"]
        'openai:qwen3'
    """

    api = "chat"

    def usable_apis(self, refused: Set[str]) -> list[Api]:
        return [ChatApi(self)]


def _file_part(file: Attachment) -> Json:
    if file.kind == "audio":
        audio = {"data": file.base64, "format": AUDIO_FORMATS[file.media_type]}
        return {"type": "input_audio", "input_audio": audio}
    if file.kind == "pdf":
        return {"type": "file", "file": {"filename": file.name, "file_data": file.source}}
    return {"type": f"{file.kind}_url", f"{file.kind}_url": {"url": file.source}}
