"""What a tool, hook or instruction function is told about its run."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, NoReturn, Protocol, Unpack

from typing_extensions import TypeVar

from teamgraph.errors import TeamGraphError
from teamgraph.spec.reported_usage import Amounts, read_usage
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
    """What a tool, a hook or another function of yours is told of its run.

    A tool's parameter of this type is filled in by the run, and hidden from the model. Annotate it
    as `RunContext[T]` to give `deps` the type `T`.

    Examples:
        >>> from teamgraph import Agent, RunContext
        >>> from teamgraph.testing import ScriptedModel, call
        >>> def add(ctx: RunContext[dict[str, int]], item: str) -> str:
        ...     ctx.state["total"] = ctx.deps[item]
        ...     return "Added."
        >>> model = ScriptedModel([call("add", item="tea"), "Done."])
        >>> Agent("clerk", tools=[add], model=model).run("Tea, please", deps={"tea": 4}).state
        {'total': 4}
    """

    deps: Deps = None  # type: ignore[assignment]
    """What `run(deps=...)` was given: live objects, never saved. Give them again to `resume`."""
    state: Json = field(default_factory=dict)
    """JSON that is saved with the thread. Tools and hooks share it, and change it in place."""
    user_id: str | None = None
    """The thread's owner, if it has one."""
    thread_id: str = ""
    """The thread that this work is part of."""
    run_id: str = ""
    """The run, which keeps its id across pauses."""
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
        """Tell whoever is watching how the work is going. It is not stored, or shown to a model.

        Args:
            text: It arrives as a `tool_progress` event, and in LangGraph's `custom` stream.
        """
        if self.step:
            self.step.progress(str(text))

    def add_usage(
        self, usage: object = None, *, model: str | None = None, **amounts: Unpack[Amounts]
    ) -> None:
        """Count what was spent elsewhere toward the run's `usage` and limits.

        Args:
            usage: A `Usage`, or the usage of a Pydantic AI, OpenAI Agents, OpenAI or LangChain
                call.
            model: The name of the model that spent it, such as `"openai:ID"`, from which the cost
                is worked out.
            **amounts: In place of what `usage` says: `requests` (by default 1), `input_tokens`,
                `output_tokens`, `cached_tokens`, and `cost` in US dollars.

        Raises:
            InvalidInput: There is no amount, or one is below zero.
            TeamGraphError: The caller is not a tool, a hook or a function member.
        """
        spent = read_usage(usage, amounts, model)
        if self.step:
            self.step.add_usage(spent)
        elif self.run_id:
            raise TeamGraphError("Only a tool, a hook or a function member can add usage.")
