"""What the rest of teamgraph asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from teamgraph.errors import DefinitionError
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, Path

DEFAULT_WINDOW = 128_000
TEAM_TOOLS = {"delegate", "handoff", "report", "add_task", "change_task", "drop_task"}
"""The tools that a team gives its agents itself."""


@dataclass(slots=True)
class Request:
    """One call to a model, in the shape of Chat Completions. A model must not change it."""

    messages: Sequence[Json]
    """The conversation, with two additions to Chat Completions.

    An assistant message may have an `"echo"` key, which holds the `echo` of the reply that it came
    from. A user message's content may be a list of `{"type": "text", "text"}` and `{"type": "file",
    "name", "media_type", "hash" or "url"}` parts.
    """
    tools: Sequence[Json] = ()
    """The definitions of the tools that may be called."""
    schema: Json | None = None
    """`{"name", "schema"}` when the reply must be this JSON. Never set together with `tools`.

    The prompt states it too, for models that cannot be held to a schema.
    """
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The bytes of each file in `messages`, by its hash."""
    plain: bool = True
    """Whether no message has an echo or a file, so that they can be sent as they are."""
    path: Path = ()
    """Who asks: names from the outer team down to the agent."""
    purpose: str = "model"
    """`model`, `summary` or `reasoning`."""
    idle_tools: Sequence[Json] = ()
    """With a `schema`: the tools that this conversation's other requests offer.

    None may be called. A provider that caches by prefix is still sent them, to keep that the same.
    """


@dataclass(slots=True)
class ToolCall:
    """A call that a model asked for."""

    name: str
    """The tool's name."""
    arguments: Json | None
    """`None` if they were not a JSON object."""
    id: str = ""
    """The provider's id. It may be empty or repeated; the run then gives it a new one."""


@dataclass(slots=True)
class Reply:
    """A model's whole reply."""

    text: str = ""
    """What it said, without its reasoning."""
    calls: list[ToolCall] = field(default_factory=list)
    """The tools that it asks to run."""
    reasoning: str = ""
    """Its own reasoning, if it gave any."""
    usage: Usage = field(default_factory=lambda: Usage(requests=1))
    """What the reply cost, with any attempts before it."""
    echo: Json | None = None
    """JSON that the provider wants back with this message. Refer to calls by position."""
    local: bool = False
    """Whether the model that answered costs no cloud tokens."""
    truncated: bool = False
    """Whether the reply ended at a cap on its length."""
    model: str = ""
    """The name of the model that answered, if that was one of several."""


class Listener(Protocol):
    """Receives a reply while it is streamed."""

    def text(self, piece: str) -> None:
        """Take more of the reply's text.

        Args:
            piece: What is new.
        """

    def reasoning(self, piece: str) -> None:
        """Take more of the model's reasoning.

        Args:
            piece: What is new.
        """

    def restart(self) -> None:
        """What was sent so far is void, because the request is being tried again."""


class Model(ABC):
    """The base of all models. Subclass it, set `name` and write `complete`, for one of your own.

    Building one needs no key or connection.

    Examples:
        >>> from teamgraph import Agent
        >>> from teamgraph.models import Model, Reply
        >>> class Shout(Model):
        ...     name = "mine:shout"
        ...     async def complete(self, request, listener=None):
        ...         return Reply(request.messages[-1]["content"].upper())
        >>> Agent("parrot", model=Shout()).run("hello").content
        'HELLO'
    """

    name: str
    """For errors and records, as `provider:id`. It never holds a secret."""
    local: bool = False
    """Whether it costs no cloud tokens, so that `Limits.tokens` does not count it."""
    context_window: int = DEFAULT_WINDOW
    """The tokens that a request may have: by default, 128,000."""
    fires_callbacks: bool = False
    """Whether it tells LangChain's callback handlers of each call itself."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @abstractmethod
    async def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        """Get one reply, with this model's own retries.

        Args:
            request: The messages and tools.
            listener: If there is one, stream the reply to it.

        Raises:
            ContextOverflow: The request is too long.
            ModelError: Any other failure, with `usage` set if the provider charged for it.
        """

    async def prepare(self) -> None:  # noqa: B027 (most models have nothing to look up)
        """Look up what is known of this model, so that `context_window` is final."""

    def settings(self) -> Json:
        """JSON with no secret in it, from which `resolve_model` builds this model again."""
        raise DefinitionError(
            f"The model {self.name} exists only in code, so it cannot be saved. "
            'Name it as "provider:id", or use OpenAIChat or OpenAIResponses.'
        )

    def has_price(self) -> bool:
        """Whether replies will carry a cost, as a `cost` limit needs."""
        return self.local

    def accepts(self, media_type: str, *, by_url: bool = False) -> bool:
        """Say whether a file can be sent. If not, the model is told only of its name.

        Args:
            media_type: Such as `"image/png"`.
            by_url: The file is only an address, which the provider would fetch.
        """
        return False
