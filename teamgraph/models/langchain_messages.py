"""Between our messages and LangChain's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from teamgraph.models.base import Model, Request
from teamgraph.models.draft import Draft, DraftCall
from teamgraph.models.messages import Attachment, alternating, content_parts
from teamgraph.models.reader import FILTERED, as_text
from teamgraph.models.wire import parse_json
from teamgraph.state.values import Json, storable

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage, BaseMessage

STOP_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
CALL_BLOCKS = {"tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call"}
CALL_FIELDS = {"tool_calls", "function_call", "refusal", "parsed"}


def to_langchain(request: Request, model: Model) -> list[BaseMessage]:
    from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

    converted: list[BaseMessage] = []
    for message in alternating(request.messages):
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
                echo = message.get("echo") or {}
                kept = echo["fields"] if echo.get("by") == [model.name, "langchain"] else {}
                calls = [_call(call) for call in message.get("tool_calls", ())]
                converted.append(AIMessage(**{"content": content, "tool_calls": calls} | kept))
    return converted


def _call(call: Json) -> Json:
    function = call["function"]
    return {"id": call["id"], "name": function["name"], "args": parse_json(function["arguments"])}


def _file_block(file: Attachment) -> Json:
    where = {"url": file.url} if file.url else {"base64": file.base64, "mime_type": file.media_type}
    if file.kind == "pdf":
        return {"type": "file", "extras": {"filename": file.name}} | where
    return {"type": file.kind} | where


def read_content(message: AIMessage, draft: Draft) -> None:
    """Add the text and reasoning of a message, or of a piece of one."""
    for block in message.content_blocks:
        if block["type"] == "reasoning":
            draft.add_reasoning(block.get("reasoning", ""))
        elif block["type"] == "text" and block["text"]:
            draft.add_text(block["text"])


def from_langchain(message: AIMessage, draft: Draft) -> int:
    """Add all of a message but its content. Returns how many tokens were written to a cache."""
    usage: Json = dict(message.usage_metadata or {})
    details = usage.get("input_token_details") or {}
    draft.count(usage.get("input_tokens"), usage.get("output_tokens"), details.get("cache_read"))

    stops = {str(message.response_metadata.get(field)).lower() for field in STOP_FIELDS}
    draft.truncated = bool(stops & {"length", "max_tokens"})
    filtered = FILTERED if stops & {"refusal", "content_filter", "safety"} else ""
    draft.refusal = message.additional_kwargs.get("refusal") or filtered

    # A stream's raw arguments are used, because LangChain completes JSON that was cut off.
    raw = getattr(message, "tool_call_chunks", None)
    for call in raw or [*message.tool_calls, *message.invalid_tool_calls]:
        arguments = as_text(call["args"])
        draft.calls.append(DraftCall(call["id"] or "", call["name"] or "", [arguments]))
    if draft.truncated and draft.calls and not raw:
        draft.calls[-1].arguments.clear()

    if fields := _to_send_back(message):
        draft.echo["fields"] = storable(fields)
    by_lifetime = (count or 0 for name, count in details.items() if name.startswith("ephemeral_"))
    return int(details.get("cache_creation") or sum(by_lifetime))


def _to_send_back(message: AIMessage) -> Json:
    """Signed reasoning and the like. Calls are left out, since a person may edit them."""
    fields: Json = {}
    blocks = [block for block in message.content if isinstance(block, dict)]
    blocks = [block for block in blocks if block.get("type") not in CALL_BLOCKS]
    if any(block.keys() - {"type", "text", "index"} for block in blocks):
        fields["content"] = blocks
    extra = message.additional_kwargs
    if kept := {name: value for name, value in extra.items() if name not in CALL_FIELDS}:
        fields["additional_kwargs"] = kept
    if fields:
        names = {"model_provider", "output_version"} & message.response_metadata.keys()
        fields["response_metadata"] = {
            name: message.response_metadata[name] for name in sorted(names)
        }
    return fields
