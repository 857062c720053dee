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
    """One call to a model, in the shape of Chat Completions. A model must not change it.

    Two things are ours. An assistant message may have an `"echo"` key, which holds the `echo` of
    the reply that it came from. A user message's content may be a list of `{"type": "text",
    "text"}` and `{"type": "file", "name", "media_type", "hash" or "url"}` parts, with each hash's
    bytes in `files`. `plain` is true when no message has either, so they can be sent as they are.
    """

    messages: Sequence[Json]
    tools: Sequence[Json] = ()
    schema: Json | None = None
    """`{"name", "schema"}` when the reply must be this JSON. Never set together with `tools`.

    The prompt states it too, for models that cannot be held to a schema.
    """
    files: Mapping[str, bytes] = field(default_factory=dict)
    plain: bool = True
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
    """A call that a model asked for. `arguments` is `None` if they were not a JSON object."""

    name: str
    arguments: Json | None
    id: str = ""
    """The provider's id. It may be empty or repeated; the run then gives it a new one."""


@dataclass(slots=True)
class Reply:
    """A model's whole reply. `text` never holds reasoning."""

    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    reasoning: str = ""
    usage: Usage = field(default_factory=lambda: Usage(requests=1))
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

    def text(self, piece: str) -> None: ...

    def reasoning(self, piece: str) -> None: ...

    def restart(self) -> None:
        """What was sent so far is void, because the request is being tried again."""


class Model(ABC):
    """A source of replies. Building one needs no key or connection."""

    name: str
    """For errors and records, as `provider:id`. It never holds a secret."""
    local: bool = False
    context_window: int = DEFAULT_WINDOW
    fires_callbacks: bool = False
    """Whether it tells LangChain's callback handlers of each call itself."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @abstractmethod
    async def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        """Get one reply, with this model's own retries. Stream only if there is a listener.

        Raises `ContextOverflow` if the request is too long, and `ModelError` for any other
        failure, with `usage` set if the provider charged for it.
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
        """Whether a file of this kind can be sent."""
        return False
