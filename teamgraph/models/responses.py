"""OpenAI's Responses API, used without state: the provider is asked to store nothing."""

import re
from collections.abc import Iterator, Set

from teamgraph.models.api import Api
from teamgraph.models.base import Request
from teamgraph.models.compatible import CompatibleModel
from teamgraph.models.failures import Failure
from teamgraph.models.messages import (
    Attachment,
    alternating,
    can_send,
    content_parts,
    schema_format,
)
from teamgraph.models.reader import Reader, as_text
from teamgraph.models.reply_builder import CallBuilder, ReplyBuilder
from teamgraph.state.values import Json

FILE_KINDS = ("image", "pdf")
LEAST_OUTPUT_TOKENS = 16  # OpenAI refuses a lower cap


class ResponsesReader(Reader):
    def __init__(self, builder: ReplyBuilder, *, trusts_cost: bool) -> None:
        super().__init__(builder, trusts_cost=trusts_cost)
        self._items: list[Json] = []
        self._in_commentary = False
        self._streamed_commentary = False

    def read_event(self, event: Json) -> bool:
        match event.get("type"):
            case "response.output_item.added":
                self._in_commentary = _is_commentary(event.get("item") or {})
                if self._in_commentary:
                    self._streamed_commentary = True
                    self._start_paragraph()
            case "response.reasoning_summary_part.added":
                self._start_paragraph()
            case "response.output_text.delta" if self._in_commentary:
                self.builder.add_reasoning(as_text(event["delta"]))
            case "response.output_text.delta":
                text = as_text(event["delta"])
                if text:
                    self.builder.add_text(text)
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.builder.add_reasoning(as_text(event["delta"]))
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                status = event["type"].removeprefix("response.")
                self.read_whole({"status": status, "output": []} | event["response"])
                return True
            case _:
                self.check(event)
        return False

    def read_whole(self, body: Json) -> None:
        self.count(body.get("usage") or {}, "input_tokens", "output_tokens")
        self.check(body)
        status = body.get("status") or "completed"
        if status not in ("completed", "incomplete"):
            raise Failure(f"The response's status is {status!r}.", transient=True)
        items = body["output"] or self._items
        if any(map(_is_commentary, items)) and not self._streamed_commentary:
            self.builder.start_over()  # the stream gave the phase too late
        streamed_text, streamed_reasoning = self.builder.has_text, self.builder.has_reasoning
        for item in items:
            match item["type"]:
                case "message" if _is_commentary(item):
                    self._read_commentary(item, streamed_reasoning)
                case "message":
                    self._read_message(item, streamed_text)
                case "reasoning":
                    self._read_reasoning(item, streamed_reasoning)
                case "function_call":
                    id, name = as_text(item.get("call_id")), as_text(item["name"])
                    self.builder.calls.append(
                        CallBuilder(id, name, [as_text(item.get("arguments"))])
                    )
        reason = (body.get("incomplete_details") or {}).get("reason")
        self.builder.end(reason)
        self.builder.truncated |= status == "incomplete"

    def _start_paragraph(self) -> None:
        if self.builder.has_reasoning:
            self.builder.add_reasoning("\n\n")

    def _read_commentary(self, item: Json, streamed: bool) -> None:
        """What a model says about its work on the way is shown with its reasoning."""
        text = "".join(as_text(part.get("text")) for part in item.get("content") or ())
        if not text:
            return
        if not streamed:
            self._start_paragraph()
            self.builder.add_reasoning(text)
        kept = {"type": "message", "role": "assistant", "content": text, "phase": "commentary"}
        self.builder.echo.setdefault("items", []).append(kept)

    def _read_message(self, item: Json, streamed: bool) -> None:
        if item.get("phase"):
            self.builder.echo["phase"] = item["phase"]
        for part in item.get("content") or ():
            self.builder.refusal += part.get("refusal") or ""
            text = as_text(part.get("text"))
            if text and not streamed:
                self.builder.add_text(text)

    def _read_reasoning(self, item: Json, streamed: bool) -> None:
        if not streamed:
            parts = item.get("summary") or item.get("content") or ()
            for part in parts:
                self._start_paragraph()
                self.builder.add_reasoning(as_text(part["text"]))
        if item.get("encrypted_content") or item.get("content"):  # else it names stored state
            kept = {
                key: value for key, value in item.items() if key != "status" and value is not None
            }
            self.builder.echo.setdefault("items", []).append(kept)


