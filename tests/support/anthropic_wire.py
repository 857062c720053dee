"""The server's side of Anthropic's Messages API: reading a request strictly, writing a reply."""

import json
import re

from jsonschema import Draft202012Validator

from teamgraph.testing.script import in_words

FIELDS = {
    *("model", "max_tokens", "messages", "system", "tools", "tool_choice", "stream", "thinking"),
    *("output_config", "cache_control", "temperature", "top_k", "top_p", "stop_sequences"),
    "metadata",
}
BLOCK_FIELDS = {
    "text": {"text", "citations", "cache_control"},
    "image": {"source", "cache_control"},
    "document": {"source", "title", "context", "citations", "cache_control"},
    "tool_use": {"id", "name", "input", "cache_control"},
    "tool_result": {"tool_use_id", "content", "is_error", "cache_control"},
    "thinking": {"thinking", "signature"},
    "redacted_thinking": {"data"},
}
IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
LARGEST_IMAGE = 5 * 1024 * 1024
MOST_OUTPUT_TOKENS = 128_000
UNSUPPORTED_IN_OUTPUT = {"minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems"}


class Invalid(Exception):
    """What the API answers with a 400."""


def require(condition, problem):
    if not condition:
        raise Invalid(problem)


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def read(body):
    """The request in the shape of Chat Completions."""
    for name in body:
        require(name in FIELDS, f"{name}: Extra inputs are not permitted")
    require(0 < body.get("max_tokens", 0) <= MOST_OUTPUT_TOKENS, "max_tokens: Out of range")
    choice = body.get("tool_choice", {"type": "auto"})["type"]
    require(choice in ("auto", "none"), "tool_choice: This model cannot be forced to use a tool")
    require("tool_choice" not in body or body.get("tools"), "tool_choice: It needs tools")
    tools = [_read_tool(f"tools.{n}.custom", tool) for n, tool in enumerate(body.get("tools", ()))]
    names = [tool["function"]["name"] for tool in tools]
    require(len(set(names)) == len(names), "tools: Tool names must be unique.")
    _check_messages(body["messages"])

    messages = []
    if "system" in body:
        for block in blocks_of(body["system"]):
            _check_block("system", block)
        messages.append({"role": "system", "content": _content(blocks_of(body["system"]))})
    for message in body["messages"]:
        messages += _read_message(message["role"], blocks_of(message["content"]))
    offered = "idle_tools" if choice == "none" else "tools"
    return {"messages": messages, offered: tools, "schema": _read_output(body)}


def _schemas_in(schema):
    """A schema and all those inside it."""
    if isinstance(schema, dict):
        yield schema
        inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
        inner += [schema.get("items"), schema.get("additionalProperties")]
        for keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
            inner += schema.get(keyword, ())
        for part in inner:
            yield from _schemas_in(part)


def _read_tool(where, tool):
    schema = tool["input_schema"]
    require(re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool["name"]), f"{where}.name: Bad pattern")
    require(schema.get("type") == "object", f"{where}.input_schema.type: Input should be 'object'")
    require(
        schema.keys().isdisjoint({"oneOf", "allOf", "anyOf"}),
        f"{where}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top "
        "level",
    )
    for name in schema.get("properties", ()):
        require(
            re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name),
            f"{where}.input_schema.properties: Property keys should match pattern",
        )
    is_valid = Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema)
    patterns = [part.get("pattern", "") for part in _schemas_in(schema)]
    require(
        is_valid and not any("\\p{" in pattern for pattern in patterns),
        f"{where}.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12",
    )
    function = {"name": tool["name"], "parameters": schema}
    if "description" in tool:
        function["description"] = tool["description"]
    return {"type": "function", "function": function}


def _read_output(body):
    output = body.get("output_config", {}).get("format")
    if not output:
        return None
    where = "output_config.format.schema"
    for part in _schemas_in(output["schema"]):
        require(part.keys().isdisjoint(UNSUPPORTED_IN_OUTPUT), f"{where}: Unsupported keyword")
        is_closed = part.get("type") != "object" or part.get("additionalProperties") is False
        require(is_closed, f"{where}: 'additionalProperties' must be explicitly set to false")
    return {"name": output["schema"].get("title", "output"), "schema": output["schema"]}


