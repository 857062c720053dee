"""Tool calls for a model that cannot make them: its whole reply is held to a JSON schema."""

from dataclasses import replace
from typing import Any

from teamgraph.models.base import Listener, Reply, Request, ToolCall
from teamgraph.models.wire import parse_json
from teamgraph.state.values import Json, to_json, to_text

HOW_TO_REPLY = (
    'Reply in JSON. To use a tool: {"tool": NAME, "arguments": {...}}. To answer: {"answer": TEXT}.'
)


def with_tools_in_schema(request: Request) -> Request:
    """The request with no tools: they are in its prompt and schema, and past calls are text."""
    messages = [_without_calls(message, bool(request.tools)) for message in request.messages]
    if not request.tools:
        return replace(request, messages=messages)
    tools = [tool["function"] for tool in request.tools]
    prompt = ["Tools:", *map(to_json, tools), HOW_TO_REPLY]
    if messages[0]["role"] == "system":
        prompt.insert(0, messages.pop(0)["content"] + "\n")
    messages.insert(0, {"role": "system", "content": "\n".join(prompt)})
    schema = {"name": "reply", "schema": _reply_schema(tools)}
    return replace(request, messages=messages, tools=(), schema=schema)


def _without_calls(message: Json, answers_in_json: bool) -> Json:
    if message["role"] == "tool":
        return {"role": "user", "content": f"Tool result: {message['content']}"}
    if message["role"] != "assistant":
        return message
    content = message.get("content")
    if message.get("tool_calls"):
        content = "\n".join(_call_as_text(call["function"]) for call in message["tool_calls"])
    elif answers_in_json:
        content = to_json({"answer": content})
    return {"role": "assistant", "content": content}


def _call_as_text(function: Json) -> str:
    return to_json({"tool": function["name"], "arguments": parse_json(function["arguments"])})


def _reply_schema(tools: list[Json]) -> Json:
    definitions: Json = {}
    options = []
    for tool in tools:
        # References are read from the root, where two tools' names for their types could clash.
        prefix = f"{tool['name']}_"
        text = to_json(tool.get("parameters") or {"type": "object"})
        arguments = parse_json(text.replace('"$ref":"#/$defs/', f'"$ref":"#/$defs/{prefix}'))
        definitions |= {prefix + name: inner for name, inner in arguments.pop("$defs", {}).items()}
        options.append(_object(tool={"const": tool["name"]}, arguments=arguments))
    options.append(_object(answer={"type": "string"}))
    if definitions:
        return {"anyOf": options, "$defs": definitions}
    return {"anyOf": options}


def _object(**fields: Json) -> Json:
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def _read_so_far(text: str) -> Json:
    from pydantic_core import from_json

    try:
        value: Any = from_json(text, allow_partial="trailing-strings")
    except ValueError:
        return {}
    if isinstance(value, dict):
        return value
    return {}


class SchemaReader:
    """Reads a reply to `with_tools_in_schema` as an answer or a call. It streams only answers."""

    def __init__(self, listener: Listener | None) -> None:
        self._listener = listener
        self._json = ""
        self._shown = 0

    def text(self, piece: str) -> None:
        self._json += piece
        answer = _read_so_far(self._json).get("answer")
        if isinstance(answer, str):
            self._show(answer)

    def reasoning(self, piece: str) -> None:
        if self._listener:
            self._listener.reasoning(piece)

    def restart(self) -> None:
        self._json, self._shown = "", 0
        if self._listener:
            self._listener.restart()

    def finish(self, reply: Reply) -> None:
        text = reply.text.strip().removeprefix("```json").strip("`").strip()
        fields = _read_so_far(text)
        if fields.keys() & {"answer", "tool"}:
            answer = fields.get("answer")
            reply.text = "" if answer is None else to_text(answer)
            name = fields.get("tool")
            if isinstance(name, str):
                arguments = fields.get("arguments", {})
                whole = isinstance(arguments, dict) and parse_json(text) is not None
                reply.calls = [ToolCall(name, arguments if whole else None)]
        elif text.startswith("{") and parse_json(text) is None:
            reply.text = ""
        self._show(reply.text)

    def _show(self, answer: str) -> None:
        if self._listener and len(answer) > self._shown:
            self._listener.text(answer[self._shown :])
            self._shown = len(answer)
