"""What a tool, hook or instruction function is told about its run."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, NoReturn, Protocol

from typing_extensions import TypeVar

from teamgraph.errors import TeamGraphError
from teamgraph.spec.reported_usage import read_usage
from teamgraph.state.files import File
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, Path

Deps = TypeVar("Deps", default=Any)


class Resumption(NamedTuple):
    """Where a function member's last try paused."""

    note: bytes
    answer: Any
    """`None` if it paused for something other than a question."""
    answer_count: int
    """Of all its tries. A cancel voids a question, and `answer` is then the one before."""


class CurrentStep(Protocol):
    """The step that a tool, hook or function member is making. Any thread may call it."""

    resumption: Resumption | None

    def progress(self, text: str) -> None: ...

    def add_usage(self, usage: Usage) -> None: ...

    def pause(self, question: Any, note: bytes) -> NoReturn:
        """Ask a person. A function member is then called again, and finds its `resumption`."""


@dataclass(frozen=True, kw_only=True)
class RunContext(Generic[Deps]):
    """A parameter of this type is filled in by the run and hidden from the model."""

    deps: Deps = None  # type: ignore[assignment]
    """Live objects, such as a database pool. They are never saved."""
    state: Json = field(default_factory=dict)
    """JSON that is saved with the thread. Tools and hooks share it, and change it in place."""
    user_id: str | None = None
    thread_id: str = ""
    run_id: str = ""
    call_id: str = ""
    """The same each time that this call is tried, so it serves as an idempotency key."""
    path: Path = ()
    """Names from the outer team down to the agent at work."""
    files: tuple[File, ...] = ()
    """The files that were attached to this thread, or that its tools made, oldest first."""
    scope: Hashable = field(default=None, repr=False)
    """Tells this thread from every other in the process. Shared resources are kept under it."""
    step: CurrentStep | None = field(default=None, repr=False)
    """`None` in a function that is not a step, such as one that writes instructions."""

    def progress(self, text: str) -> None:
        """Tell whoever is watching how the work is going. It is not stored, or shown to a model."""
        if self.step:
            self.step.progress(str(text))

    def add_usage(self, usage: Any = None, *, model: str | None = None, **amounts: float) -> None:
        """Count what was spent elsewhere toward the run's `usage` and limits.

        Args:
            usage: A `Usage`, or the usage of a Pydantic AI, OpenAI Agents or LangChain call.
            model: Its name, such as `"openai:ID"`, from which the cost is worked out.
            amounts: `requests` (1), `input_tokens`, `output_tokens`, `cached_tokens` and `cost`.

        Example:
            ctx.add_usage(input_tokens=1200, output_tokens=80, cost=0.004)
        """
        spent = read_usage(usage, amounts, model)
        if self.step:
            self.step.add_usage(spent)
        elif self.run_id:
            raise TeamGraphError("Only a tool, a hook or a function member can add usage.")
