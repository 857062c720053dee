"""The server's side of OpenAI's two APIs: reading a request strictly, and writing a reply."""

import json
from itertools import pairwise

from teamgraph.testing.script import in_words

DONE = "data: [DONE]\n\n"
BROKEN_ARGUMENTS = '{"cut off'
MESSAGE_KEYS = {"role", "content", "tool_calls", "tool_call_id"}
REASONING_KEYS = {"reasoning_content", "reasoning", "reasoning_details"}


def _arguments(call):
    return BROKEN_ARGUMENTS if call.arguments is None else json.dumps(call.arguments)


def _tool_call(id, name, arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _request(body, messages, tools, schema):
    assert body.get("tools") != [], "An empty list of tools is refused."
    assert tools or "tool_choice" not in body, "tool_choice is only allowed with tools."
    idle_tools = ()
    if body.get("tool_choice") == "none":
        tools, idle_tools = [], tools
    assert not (tools and schema), "A schema stops tools from being called."
    for before, after in pairwise(messages):
        assert not before["role"] == after["role"] == "user", "Roles must alternate."
    return {"messages": messages, "tools": tools, "schema": schema, "idle_tools": idle_tools}


class Chat:
    @staticmethod
    def read(body):
        assert body.get("stream") or "stream_options" not in body, "stream_options needs stream."
        for message in body["messages"]:
            assert set(message) <= MESSAGE_KEYS | REASONING_KEYS, f"Unknown key in {message}."
        schema = body.get("response_format", {}).get("json_schema")
        return _request(body, body["messages"], body.get("tools", []), schema)

    @staticmethod
    def write(reply, body):
        calls = [_tool_call(call.id, call.name, _arguments(call)) for call in reply.calls]
        finish = "length" if reply.truncated else "tool_calls" if calls else "stop"
        usage = {
            "prompt_tokens": reply.usage.input_tokens,
            "completion_tokens": reply.usage.output_tokens,
            "total_tokens": reply.usage.total_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.usage.cached_tokens},
        }
        head = {"id": "chatcmpl-1", "created": 1, "model": body["model"]}
        if not body.get("stream"):
            message = {"role": "assistant", "content": reply.text or None}
            message |= {"reasoning_content": reply.reasoning} if reply.reasoning else {}
            message |= {"tool_calls": calls} if calls else {}
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return head | {"object": "chat.completion", "choices": [choice], "usage": usage}

        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"reasoning_content": word} for word in in_words(reply.reasoning)]
        deltas += [{"content": word} for word in in_words(reply.text)]
        for index, call in enumerate(reply.calls):
            pieces = [_tool_call(call.id, call.name, "")]
            pieces += [{"function": {"arguments": word}} for word in in_words(_arguments(call))]
            deltas += [{"tool_calls": [{"index": index} | piece]} for piece in pieces]
        chunks = [{"choices": [{"index": 0, "delta": d, "finish_reason": None}]} for d in deltas]
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
        if body.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        return [*(head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks), DONE]


class Responses:
    @staticmethod
    def read(body):
        messages = []
        for item in body["input"]:
            match item.get("type", "message"):
                case "message" if item.get("phase") == "commentary":
                    pass
                case "message":
                    messages.append({"role": item["role"], "content": item["content"]})
                case "function_call":
                    if messages[-1]["role"] != "assistant":
                        messages.append({"role": "assistant", "content": None})
                    call = _tool_call(item["call_id"], item["name"], item["arguments"])
                    messages[-1].setdefault("tool_calls", []).append(call)
                case "function_call_output":
                    result = {"tool_call_id": item["call_id"], "content": item["output"]}
                    messages.append({"role": "tool"} | result)
                case kind:
                    assert kind == "reasoning", f"Unknown item {item}."
        tools = [{"type": "function", "function": tool} for tool in body.get("tools", ())]
        return _request(body, messages, tools, body.get("text", {}).get("format"))

    @staticmethod
    def write(reply, body):
        output, events = [], []

        def add(item, delta_type, text):
            where = {"output_index": len(output)}
            events.append({"type": "response.output_item.added", "item": item} | where)
            events.extend({"type": delta_type, "delta": word} | where for word in in_words(text))
            events.append({"type": "response.output_item.done", "item": item} | where)
            output.append(item)

        if reply.reasoning:
            summary = [{"type": "summary_text", "text": reply.reasoning}]
            item = {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "x"}
            add(item, "response.reasoning_summary_text.delta", reply.reasoning)
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            item = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
            add(item, "response.output_text.delta", reply.text)
        for call in reply.calls:
            item = {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id}
            item |= {"name": call.name, "arguments": _arguments(call)}
            add(item, "response.function_call_arguments.delta", _arguments(call))
        status = "incomplete" if reply.truncated else "completed"
        response = {
            "id": "resp_1",
            "object": "response",
            "model": body["model"],
            "status": status,
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if reply.truncated else None,
            "output": output,
            "usage": {
                "input_tokens": reply.usage.input_tokens,
                "input_tokens_details": {"cached_tokens": reply.usage.cached_tokens},
                "output_tokens": reply.usage.output_tokens,
                "total_tokens": reply.usage.total_tokens,
            },
        }
        if not body.get("stream"):
            return response
        return [*events, {"type": f"response.{status}", "response": response}]


APIS = {"/v1/chat/completions": Chat, "/v1/responses": Responses}
