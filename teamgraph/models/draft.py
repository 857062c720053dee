"""The one assembler of replies, whole or streamed, from any API."""

import re
from dataclasses import dataclass, field

from teamgraph.errors import ContextOverflow, ModelError, RequestRefused
from teamgraph.models.base import Listener, Reply, Request, ToolCall
from teamgraph.models.failures import Failure
from teamgraph.models.finish_reasons import Ending, ending_of
from teamgraph.models.tokens import reply_tokens, request_tokens
from teamgraph.models.wire import parse_json
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json

THINK_TAGS = ("<think>", "<thinking>", "<thought>")
# Some templates open the tag in the prompt, so that only its end is in the reply.
BARE_CLOSING_TAG = re.compile(r"^</think>|</think>$", re.MULTILINE)


@dataclass(slots=True)
class DraftCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json | None = None

    def finish(self, *, cut_off: bool) -> ToolCall:
        text = "".join(self.arguments).strip()
        value = {} if text in ("", "null") and not cut_off else parse_json(text)
        return ToolCall(self.name, value if isinstance(value, dict) else None, self.id)


class Draft:
    """A reply as it arrives. Think tags at the start of its text become reasoning."""

    def __init__(self, listener: Listener | None) -> None:
        self.calls: list[DraftCall] = []
        self.echo: Json = {}
        self.usage: Usage | None = None
        self.refusal = ""
        self.truncated = False
        self.complete = False
        """Whether the server has said that this is all."""
        self._failure: ModelError | None = None
        self._listener = listener
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._held = ""  # what may yet turn out to be a tag
        self._closing_tag = ""
        self._had_tags = False

    @property
    def has_text(self) -> bool:
        return bool(self._text or self._held or self._closing_tag)

    @property
    def has_reasoning(self) -> bool:
        return bool(self._reasoning)

    def add_text(self, piece: str) -> None:
        if not self._text and not (piece := self._past_thinking(piece)):
            return
        self._text.append(piece)
        if self._listener:
            self._listener.text(piece)

    def add_reasoning(self, piece: str) -> None:
        if piece:
            self._reasoning.append(piece)
            if self._listener:
                self._listener.reasoning(piece)

    def count(self, sent: int | None, received: int | None, cached: int | None) -> None:
        """Take the server's figures. Later ones replace earlier ones, as they are totals."""
        if sent or received:
            sent, received, cached = (max(int(n or 0), 0) for n in (sent, received, cached))
            self.usage = Usage(1, sent, received, min(cached, sent))

    def end(self, reason: object) -> None:
        """Take the server's finish reason. If it is a bad one, `finish` raises."""
        self.complete = True
        match ending_of(reason):
            case Ending.CUT:
                self.truncated = True
            case Ending.OVERFLOW:
                self._failure = ContextOverflow(f"The reply filled the context window ({reason}).")
            case Ending.BLOCKED:
                problem = f"The provider's content filter stopped the reply ({reason})."
                self._failure = RequestRefused(problem)
            case Ending.BROKEN:
                problem = f"The server broke the reply off ({reason})."
                self._failure = Failure(problem, transient=True)
            case Ending.UNKNOWN:
                problem = f"The reply may not be whole: it ended for an unknown reason ({reason})."
                self._failure = Failure(problem, transient=True)

    def withdraw(self) -> None:
        """Tell the listener to forget what it was sent."""
        if self._listener and (self._text or self._reasoning):
            self._listener.restart()

    def finish(self, request: Request) -> Reply:
        """The reply, with an estimate for any figure that the server left out."""
        self._settle_text()
        last = self.calls[-1] if self.calls and self.truncated else None
        calls = [call.finish(cut_off=call is last) for call in self.calls]
        reply = Reply("".join(self._text), calls, "".join(self._reasoning).strip())
        reply.truncated = self.truncated
        reply.usage = usage = self.usage or reply.usage
        if not usage.input_tokens:
            usage.input_tokens, usage.estimated = request_tokens(request), True
        if not usage.output_tokens and (reply.text or calls or reply.reasoning):
            usage.output_tokens, usage.estimated = reply_tokens(reply), True
        if self.refusal:
            raise RequestRefused(f"The model refused: {self.refusal}")
        if self._failure:
            raise self._failure
        return reply

    def _past_thinking(self, piece: str) -> str:
        """The part of this piece that is the answer, while none of the answer has been seen."""
        text, self._held = self._held + piece, ""
        while True:
            if tag := self._closing_tag:
                thought, closed, text = text.partition(tag)
                if not closed:
                    start = thought.rfind("<")
                    if start >= 0 and tag.startswith(thought[start:]):
                        thought, self._held = thought[:start], thought[start:]
                    self.add_reasoning(thought)
                    return ""
                self.add_reasoning(thought)
                self._closing_tag, self._had_tags = "", True
            bare = text.lstrip()
            if tag := next((tag for tag in THINK_TAGS if bare.startswith(tag)), ""):
                self._closing_tag, text = f"</{tag[1:]}", bare[len(tag) :]
            elif any(tag.startswith(bare) for tag in THINK_TAGS):
                self._held = text
                return ""
            else:
                return bare if self._had_tags else text

    def _settle_text(self) -> None:
        if self._closing_tag:
            self.add_reasoning(self._held)
        elif held := self._held.strip():
            self._text.append(held)
            if self._listener:
                self._listener.text(held)
        text = "".join(self._text)
        if self._reasoning or "</think>" not in text or not (end := BARE_CLOSING_TAG.search(text)):
            return
        thought = text[: end.start()]
        if "<think>" not in thought and thought.count("```") % 2 == 0:  # else it is only quoted
            self.withdraw()
            self._text, self._held = [], ""
            self.add_reasoning(thought)
            self.add_text(text[end.end() :].lstrip())
