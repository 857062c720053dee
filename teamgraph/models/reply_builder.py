"""Builds a reply from its parts, whole or streamed, from any API."""

from dataclasses import dataclass, field

from teamgraph.errors import ContextOverflow, ModelError, RequestRefused
from teamgraph.models.base import Listener, Reply, Request, ToolCall
from teamgraph.models.failures import Failure
from teamgraph.models.finish_reasons import FinishKind, finish_kind_of
from teamgraph.models.reasoning_tags import TagSplitter, split_at_lone_closing_tag
from teamgraph.models.tokens import reply_tokens, request_tokens
from teamgraph.models.wire import parse_json
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json


@dataclass(slots=True)
class CallBuilder:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json | None = None

    def finish(self, *, cut_off: bool) -> ToolCall:
        text = "".join(self.arguments).strip()
        if text in ("", "null") and not cut_off:
            return ToolCall(self.name, {}, self.id)
        arguments = parse_json(text)
        if not isinstance(arguments, dict):
            arguments = None
        return ToolCall(self.name, arguments, self.id)


class _Pieces:
    """A reply's answer and its reasoning so far. The listener is told of each piece."""

    def __init__(self, listener: Listener | None) -> None:
        self.answer: list[str] = []
        self.reasoning: list[str] = []
        self._listener = listener

    def add_answer(self, piece: str) -> None:
        self.answer.append(piece)
        if self._listener:
            self._listener.text(piece)

    def add_reasoning(self, piece: str) -> None:
        if piece:
            self.reasoning.append(piece)
            if self._listener:
                self._listener.reasoning(piece)


class ReplyBuilder:
    """A reply as it arrives. What its text first says in reasoning tags becomes reasoning."""

    def __init__(self, listener: Listener | None) -> None:
        self.calls: list[CallBuilder] = []
        self.echo: Json = {}
        self.usage: Usage | None = None
        self.cache_writes = 0
        self.refusal = ""
        self.truncated = False
        self.complete = False
        """Whether the server has said that this is all."""
        self._failure: ModelError | None = None
        self._listener = listener
        self._begin_text()

    def _begin_text(self) -> None:
        self._pieces = _Pieces(self._listener)
        self._tags = TagSplitter(self._pieces.add_reasoning, self._pieces.add_answer)
        self.has_text = False
        """Whether any text has arrived, even if it was reasoning in tags."""

    @property
    def has_reasoning(self) -> bool:
        return bool(self._pieces.reasoning)

    def add_text(self, piece: str) -> None:
        self.has_text = True
        self._tags.feed(piece)

    def add_reasoning(self, piece: str) -> None:
        self._pieces.add_reasoning(piece)

    def count(self, sent: int | None, received: int | None, cached: int | None) -> None:
        """Take the server's figures. Later ones replace earlier ones, as they are totals."""
        if sent or received:
            sent, received, cached = (max(int(n or 0), 0) for n in (sent, received, cached))
            self.usage = Usage(1, sent, received, min(cached, sent))

    def end(self, reason: object) -> None:
        """Take the server's finish reason. If it is a bad one, `finish` raises."""
        self.complete = True
        match finish_kind_of(reason):
            case FinishKind.CUT:
                self.truncated = True
            case FinishKind.OVERFLOW:
                self._failure = ContextOverflow(f"The reply filled the context window ({reason}).")
            case FinishKind.BLOCKED:
                problem = f"The provider's content filter stopped the reply ({reason})."
                self._failure = RequestRefused(problem)
            case FinishKind.BROKEN:
                problem = f"The server broke the reply off ({reason})."
                self._failure = Failure(problem, transient=True)
            case FinishKind.UNKNOWN:
                problem = f"The reply may not be whole: it ended for an unknown reason ({reason})."
                self._failure = Failure(problem, transient=True)

    def withdraw(self) -> None:
        """Tell the listener to forget what it was sent."""
        if self._listener and (self._pieces.answer or self._pieces.reasoning):
            self._listener.restart()

    def start_over(self) -> None:
        """Forget the text and the reasoning, so that they can be added again."""
        self.withdraw()
        self._begin_text()

    def finish(self, request: Request) -> Reply:
        """The reply, with an estimate for any figure that the server left out."""
        self._correct_text()
        calls = [
            call.finish(cut_off=self.truncated and call is self.calls[-1]) for call in self.calls
        ]
        reply = Reply("".join(self._pieces.answer), calls, "".join(self._pieces.reasoning).strip())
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

    def _correct_text(self) -> None:
        """Correct what could only be told from the whole text."""
        self._tags.close()
        unclosed = self._tags.unclosed_answer()
        if unclosed and not (self.truncated or self.calls):
            self.start_over()
            self._pieces.add_answer(unclosed)
        elif not self._pieces.reasoning:
            parts = split_at_lone_closing_tag("".join(self._pieces.answer), bool(self.calls))
            if parts:
                self.start_over()
                self.add_reasoning(parts[0])
                self.add_text(parts[1])
                self._tags.close()
