"""Between our messages and LangChain's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from teamgraph.models.base import Model, Request
from teamgraph.models.messages import Attachment, content_parts, in_order_for
from teamgraph.models.reader import as_text
from teamgraph.models.reply_builder import CallBuilder, ReplyBuilder
from teamgraph.models.wire import parse_json
from teamgraph.state.values import Json, storable

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage, BaseMessage

STOP_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
CALL_BLOCKS = {"tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call"}
CALL_FIELDS = {"tool_calls", "function_call", "refusal", "parsed"}


def author_of(model: Model) -> list[str]:
    """The `by` of this model's echoes. It takes back no others."""
    return [model.name, "langchain"]


def to_langchain(request: Request, model: Model) -> list[BaseMessage]:
    from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

    converted: list[BaseMessage] = []
    for message in in_order_for(model.name, request.messages):
        content: Any = message.get("content") or ""
        if isinstance(content, list):
            content = content_parts(content, request, model.accepts, _file_block)
        match message["role"]:
            case "system":
                converted.append(SystemMessage(content))
            case "user":
                converted.append(HumanMessage(content))
            case "tool":
                converted.append(ToolMessage(content, tool_call_id=message["tool_call_id"]))
            case _:
                converted.append(_assistant_message(message, model))
    return converted


def _assistant_message(message: Json, model: Model) -> AIMessage:
    from langchain_core.messages import AIMessage

    text = message.get("content") or ""
    calls = [_call(call) for call in message.get("tool_calls", ())]
    fields: Json = {"content": text if text.strip() else "", "tool_calls": calls}
    echo = message.get("echo") or {}
    if echo.get("by") == author_of(model):
        fields |= echo["fields"]
    if isinstance(fields["content"], list):
        blocks = fields["content"] = list(fields["content"])
        if text.strip() and not any(block.get("type") == "text" for block in blocks):
            blocks.append({"type": "text", "text": text})
        for (position, kind), call in zip(echo.get("calls_at", ()), calls, strict=False):
            field = "input" if kind == "tool_use" else "args"
            block = {"type": kind, "id": call["id"], "name": call["name"], field: call["args"]}
            blocks.insert(position, block)
    return AIMessage(**fields)


def _call(call: Json) -> Json:
    function = call["function"]
    return {"id": call["id"], "name": function["name"], "args": parse_json(function["arguments"])}


def _file_block(file: Attachment) -> Json:
    where = {"base64": file.base64, "mime_type": file.media_type}
    if file.url:
        where = {"url": file.url}
    if file.kind == "pdf":
        return {"type": "file", "extras": {"filename": file.name}} | where
    return {"type": file.kind} | where


def read_content(message: AIMessage, builder: ReplyBuilder) -> None:
    """Add the text and reasoning of a message, or of a piece of one."""
    for block in message.content_blocks:
        if block["type"] == "reasoning":
            builder.add_reasoning(block.get("reasoning", ""))
        elif block["type"] == "text" and block["text"]:
            builder.add_text(block["text"])


def finish_reason_in(pieces: Sequence[BaseMessage]) -> object:
    """The last one given. Adding chunks up would join those that repeat into one word."""
    for piece in reversed(pieces):
        metadata = piece.response_metadata
        reasons = [metadata.get(field) for field in STOP_FIELDS]
        reasons.append((metadata.get("incomplete_details") or {}).get("reason"))
        for reason in reasons:
            if reason:
                return reason
    return None


def from_langchain(message: AIMessage, builder: ReplyBuilder) -> int:
    """Add all of a message but its content. Returns how many tokens were written to a cache."""
    usage: Json = dict(message.usage_metadata or {})
    details = usage.get("input_token_details") or {}
    builder.count(usage.get("input_tokens"), usage.get("output_tokens"), details.get("cache_read"))

    feedback = message.response_metadata.get("prompt_feedback") or {}  # Google's
    if feedback.get("block_reason") and not (message.content or message.tool_calls):
        builder.refusal = f"the provider blocked the prompt ({feedback['block_reason']})."
    builder.refusal = message.additional_kwargs.get("refusal") or builder.refusal

    # A stream's raw arguments are used, because LangChain completes JSON that was cut off.
    raw = getattr(message, "tool_call_chunks", None)
    for call in raw or [*message.tool_calls, *message.invalid_tool_calls]:
        arguments = as_text(call["args"])
        builder.calls.append(CallBuilder(call["id"] or "", call["name"] or "", [arguments]))
    if builder.truncated and builder.calls and not raw:
        builder.calls[-1].arguments.clear()

    fields = _to_send_back(message)
    if fields:
        builder.echo["fields"] = storable(fields)
        calls_at = _calls_between_blocks(message)
        if calls_at:
            builder.echo["calls_at"] = calls_at
    by_lifetime = (count or 0 for name, count in details.items() if name.startswith("ephemeral_"))
    return int(details.get("cache_creation") or sum(by_lifetime))


def _blocks_of(message: AIMessage) -> list[Json]:
    if isinstance(message.content, str):
        return []
    blocks: list[Json] = []
    for block in message.content:
        if isinstance(block, str):  # a stream may give bare text, between blocks of other kinds
            block = {"type": "text", "text": block}
        if block != {"type": "text", "text": ""}:
            blocks.append(block)
    return blocks


def _calls_between_blocks(message: AIMessage) -> list[list[Any]]:
    """The position and type of each call, if signed reasoning follows one and so depends on it."""
    kinds = [block.get("type") for block in _blocks_of(message)]
    calls = [[at, kind] for at, kind in enumerate(kinds) if kind in ("tool_use", "tool_call")]
    all_come_last = not calls or calls[0][0] == len(kinds) - len(calls)
    if all_come_last or set(kinds) <= {"text", *CALL_BLOCKS}:
        return []
    return calls


def _to_send_back(message: AIMessage) -> Json:
    """Signed reasoning and the like. Calls are left out, since a person may edit them."""
    fields: Json = {}
    blocks = [block for block in _blocks_of(message) if block.get("type") not in CALL_BLOCKS]
    if any(block.keys() - {"type", "text", "index"} for block in blocks):
        fields["content"] = blocks
    extra = message.additional_kwargs
    kept = {name: value for name, value in extra.items() if name not in CALL_FIELDS}
    if kept:
        fields["additional_kwargs"] = kept
    if fields:
        names = {"model_provider", "output_version"} & message.response_metadata.keys()
        fields["response_metadata"] = {
            name: message.response_metadata[name] for name in sorted(names)
        }
    return fields
