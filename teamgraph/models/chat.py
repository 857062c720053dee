"""OpenAI's Chat Completions API, and the many servers that copy it."""

import re
from collections.abc import Set

from teamgraph.models.api import Api
from teamgraph.models.base import Request
from teamgraph.models.compatible import CompatibleModel
from teamgraph.models.draft import Draft, DraftCall
from teamgraph.models.messages import (
    AUDIO_FORMATS,
    Attachment,
    alternating,
    can_send,
    content_parts,
    schema_format,
)
from teamgraph.models.reader import Reader, as_text
from teamgraph.models.wire import parse_json
from teamgraph.state.values import Json

REASONING_FIELDS = ("reasoning_content", "reasoning")


class ChatReader(Reader):
    def __init__(self, draft: Draft, *, bills: bool) -> None:
        super().__init__(draft, bills=bills)
        self._open_calls: dict[int | None, DraftCall] = {}  # by index in the stream
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[Json] = []

    def read_whole(self, body: Json) -> None:
        self._read_usage(body)
        choice = body["choices"][0]
        self.check(choice)
        self._read_message(choice["message"], whole=True)
        self.draft.end(choice.get("finish_reason"))

    def read_event(self, event: Json) -> None:
        if event.get("usage") or "error" in event or "x_groq" in event or "choices" not in event:
            self._read_usage(event)
        if not (choices := event.get("choices")):
            return
        self.started = True
        choice = choices[0]
        if delta := choice.get("delta"):
            if len(delta) == 1 and type(text := delta.get("content")) is str:  # nearly every event
                if text:
                    self.draft.add_text(text)
            else:
                self._read_message(delta, whole=False)
        if reason := choice.get("finish_reason"):
            self.check(choice)
            self.draft.end(reason)

    def finish(self, body: bytes) -> None:
        super().finish(body)
        fields: Json = {name: "".join(pieces) for name, pieces in self._reasoning.items()}
        if self._details:
            fields["reasoning_details"] = self._details
        if fields:
            self.draft.echo["message"] = fields
        if any(extras := [call.extra for call in self.draft.calls]):
            self.draft.echo["calls"] = extras

    def _read_usage(self, body: Json) -> None:
        if usage := body.get("usage") or (body.get("x_groq") or {}).get("usage"):
            self.count(usage, "prompt_tokens", "completion_tokens")
        self.check(body)

    def _read_message(self, message: Json, *, whole: bool) -> None:
        self._read_reasoning(message, whole)
        content = message.get("content") or []
        parts: list[Json] = [{"text": content}] if isinstance(content, str) else content
        for part in parts:
            for thought in part.get("thinking", ()):  # Mistral
                self.draft.add_reasoning(as_text(thought.get("text")))
            if text := as_text(part.get("text")):
                self.draft.add_text(text)
        self.draft.refusal += message.get("refusal") or ""
        for piece in message.get("tool_calls") or ():
            self._read_call(piece, whole)

    def _read_reasoning(self, message: Json, whole: bool) -> None:
        shown = ""
        for name in REASONING_FIELDS:
            # DeepSeek wants its field back even when it is empty.
            if isinstance(text := message.get(name), str) and (text or name == "reasoning_content"):
                self._reasoning.setdefault(name, []).append(text)
                shown = shown or text
        for detail in message.get("reasoning_details") or ():
            field = "summary" if detail.get("type") == "reasoning.summary" else "text"
            shown = shown or as_text(detail.get(field))
            last = self._details[-1] if self._details and not whole else {}
            continues = all(last.get(key) == detail.get(key) for key in ("type", "index"))
            if continues and field in last and not last.get("signature"):
                joined = as_text(last[field]) + as_text(detail.get(field))
                last |= {key: value for key, value in detail.items() if value} | {field: joined}
            else:
                self._details.append(detail)
        self.draft.add_reasoning(shown)

    def _read_call(self, piece: Json, whole: bool) -> None:
        function = piece.get("function") or {}
        id, name = as_text(piece.get("id")), as_text(function.get("name"))
        arguments = as_text(function.get("arguments"))
        index = piece.get("index")
        call = None if whole else self._continued_call(index, id, name, arguments)
        if call is None:
            self.draft.calls.append(call := DraftCall())
        self._open_calls[index] = self._open_calls[None] = call
        call.id, call.name = call.id or id, call.name or name
        call.arguments.append(arguments)
        call.extra = piece.get("extra_content") or call.extra

    def _continued_call(
        self, index: int | None, id: str, name: str, arguments: str
    ) -> DraftCall | None:
        """The call that a streamed piece adds to. Neither indexes nor ids can be trusted alone."""
        call = self._open_calls.get(index)
        if not name:
            owner = next((c for c in reversed(self.draft.calls) if id and c.id == id), None)
            return call if call and (call.id == id or not owner) else owner
        if call is None or not call.name:
            return call
        if (id and id != call.id) or name != call.name:
            return None
        starts_anew = arguments.lstrip().startswith("{") or (not id and not arguments)
        return None if starts_anew and parse_json("".join(call.arguments)) is not None else call


