"""Rough token counts, for when no provider has given them."""

import orjson

from teamgraph.models.base import Reply, Request
from teamgraph.state.values import to_bytes

BYTES_PER_TOKEN = 4


def request_tokens(request: Request) -> int:
    """About how many tokens a request takes, files aside."""
    parts = []
    for message in request.messages:
        if message.get("content"):
            parts.append(message["content"])
        if message.get("tool_calls"):
            parts.append(message["tool_calls"])
    return _tokens([parts, list(request.tools)])


def reply_tokens(reply: Reply) -> int:
    """About how many tokens a reply took."""
    return _tokens([reply.reasoning + reply.text, *((c.name, c.arguments) for c in reply.calls)])


def _tokens(value: object) -> int:
    try:
        return len(orjson.dumps(value, default=str)) // BYTES_PER_TOKEN
    except TypeError:  # a lone surrogate, or a huge number
        return len(to_bytes(value)) // BYTES_PER_TOKEN