class ResponsesApi(Api):
    name = "responses"
    path = "/responses"
    reader = ResponsesReader
    wrong_api = re.compile(
        r"not supported (with|in|by) (the responses api|/?v1/responses)|use /v1/chat/completions",
        re.IGNORECASE,
    )

    def accepts(self, media_type: str, *, by_url: bool = False) -> bool:
        kinds = set(self.model.media_kinds())
        return can_send(media_type, by_url, kinds.intersection(FILE_KINDS), FILE_KINDS)

    def body(self, request: Request, stream: bool, without: Set[str]) -> Json:
        messages = alternating(request.messages)
        items = [item for message in messages for item in self._items(message, request, without)]
        body: Json = {"model": self.model.id, "input": items, "store": False}
        body |= self._tool_fields(request)
        if "tools" in body:
            # Unless told otherwise, this API makes every optional argument required.
            head = {"type": "function", "strict": False}
            body["tools"] = [head | tool["function"] for tool in body["tools"]]
        at_openai = self.model.is_at_openai()
        if self.model.echo_reasoning and not at_openai and "include" not in without:
            body["include"] = ["reasoning.encrypted_content"]  # OpenAI sends it unasked
        if request.schema:
            body["text"] = {"format": {"type": "json_schema"} | schema_format(request.schema)}
        if stream:
            body["stream"] = True
        if self.model.max_tokens:
            least = LEAST_OUTPUT_TOKENS if at_openai else 1
            body["max_output_tokens"] = max(self.model.max_tokens, least)
        if self.model.reasoning_effort:
            body["reasoning"] = {"effort": self.model.reasoning_effort}
            if "summary" not in without:  # OpenAI shows no reasoning unless it is asked to
                body["reasoning"]["summary"] = "auto"
        return body

    def _items(self, message: Json, request: Request, without: Set[str]) -> Iterator[Json]:
        role, content = message["role"], message.get("content")
        if role == "tool":
            call_id = message["tool_call_id"]
            yield {"type": "function_call_output", "call_id": call_id, "output": content}
            return
        if isinstance(content, list):
            content = content_parts(content, request, self.accepts, _file_part, "input_text")
        if role != "assistant":
            yield {"role": role, "content": content}
            return
        echo = self._echo_of(message, without)
        yield from map(_without_stored_id, echo.get("items", ()))
        if content:
            item = {"type": "message", "role": role, "content": content}
            if "phase" in echo:
                item["phase"] = echo["phase"]
            yield item
        for call in message.get("tool_calls", ()):
            yield {"type": "function_call", "call_id": call["id"]} | call["function"]


class OpenAIResponses(CompatibleModel):
    """A model behind OpenAI's Responses API. It takes the arguments of `OpenAIChat`."""

    api = "responses"

    def usable_apis(self, refused: Set[str]) -> list[Api]:
        return [ResponsesApi(self)]


def _without_stored_id(item: Json) -> Json:
    """An id makes OpenAI look for the stored item and its neighbours, and we store none.

    Encrypted reasoning is whole without it. Servers that give plain reasoning insist on theirs.
    """
    if not item.get("encrypted_content"):
        return item
    return {key: value for key, value in item.items() if key != "id"}


def _is_commentary(item: Json) -> bool:
    return item.get("phase") == "commentary"


def _file_part(file: Attachment) -> Json:
    if file.kind == "image":
        return {"type": "input_image", "image_url": file.source, "detail": "auto"}
    if file.url:
        return {"type": "input_file", "file_url": file.url}
    return {"type": "input_file", "filename": file.name, "file_data": file.source}