def _for_gemini(message: Json) -> Json:
    if not (calls := message.get("tool_calls")):
        return message
    unsigned = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    return message | {"tool_calls": [{"extra_content": unsigned} | calls[0], *calls[1:]]}


def _for_deepseek(message: Json) -> Json:
    return {"reasoning_content": ""} | message


# These refuse a history without their own reasoning, as is that of a model they take over from.
STAND_INS = {"gemini": _for_gemini, "deepseek": _for_deepseek}


class ChatApi(Api):
    name = "chat"
    path = "/chat/completions"
    reader = ChatReader
    wrong_api = re.compile(
        r"/responses\b|responses (api|endpoint)|not accessible via the /chat", re.IGNORECASE
    )

    def accepts(self, media_type: str, *, by_url: bool = False) -> bool:
        kinds = self.model.provider.media if self.model.media is None else self.model.media
        if self.model.media is None and self.model.is_at_openai():
            kinds = ("audio",) if "audio" in self.model.id else ("image", "pdf")
        linked = {"openrouter": ("image", "video", "pdf"), "ollama": ()}
        return can_send(
            media_type, by_url, kinds, linked.get(self.model.provider.name, ("image", "video"))
        )

    def body(self, request: Request, stream: bool, without: Set[str]) -> Json:
        messages = alternating(request.messages)
        if not request.plain:
            messages = [self._message(message, request, without) for message in messages]
        if (fill_in := STAND_INS.get(self.model.provider.name)) and "echo" not in without:
            messages = [fill_in(m) if m["role"] == "assistant" else m for m in messages]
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
            renamed = "max_tokens" in without or self.model.is_at_openai()
            body["max_completion_tokens" if renamed else "max_tokens"] = self.model.max_tokens
        if self.model.reasoning_effort:
            body["reasoning_effort"] = self.model.reasoning_effort
        return body

    def _message(self, message: Json, request: Request, without: Set[str]) -> Json:
        if isinstance(parts := message.get("content"), list):
            return message | {"content": content_parts(parts, request, self.accepts, _file_part)}
        if "echo" not in message:
            return message
        echo = self._echo_of(message, without)
        sent: Json = {key: value for key, value in message.items() if key != "echo"}
        if "calls" in echo and "tool_calls" in sent:
            extras = dict(enumerate(echo["calls"]))
            sent["tool_calls"] = [
                call | {"extra_content": extras[n]} if extras.get(n) else call
                for n, call in enumerate(sent["tool_calls"])
            ]
        sent |= echo.get("message", {})
        return sent


class OpenAIChat(CompatibleModel):
    """A model behind the Chat Completions API, at OpenAI or any compatible server.

    `OpenAIChat("MODEL_ID")`, or `OpenAIChat("qwen3", base_url="http://localhost:8080/v1",
    local=True)`. Keys and addresses that are not given are read from the environment at each
    request. docs/models.md describes each setting.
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