def _check_messages(messages):
    require(messages, "messages: at least one message is required")
    require(messages[-1]["role"] == "user", "This model does not support assistant message prefill")
    open_calls, seen = [], set()
    for index, message in enumerate(messages):
        where, blocks = f"messages.{index}", blocks_of(message["content"])
        require(message["role"] in ("user", "assistant"), f"{where}.role: Unexpected role")
        require(blocks, f"{where}: all messages must have non-empty content")
        for position, block in enumerate(blocks):
            _check_block(f"{where}.content.{position}", block)
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        come_first = all(block["type"] == "tool_result" for block in blocks[: len(answered)])
        require(
            sorted(answered) == sorted(open_calls) and come_first,
            f"{where}: each `tool_use` must have one `tool_result` block immediately after",
        )
        open_calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for id in open_calls:
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", id), f"{where}: tool_use.id: Bad pattern")
            require(id not in seen, f"{where}: `tool_use` ids must be unique")
            seen.add(id)


def _check_block(where, block):
    require(block["type"] in BLOCK_FIELDS, f"{where}: Unknown type {block['type']!r}")
    for name in block.keys() - {"type"}:
        require(
            name in BLOCK_FIELDS[block["type"]], f"{where}.{name}: Extra inputs are not permitted"
        )
    match block:
        case {"type": "text", "text": text}:
            require(text.strip(), f"{where}: text content blocks must contain non-whitespace text")
        case {"type": "tool_use", "input": arguments}:
            require(isinstance(arguments, dict), f"{where}.input: Input should be an object")
        case {"type": "tool_result", "content": list(inner)}:
            for part in inner:
                require("cache_control" not in part, f"{where}: cache_control is not allowed here")
                _check_block(f"{where}.content", part)
        case {"type": "image", "source": {"media_type": media_type, "data": data}}:
            require(media_type in IMAGE_TYPES, f"{where}.image.source: Unsupported media type")
            require(len(data) <= LARGEST_IMAGE, f"{where}.image.source: image exceeds 5 MB maximum")


def _content(blocks):
    if all(block["type"] == "text" for block in blocks):
        return "\n\n".join(block["text"] for block in blocks)
    return [{k: v for k, v in block.items() if k != "cache_control"} for block in blocks]


def _read_message(role, blocks):
    messages, said, calls = [], [], []
    for block in blocks:
        if block["type"] == "tool_result":
            result = _content(blocks_of(block.get("content", "")))
            messages.append(
                {"role": "tool", "tool_call_id": block["tool_use_id"], "content": result}
            )
        elif block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": json.dumps(block["input"])}
            calls.append({"id": block["id"], "type": "function", "function": function})
        elif "thinking" not in block["type"]:
            said.append(block)
    if calls:
        messages.append({"role": role, "content": _content(said) or None, "tool_calls": calls})
    elif said:
        messages.append({"role": role, "content": _content(said)})
    return messages


def write(body, blocks, stop_reason, usage):
    """A reply with these blocks, whole or as events. A call's `input` may be text that was cut."""
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]}
    if not body.get("stream"):
        return head | {"content": blocks, "stop_reason": stop_reason, "usage": usage}
    opening = head | {"content": [], "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        empty, deltas = _in_pieces(block)
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    totals = {name: count for name, count in usage.items() if name != "cache_creation"}
    events.append({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": totals})
    return [*events, {"type": "message_stop"}]


def _in_pieces(block):
    """A block as a stream opens it, and the deltas that fill it."""
    empty, deltas = dict(block), []
    for name in ("text", "thinking", "signature"):
        if name in block:
            empty[name] = ""
            deltas += [{"type": f"{name}_delta", name: word} for word in in_words(block[name])]
    if "input" in block:
        empty["input"] = {}
        text = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
        deltas += [{"type": "input_json_delta", "partial_json": word} for word in in_words(text)]
    return empty, deltas
