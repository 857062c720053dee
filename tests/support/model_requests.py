"""Requests and listeners, for tests that call a model without a team."""

import json

from teamgraph.models import Request
from teamgraph.state.files import File

PNG = b"\x89PNG\r\n\x1a\n" + bytes(24)


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


LOOKUP = tool("lookup", key={"type": "string"})


def ask(text="Hello", **fields):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
    return Request(messages, **fields)


def with_files(*files: File):
    parts = [{"type": "text", "text": "Look."}, *(file.reference() for file in files)]
    data = {file.reference().get("hash"): file.data for file in files}
    return ask(parts, files=data, plain=False)


def after(request, reply):
    """The next request: the reply as it would come back from a store, and what answers it."""
    said = {"role": "assistant", "content": reply.text or None}
    said |= {"echo": json.loads(json.dumps(reply.echo))} if reply.echo else {}
    answers = []
    for n, call in enumerate(reply.calls):
        id = call.id or f"call{len(request.messages)}_{n}"
        function = {"name": call.name, "arguments": json.dumps(call.arguments or {})}
        said.setdefault("tool_calls", []).append(
            {"id": id, "type": "function", "function": function}
        )
        answers.append({"role": "tool", "tool_call_id": id, "content": "found"})
    messages = [*request.messages, said, *(answers or [{"role": "user", "content": "Go on."}])]
    return Request(messages, request.tools, plain=not reply.echo, path=request.path)


class Heard:
    """A listener that keeps what a reader would be left with."""

    def __init__(self):
        self.pieces, self.thoughts, self.restarts = [], [], 0

    def text(self, piece):
        self.pieces.append(piece)

    def reasoning(self, piece):
        self.thoughts.append(piece)

    def restart(self):
        self.pieces, self.thoughts, self.restarts = [], [], self.restarts + 1
