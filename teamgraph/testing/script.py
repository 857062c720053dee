"""Scripts: the short forms in which a test writes a model's replies."""

import copy
import re
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from teamgraph import background
from teamgraph.errors import DefinitionError, ModelError
from teamgraph.models.base import Reply, Request, ToolCall
from teamgraph.models.tokens import reply_tokens, request_tokens
from teamgraph.spec.inferred import MixedList
from teamgraph.state.values import clip, storable

Line = str | ToolCall | Sequence[str | ToolCall] | Reply | Exception
Lines = Sequence[Line] | MixedList | Callable[[Request], Line | Awaitable[Line]]


class UnscriptedCall(AssertionError):
    """A model was called after its script had run out."""


def call(name: str, /, **arguments: object) -> ToolCall:
    """Write a tool call for a script, such as `call("delegate", member="billing", task="Go")`.

    Args:
        name: The tool's name.
        **arguments: What the model gives it.
    """
    return ToolCall(name, storable(arguments))


def in_words(text: str) -> list[str]:
    """Text in the pieces that a scripted stream sends."""
    return re.findall(r"\S+\s*|\s+", text)


class Script:
    """Hands out replies: those of a list in order, or what a function makes of each request."""

    def __init__(self, name: str, lines: Lines) -> None:
        if not callable(lines) and not isinstance(lines, list | tuple):
            raise DefinitionError(
                f"A script is a list of replies or a function of the request, not {lines!r}."
            )
        self.name = name
        self.function = None
        self.remaining: deque[Line] = deque()
        if callable(lines):
            self.function = lines
        else:
            self.remaining.extend(lines)

    async def reply_to(self, request: Request) -> Reply:
        """The next reply, with usage filled in. A scripted error is raised as a `ModelError`."""
        line = await self._next_line(request)
        if isinstance(line, ModelError):
            raise line
        if isinstance(line, Exception):
            raise ModelError(f"{self.name}: {str(line) or type(line).__name__}") from line
        reply = _as_reply(copy.deepcopy(line))
        reply.usage.requests = 1
        if not reply.usage.total_tokens:
            reply.usage.input_tokens = request_tokens(request)
            reply.usage.output_tokens = reply_tokens(reply)
        return reply

    async def _next_line(self, request: Request) -> object:
        if self.function:
            return await background.call(self.function, request)
        if not self.remaining:
            raise UnscriptedCall(
                f"{self.name} has no reply left for {'/'.join(request.path) or 'a request'}, whose "
                f"last message is: {clip(str(request.messages[-1].get('content')), 300)}"
            )
        return self.remaining.popleft()


def _as_reply(line: object) -> Reply:
    if isinstance(line, Reply):
        return line
    parts = line if isinstance(line, list | tuple) else [line]
    if not all(isinstance(part, str | ToolCall) for part in parts):
        raise UnscriptedCall(
            f"{line!r} is not a reply. Give text, a call(), a list of those, a Reply or an error."
        )
    text = "".join(part for part in parts if isinstance(part, str))
    return Reply(text, [part for part in parts if isinstance(part, ToolCall)])
